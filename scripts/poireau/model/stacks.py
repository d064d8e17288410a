"""Frames, and stacks that are equal only when they are the same object."""

import os
import re
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import NamedTuple
from weakref import WeakValueDictionary

MAX_FRAMES = 1024
_LONG_NAME = 60
_SAYS_NOTHING = re.compile(r"(?:index|__init__|mod|lib)\.\w+|src|lib|dist")
_NAME_PART = re.compile(r"operator ?(?:\(\)|[<>=-]+)|->|[<>()]|\w+|.", re.DOTALL)


def _without_arguments(name: str) -> str:
    kept, inside, depth = "", "", 0
    for part in _NAME_PART.findall(name[:8192]):
        if depth or (part in "<(" and kept[-1:].strip(" :*&")):
            inside += part
            depth += (part in "<(") - (part in ">)")
            if not depth:
                kept, inside = kept + (inside if len(inside) < 20 else f"{inside[0]}...{part}"), ""
        else:
            kept += part
    return kept + inside


def _short_path(path: str) -> str:
    """The file's name, and as many folders as it takes to tell which package's it is."""
    parts = path.split("/")
    start = len(parts) - 1
    while start > 0 and parts[start - 1] and _SAYS_NOTHING.fullmatch(parts[start]):
        start -= 1
    return "/".join(parts[start:])


class Frame(NamedTuple):
    """A ledger's frames start with a module and an address alone; symbols fills in the rest."""

    function: str | None = None
    file: str | None = None
    line: int | None = None
    module: str | None = None
    build_id: str | None = None
    address: int | None = None  # of the call, within the module
    offset: int | None = None  # of the call, within the function; perf gives this instead
    inlined: bool = False
    language: str | None = None  # if set, the function, file and line are that language's
    runtime: str | None = None  # that its module's symbols show; "" for none, None if not examined

    @property
    def name(self) -> str:
        if self.function:
            return self.function
        module = os.path.basename(self.module or "")
        if self == GENERATED:
            return module
        if self.address is None:
            return f"[unknown in {module}]" if module else "[unknown]"
        return f"{module}+{self.address:#x}" if module else f"{self.address:#x}"

    @property
    def brief(self) -> str:
        """The name, without template arguments and parameters that would bury it."""
        name = self.name
        return _without_arguments(name) if len(name) > _LONG_NAME else name

    @property
    def location(self) -> str:
        """Where to look for a named function: the file and line, or else the module."""
        if self.file:
            return _short_path(self.file) + (f":{self.line}" if self.line else "")
        return os.path.basename(self.module or "") if self.function else ""

    @property
    def label(self) -> str:
        return f"{self.brief} ({self.location})" if self.location else self.brief

    @property
    def identity(self) -> Hashable:
        """Calls from one source line are one call, however the compiler copied it."""
        return self[:4] if self.line else self


# Code in no module, as a JIT compiler makes. Its address would mean nothing in another run.
GENERATED = Frame(module="[generated code]")
# A deep stack keeps only its language frames from here outwards.
GAP = Frame("[native frames left out]")
Frames = tuple[Frame, ...]  # innermost first


class Stack:
    __slots__ = ("__weakref__", "cut", "frames")

    def __init__(self, frames: Frames = (), cut: bool = False) -> None:
        self.frames = frames
        self.cut = cut  # the outer frames are missing


NO_STACK = Stack()
# Maps each stack to one whose frames have all the names that can be found.
Namer = Callable[[Collection[Stack]], Mapping[Stack, Stack]]


class StackTable:
    """Gives equal frames one Stack, for as long as anything refers to it."""

    def __init__(self) -> None:
        self._stacks: WeakValueDictionary[tuple[Frames, bool], Stack] = WeakValueDictionary()

    def get(self, frames: Frames, cut: bool = False) -> Stack:
        if not frames:
            return NO_STACK
        key = (frames[:MAX_FRAMES], cut or len(frames) > MAX_FRAMES)
        return self._stacks.setdefault(key, Stack(*key))
