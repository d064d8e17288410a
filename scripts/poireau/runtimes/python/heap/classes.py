"""Finds the types of a CPython process by their shape, and learns its layout from them.

`type` is the object that is its own type. Every other type has a metatype that leads to it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from operator import itemgetter

import numpy as np

from poireau.runtimes.python import layouts
from poireau.runtimes.python.heap.reader import HIGHEST, Array, Piece, Reader
from poireau.target import procfs

INLINE_VALUES, MANAGED_DICT, HEAP_TYPE, HAS_GC = 1 << 2, 1 << 4, 1 << 9, 1 << 14  # in tp_flags
_READY, _OF_TYPES = 1 << 12, 1 << 31
# In words, in a type object.
_TYPE, _NAME, _SIZE, _ITEM, _FLAGS, _WEAK, _MEMBERS, _BASE, _DICT, _DICT_OFFSET = (
    1, 3, 4, 5, 21, 26, 30, 32, 33, 36,
)  # fmt: skip
STATIC_TYPE_SIZE = 400
_LARGEST_INSTANCE, _MOST_TYPES, _MOST_MEMBERS, _DEEPEST_BASE = 2**16, 2**20, 256, 64
_MOST_MARKS = 2**15
_OBJECT_MEMBERS = (6, 16)  # T_OBJECT and T_OBJECT_EX
_TYPE_NAME = re.compile(rb"[\w.<>-]+(?: \w+)*(?=[\0\[(])")


class UnreadableError(Exception):
    """Its text is a clause that says why."""


class Kind(IntEnum):
    """How the references of an instance are found."""

    PLAIN = 0  # each word of it may be one
    NATIVE = 1  # likewise, and it may also own blocks that hold more
    NUMBER = 2
    BYTES = 3
    STRING = 4
    TUPLE = 5
    LIST = 6
    DICT = 7
    SET = 8
    DEQUE = 9
    WEAK = 10
    FRAME = 11
    GENERATOR = 12
    TYPE = 13


_KINDS = {
    name: kind
    for kind, names in {
        Kind.PLAIN: "object function code cell method traceback BaseException float property "
        "builtin_function_or_method classmethod staticmethod method_descriptor getset_descriptor "
        "wrapper_descriptor member_descriptor functools._lru_list_elem functools.partial "
        "functools._lru_cache_wrapper collections.defaultdict",
        Kind.NUMBER: "int",
        Kind.BYTES: "bytes",
        Kind.STRING: "str",
        Kind.TUPLE: "tuple",
        Kind.LIST: "list",
        Kind.DICT: "dict frozendict",
        Kind.SET: "set frozenset",
        Kind.DEQUE: "collections.deque",
        Kind.WEAK: "weakref weakproxy weakcallableproxy weakref.ReferenceType weakref.ProxyType "
        "weakref.CallableProxyType",
        Kind.FRAME: "frame",
        Kind.GENERATOR: "generator coroutine async_generator",
        Kind.TYPE: "type",
    }.items()
    for name in names.split()
}


@dataclass(slots=True, eq=False)
class Class:
    address: int
    name: str
    size: int
    item_size: int
    flags: int
    weak_list: int
    dict_offset: int
    namespace: int
    members: int
    base: "Class | None" = None
    is_scripted: bool = False  # made by a class statement
    kind: Kind = Kind.PLAIN
    kind_size: int = 16  # of the part of an instance that its kind describes
    native_size: int = 16  # of the part that an extension defines

    @property
    def lineage(self) -> Iterator["Class"]:
        each: Class | None = self
        for _ in range(_DEEPEST_BASE):
            if not each:
                return
            yield each
            each = each.base


def _shaped_like_types(piece: Piece) -> Array:
    words = piece.words
    sizes = words[_SIZE : _SIZE + piece.size]
    at = np.flatnonzero((sizes >= 16) & (sizes < _LARGEST_INSTANCE))
    at = at[(words[at + _FLAGS] & _READY != 0) & (words[at + _FLAGS] >> 32 == 0)]
    at = at[(words[at + _ITEM] >> 10 == 0) & (words[at] != 0)]
    for field in (_TYPE, _NAME):
        at = at[(words[at + field] > _LARGEST_INSTANCE) & (words[at + field] < HIGHEST)]
    return np.asarray(piece.address + 8 * at)


class Classes:
    def __init__(self, reader: Reader) -> None:
        """Reads all of the memory once. Raises UnreadableError."""
        self._reader = reader
        threads = procfs.threads(reader.pid)
        ids = np.array([procfs.own_pid(thread) for thread in threads] or [0])
        shaped, marks = [np.zeros(0, np.int64)], []
        for piece in reader.pieces():
            shaped.append(_shaped_like_types(piece))
            words = piece.words[: piece.size]
            at = np.flatnonzero((words >= ids.min()) & (words <= ids.max()))
            at = at[np.isin(words[at], ids) & (words[at - 1] > 2**24)]
            at = at[words[at - 1] % 8 == 0]
            marks += (piece.address + 8 * at[: 4 * len(ids) + 64]).tolist()
        self.thread_marks: list[int] = marks[:_MOST_MARKS]  # where its id follows a pointer
        self.by_address = self._read(np.concatenate(shaped))
        self.addresses = np.array(sorted(self.by_address), np.int64)
        self.ordered = [self.by_address[address] for address in self.addresses.tolist()]
        self._builtins = {c.name: c for c in self.ordered if not c.flags & HEAP_TYPE}
        self.layout = self._layout()
        self.heap_name = self._heap_name()  # in a heap type; then come slots, qualname and keys
        for each in self.ordered:
            if each.flags & HEAP_TYPE:
                name, text = (reader.word(each.address + n) for n in (self.heap_name, 8 * _NAME))
                each.is_scripted = text == name + self.layout.ascii_text or each.name == "?"
        for each in self.ordered:
            self._classify(each)

    def _read(self, shaped: Array) -> dict[int, Class]:
        metatypes, flags = self._reader.fields(shaped, 8 * _TYPE, 8 * _FLAGS)
        is_type, is_meta = metatypes == shaped, flags & _OF_TYPES != 0
        for _ in range(4):
            is_type |= np.isin(metatypes, shaped[is_type & is_meta])
        if np.count_nonzero(is_type) > _MOST_TYPES:
            raise UnreadableError(f"it has over {_MOST_TYPES:,} classes")
        found, bases = {}, {}
        for address in shaped[is_type].tolist():
            row = self._reader.row(address, _DICT_OFFSET + 1)
            if 16 <= row[_SIZE] < _LARGEST_INSTANCE and not (row[_ITEM] >> 10 or row[_FLAGS] >> 32):
                name = _TYPE_NAME.match(self._reader.data(row[_NAME], 100))
                fields = itemgetter(_SIZE, _ITEM, _FLAGS, _WEAK, _DICT_OFFSET, _DICT, _MEMBERS)
                text = name[0].decode() if name else "?"
                found[address] = Class(address, text, *fields(row))
                bases[address] = row[_BASE]
        for address, base in bases.items():
            found[address].base = found.get(base)
        return found

    def builtin(self, name: str) -> Class:
        if name not in self._builtins:
            raise UnreadableError("its types could not be found")
        return self._builtins[name]

    def members(self, each: Class) -> dict[int, str]:
        """The attributes that lie at fixed offsets in an instance, by those."""
        found = {}
        for base in each.lineage:
            for at in range(base.members, base.members + 40 * _MOST_MEMBERS, 40):
                name, kind, offset = self._reader.row(at, 3)
                if not name:
                    break
                text = self._reader.data(name, 100).partition(b"\0")[0].decode(errors="replace")
                if kind & 0xFFFFFFFF in _OBJECT_MEMBERS and text.isidentifier():
                    found[offset] = text
        return found

    def _layout(self) -> layouts.Layout:
        """A newer version is tried with the newest layout. What is read by that is checked."""
        if self.builtin("object").size != 16:
            raise UnreadableError("it is a free-threaded or a tracing build")
        code, known = self.builtin("code"), layouts.known()
        members = self.members(code)
        fitting = [
            each
            for each in known
            if (code.size == each.code_size or (each is known[-1] and code.size > each.code_size))
            and members.get(each.file) == "co_filename"
            and ("co_linetable" in members.values()) == (each.minor > 9)
            and self.builtin("str").size == each.other_text + 8
        ]
        if not fitting:
            raise UnreadableError("the layout of its version is not known")
        return fitting[-1]

    def _heap_name(self) -> int:
        votes: Counter[int] = Counter()
        for each in [c for c in self.ordered if c.flags & HEAP_TYPE][:200]:
            row = self._reader.row(each.address, min(self.builtin("type").size // 8, 256))
            name = row[_NAME] - self.layout.ascii_text
            votes.update(8 * at for at, word in enumerate(row) if word == name)
        if not votes:
            raise UnreadableError("it has not finished starting")
        return min(offset for offset, count in votes.items() if 2 * count > max(votes.values()))

    def _classify(self, each: Class) -> None:
        natives = [base for base in each.lineage if not base.is_scripted] or [each]
        known = [base for base in natives if base.name in _KINDS]
        described = [base for base in known if _KINDS[base.name] != Kind.PLAIN]
        if described:
            each.kind, each.kind_size = _KINDS[described[0].name], described[0].size
        if (
            not known
            or natives[0].size > known[0].size
            or natives[0].item_size > known[0].item_size
        ):
            each.kind = each.kind or Kind.NATIVE
            each.native_size = natives[0].size
