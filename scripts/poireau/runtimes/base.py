"""What the analyzer asks of a language runtime. Every answer has a default."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from poireau.messages import PoireauError
from poireau.model.breakdown import Category
from poireau.model.heaps import Heap
from poireau.model.polls import Sums
from poireau.model.process import Process
from poireau.model.profile import BlindSpot, Gain, Site
from poireau.model.retention import Retention
from poireau.model.stacks import Frame, Frames, StackTable
from poireau.target.components import Component
from poireau.target.elf import Elf
from poireau.target.memory import Region
from poireau.target.tally import Tally

Progress = Callable[[str, float], None]  # takes what is being done, and about what share of it is


class Inquiry(NamedTuple):
    """What `why` asks about a running process."""

    process: Process
    longest_pause: float | None  # it may be stopped only if there is one
    progress: Progress
    read_again: Callable[[], Process]  # its ledger as it is by then


class Author(IntEnum):
    """Whose code a language frame is in. The lowest is the most worth a look."""

    CREATOR = -1  # the statement that started the task whose stack it is
    USER = 0
    PACKAGE = 1
    NAMELESS = 2  # made by eval, as a dataclass's methods are
    STANDARD = 3
    LAUNCHER = 4


# The script that installing a package makes, such as bin/gunicorn.
_LAUNCHER_FILE = re.compile(r"(?:^|/)bin/[\w-]+(?:3\.\d+)?$")


class UnreadableError(PoireauError):
    """A runtime's records do not validate, so give no figures. The message is a clause."""

    step = "Use the runtime's own profiler."

    def refusal(self, pid: int) -> PoireauError:
        return PoireauError(f"process {pid} cannot be read: {self}. {self.step}")


class OwnReading(NamedTuple):
    sums: list[Sums]  # of each heap that is being sampled
    blind_spots: list[BlindSpot]  # whose messages have {who} and {pid}
    collection_seconds: float | None = None  # the usual time between two, if any has run


class OwnProfile(Protocol):
    """The profile that a runtime keeps of itself, so that it needs no library.

    Each method raises UnreadableError, or OSError once the process has gone.
    """

    def read(self) -> OwnReading: ...

    def attach(self) -> str:
        """Turns sampling on, and says what was done. Only this and detach() write."""

    def detach(self) -> str: ...

    def close(self) -> None: ...


class Runtime(Component):
    # Settings.
    settings: ClassVar[Mapping[str, str]] = {}  # {} stands for the path of `helper`
    option_lists: Collection[str] = ()  # the settings that add to the user's own
    helper: str | Path | None = None  # the name of a built file, or a path
    built_settings: ClassVar[Mapping[str, str]] = {}  # each is the path of this built file
    affects_others = True  # else its settings are harmless to any other program
    is_costly = False  # so they are given only when asked for
    conflicts = ""  # a pattern for the options with which it would not start under them
    option_variables: Collection[str] = ()  # in which it takes options too
    remark = ""  # what the settings cost
    gain = ""  # and what they show
    # Patterns that a process with the settings has in its environment, arguments or mapped files.
    proofs: Collection[str] = ()

    script_suffixes = r"(?!)"  # a pattern, for the files that it runs

    # Frames.
    language: str | None = None
    language_number: int | None = None  # in a ledger
    frames_need_settings = True
    runs_as_generated_code = False
    hides_inlined_callees = False  # a frame may stand for the functions that were inlined in it
    has_extensions = False  # so in a native stack, its own file is seldom where to look
    evaluator: str | None = None  # a function that marks its file, even in a saved profile
    teardown = ""  # a pattern for the functions that free everything as it shuts down
    extension_files = ""  # a pattern for its extensions, if their names tell
    foreign_call_files = ""  # a pattern for those through which it calls native code
    package_files = standard_files = r"(?!)"

    # Memory.
    heaps: Sequence[Heap] = ()
    regions: ClassVar[Mapping[str, str]] = {}  # its parts of RSS, each with what to do about it
    own_work = r"(?!)"  # a pattern for its native functions that allocate only for our agent
    collector_work = r"(?!)"  # and for those whose tables grow with its collected heap
    frees_some_young = False  # of any line's dropped buffers, with no full collection
    pools: str | None = None  # whose blocks they are, if it has an allocator of its own
    mapped_pool: str | None = None  # what its own code maps memory for, if that is not sampled
    digit_bits = 0  # of its integers, if it keeps addresses in them
    hides_pointers: str | None = None  # a clause that says how
    recycled_sizes: Collection[int] = ()  # of the objects that it reuses through free lists

    keeps_own_profile = False  # so its heaps are read with no library

    def open_profile(self, pid: int, stacks: StackTable) -> OwnProfile:
        """Needs `keeps_own_profile`. Raises UnreadableError or OSError."""
        raise NotImplementedError

    def check_helper(self, path: str) -> None:
        """Raises PoireauError if the runtime could not load a file of that name."""

    def hints(self, flags: int) -> list[str]:
        """How to see more, from the flags of a ledger's header."""
        return []

    @property
    def restart_hint(self) -> str:
        return (
            f"To see {self.gain} too, restart it with the settings from `poireau env {self.name}`."
        )

    def author(self, frame: Frame) -> Author:
        file = frame.file or ""
        if "/vendor/" in file or re.search(self.package_files, file):
            return Author.PACKAGE
        if not file or re.search(self.standard_files, file):
            return Author.STANDARD
        if frame.function in ("<module>", "<main>") and _LAUNCHER_FILE.search(file):
            return Author.LAUNCHER
        return Author.NAMELESS if file.startswith("<") else Author.USER

    def open_code_map(self, process: Process, directories: Sequence[str]) -> int | None:
        """A descriptor of the file that names the process's generated code."""
        return None

    def name_code(self, code_map: int, addresses: Collection[int]) -> dict[int, Frame]:
        return {}

    def name_addresses(self, elf: Elf, path: str, addresses: Collection[int]) -> dict[int, Frames]:
        """From its own tables in a file that it is in. Each has its inlined calls first."""
        return {}

    def notes_on(self, sites: Sequence[Site]) -> list[str]:
        """What malloc's stacks lack."""
        return []

    def claim_whole(self, tally: Tally) -> None:
        """Names what its own records show to be its own, wherever that is."""

    def is_sampled(self, region: str, process: Process) -> bool:
        """Whether samples account for one of its `regions`. Pools are sampled with malloc."""
        if self.pools:
            return (
                process.source.sees_malloc
                and process.source.has_history
                and not process.source.hints
            )
        return any(h.category[1] == region and h.kind in process.heaps for h in self.heaps)

    def maps_its_heap(self, frames: Frames) -> bool:
        """For a mapping that its own code made: whether the samples of `heaps` account for it."""
        return False

    def is_freed_by_collector(self, frames: Frames) -> bool:
        """For a block from malloc."""
        return False

    def category_of_file(self, region: Region) -> Category | None:
        """For a mapped file that is really a heap."""
        return None

    def claim(self, tally: Tally, region: Region) -> None:
        """Names what is its own in an anonymous region."""

    def pool_at(self, page: int, words: Sequence[int]) -> tuple[int, Category] | None:
        """The size and name of the pool that begins with these six words. Needs `pools`."""
        return None

    def holders(self, inquiry: Inquiry) -> dict[int, Retention]:
        """What holds the samples, by their ids. The scan for pointers judges malloc's others.

        Raises OSError.
        """
        return {}

    def holder_name(self, answer: str) -> str:
        """From the name that its agent gave."""
        return answer

    def step_for_holder(self, name: str) -> str:
        return f"Bound or expire {name}."

    def load_agent(self, pid: int) -> str | None:
        """Starts sampling its heaps in a process that has the library. Says what it did."""
        return None

    def watch(self, pid: int) -> Callable[[], list[Gain]] | None:
        """Looks at a process with no library. The result looks again, and says what grew."""
        return None
