"""CPython."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from poireau.messages import say
from poireau.model.breakdown import Category
from poireau.model.profile import Gain
from poireau.model.retention import Retention
from poireau.model.stacks import Frame
from poireau.runtimes.base import Author, Inquiry, Runtime
from poireau.system import arrays
from poireau.target.components import Plumbing
from poireau.target.elf import Elf

SMALL_OBJECTS = "Python's small objects"
_POOL_SIZES = (16384, 4096)  # since 3.10, and before
_IS_UNKNOWN, _OBJECTS_UNSEEN, _LOADED_LATER = 2**12, 2**13, 2**14  # a ledger's flags


class Python(Runtime):
    name = language = "python"
    files = r"(?:lib)?python[\d.]*(?:\.so.*)?"
    script_suffixes = "py"
    plumbing = Plumbing(
        wrappers=r"_?Py(?:Mem|Object|Type)_\w*(?:[aA]lloc|New|Resize|Free)\w*$",
        functions=r"_?Py[A-Z_]",
    )
    settings: ClassVar = {"POIREAU_PYTHON_OBJECTS": "1"}
    affects_others = False
    remark = (
        "POIREAU_PYTHON_OBJECTS=1 shows Python's small objects, for a few percent more CPU. "
        "Leave it out to watch only extensions and blocks of over 512 bytes."
    )
    gain = "Python's objects of up to 512 bytes"
    language_number = 1
    frames_need_settings = False
    has_extensions = True
    evaluator = "_PyEval_EvalFrameDefault"
    teardown = r"Py_FinalizeEx|Py_Finalize|finalize_modules"
    extension_files = r"\.(?:cpython-[\w-]+|abi3)\.so$"
    foreign_call_files = r"_ctypes\.|_cffi_backend\."
    package_files = r"/(?:site|dist)-packages/|\.egg/"
    standard_files = r"/lib(?:64)?/python3\.\d+/|^<frozen "
    regions: ClassVar = {
        SMALL_OBJECTS: "Under `poireau env python` they are sampled, and listed with malloc's "
        "blocks."
    }
    pools = "Python's own"
    digit_bits = 30
    recycled_sizes = frozenset({24, *range(48, 208, 8)})  # floats; lists, dicts and short tuples

    def is_in(self, elf: Elf) -> bool:
        """The `python` program may only call libpython, but it is no extension either."""
        return elf.exports("Py_GetVersion") or elf.mentions("Py_BytesMain")

    def hints(self, flags: int) -> list[str]:
        known = {
            _OBJECTS_UNSEEN: self.restart_hint,
            _LOADED_LATER: "Python was loaded after start-up. To see its objects of up to 512 "
            "bytes too, add its libpython to the end of the LD_PRELOAD from `poireau env python`.",
            _IS_UNKNOWN: "This Python gives native frames only. For its lines and objects, use a "
            "final release of CPython 3.9 to 3.15, other than 3.11.0, that is not free-threaded.",
        }
        return [hint for flag, hint in known.items() if flags & flag]

    def _author_of(self, file: str) -> Author:
        return self.author(Frame("<module>", file))

    def holders(self, inquiry: Inquiry) -> dict[int, Retention]:
        """It never stops the process."""
        from poireau.runtimes.python.heap import classes, holders

        try:
            return holders.name(inquiry, self._author_of)
        except classes.UnreadableError as error:
            pid = inquiry.process.pid
            say(f"Python's objects in process {pid} were not followed, because {error}.")
            return {}

    def watch(self, pid: int) -> Callable[[], list[Gain]] | None:
        if not arrays.are_available():
            return None
        from poireau.runtimes.python.heap import census

        return census.watch(pid, self._author_of)

    def pool_at(self, page: int, words: Sequence[int]) -> tuple[int, Category] | None:
        size_class, last_offset = words[4] >> 32, words[5] >> 32
        size = last_offset + 16 * (size_class + 1)
        is_pool = size in _POOL_SIZES and size_class < 32 and not page % size
        return (size, ("mappings", SMALL_OBJECTS)) if is_pool else None
