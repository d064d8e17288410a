"""Reads single objects, for their names. The only text that leaves here is an identifier."""

import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from poireau.runtimes.python.heap import classes
from poireau.runtimes.python.heap.classes import Class, Classes, Kind
from poireau.runtimes.python.heap.reader import Reader
from poireau.runtimes.python.heap.references import attribute_values, dict_entries

LARGEST_NAMESPACE = 20000
_LONGEST_TEXT, _MOST_ITEMS = 512, 4096
_MOST_FRAMES = 50_000  # of all threads
_DOTTED = re.compile(r"(?:[^\W\d]\w*|<\w+>)(?:\.(?:\w+|<\w+>))*")
_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}


def dotted(text: str) -> str:
    """Up to where it stops being a name, as `Page[int]` does."""
    found = _DOTTED.match(text[:120])
    return found[0] if found else ""


class Inspector:
    def __init__(self, reader: Reader, found: Classes) -> None:
        self.reader, self.classes, self.layout = reader, found, found.layout
        self.members = lru_cache(maxsize=4096)(found.members)
        self.class_name = lru_cache(maxsize=4096)(self._class_name)
        self._code_members = {name: at for at, name in self.members(found.builtin("code")).items()}

    def class_at(self, address: int) -> Class | None:
        """Of the object there."""
        return self.classes.by_address.get(self.reader.word(address + 8))

    def is_a(self, address: int, kind: Kind) -> bool:
        return bool((found := self.class_at(address)) and found.kind == kind)

    def text(self, address: int) -> str:
        _, kind, length, _, state = self.reader.row(address, 5)
        width = state >> 2 & 7
        is_plain = kind == self.classes.builtin("str").address and state & 0x20
        if not (is_plain and width in _ENCODINGS and 0 < length <= _LONGEST_TEXT):
            return ""
        start = self.layout.ascii_text if state & 0x40 else self.layout.other_text
        return self.reader.data(address + start, length * width).decode(
            _ENCODINGS[width], "replace"
        )

    def items(self, address: int) -> list[int]:
        """Of a tuple."""
        length = min(self.reader.word(address + 16), _MOST_ITEMS)
        first = address + self.classes.builtin("tuple").size
        return self.reader.row(first, length) if self.is_a(address, Kind.TUPLE) else []

    def _entries(self, keys: int, values: int) -> list[tuple[int, int]]:
        shape = dict_entries(self.reader, np.array([keys]), self.layout.minor)
        first, width, length = (int(each[0]) for each in shape[:3])
        if not 0 < length <= LARGEST_NAMESPACE:
            return []
        step = width // 8
        words = self.reader.row(first, length * step)
        found = self.reader.row(values, length) if values else words[step - 1 :: step]
        return [pair for pair in zip(words[step - 2 :: step], found, strict=True) if all(pair)]

    def entries(self, address: int) -> list[tuple[int, int]]:
        """The keys and values of a dict, unless it is too large to be a namespace."""
        if not self.is_a(address, Kind.DICT):
            return []
        keys, values = self.reader.row(address + 32, 2)
        return self._entries(keys, values and values + 8 * (self.layout.minor >= 13))

    def lookup(self, address: int, name: str) -> int:
        return next((value for key, value in self.entries(address) if self.text(key) == name), 0)

    def namespace(self, address: int, of: Class) -> int:
        """An object's `__dict__`, if it has one."""
        if self.layout.minor >= 11 and of.flags & classes.MANAGED_DICT:
            found = self.reader.word(address - 24)
            return 0 if found & 1 else found
        return self.reader.word(address + of.dict_offset) if of.dict_offset > 0 else 0

    def attributes(self, address: int, of: Class) -> list[tuple[int, int]]:
        """The names and values of an instance that keeps them without a dict."""
        if self.layout.minor < 11 or not of.flags & classes.MANAGED_DICT:
            return []
        if self.layout.minor >= 13:
            values = (address + of.size + 8) * bool(of.flags & classes.INLINE_VALUES)
        else:
            before = np.array(self.reader.row(address - 32, 2))
            values = int(attribute_values(before, self.layout.minor))
        keys = self.reader.word(of.address + self.classes.heap_name + 24)
        return self._entries(keys, values) if values else []

    def _class_name(self, of: Class) -> str:
        if not of.is_scripted:
            return of.name
        name = dotted(self.text(self.reader.word(of.address + self.classes.heap_name + 16)))
        module = dotted(self.text(self.lookup(of.namespace, "__module__")))
        return f"{module}.{name or of.name}" if module else name or of.name

    def is_code(self, address: int) -> bool:
        return self.class_at(address) is self.classes.builtin("code")

    def code_field(self, code: int, name: str) -> int:
        return (
            self.reader.word(code + self._code_members[name]) if name in self._code_members else 0
        )

    def local_names(self, code: int) -> list[str]:
        """In the order of a frame's slots, which ends with the variables of its closure."""
        if self.layout.minor >= 11:
            tuples = [self.reader.word(code + self.layout.file - 16)]
        else:
            tuples = [
                self.code_field(code, f"co_{n}") for n in ("varnames", "cellvars", "freevars")
            ]
        return [dotted(self.text(name)) for each in tuples for name in self.items(each)]

    def code_of(self, frame: int) -> int:
        code = self.reader.word(frame + self.layout.code) & ~3
        return code if self.is_code(code) else 0

    def locals(self, frame: int) -> list[tuple[str, int]]:
        """Before 3.11, a frame is its object."""
        first = self.layout.locals or self.classes.builtin("frame").size - 8
        names = self.local_names(code) if (code := self.code_of(frame)) else []
        values = self.reader.row(frame + first, len(names))
        return [(name, value & ~3) for name, value in zip(names, values, strict=True) if value]

    def globals(self, frame: int) -> int:
        return self.reader.word(frame + {9: 48, 10: 48, 11: 8}.get(self.layout.minor, 24))

    def function_name(self, frame: int) -> str:
        return dotted(self.text(self.reader.word(self.code_of(frame) + self.layout.name))) or "?"

    def _frames_from(self, thread: int, seen: set[int]) -> Iterator[int]:
        layout, word, strangers = self.layout, self.reader.word, 0
        if layout.thread_frame:
            frame = word(thread + layout.thread_frame)
        else:
            frame = word(word(thread + layout.thread_cframe) + layout.cframe_frame)
        while frame and frame not in seen and len(seen) < _MOST_FRAMES:
            if self.code_of(frame):
                seen.add(frame)
                yield frame
                strangers = 0
            elif (strangers := strangers + 1) > 2:  # the evaluator puts in frames with no code
                return
            frame = word(frame + layout.caller)

    def thread_frames(self) -> list[int]:
        """From 3.11, the outermost first. A thread's state is found by the id that it has."""
        found: list[int] = []
        seen: set[int] = set()
        for mark in self.classes.thread_marks:
            # A version that is newer than its layout may have more fields before the id.
            for extra in range(0, 64 if self.layout.thread_frame else 8, 8):
                thread = mark - 8 - self.layout.thread_id - extra
                if frames := list(self._frames_from(thread, seen)):
                    found += reversed(frames)
                    break
        return found
