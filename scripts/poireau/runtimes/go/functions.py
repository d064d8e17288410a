"""Functions, lines and inlined calls, from the tables that every Go program carries."""

import struct
import time
from bisect import bisect_right
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from poireau.model.stacks import Frame, Frames
from poireau.runtimes.go.image import FileImage
from poireau.runtimes.go.versions import Layout, UnreadableError
from poireau.units import MIB

LANGUAGE = "go"
_MODULE_WORDS = 48
_MOST_HEADERS = 16  # a program may embed others
_LARGEST_DATA = 128 * MIB
_LARGEST_CODE = _LARGEST_VALUES = 64 * 1024
_LONGEST_NAME, _DEEPEST_INLINING = 4096, 128
_INLINE_INDEX, _INLINE_TREE = 2, 3  # among a function's pcdata, and among its funcdata
_CACHED, _MOST_VALUES = 2**16, 2**21
_SECONDS = 30  # of CPU, for one reading


class Module(NamedTuple):
    """The runtime's moduledata. Ranges are of addresses."""

    address: int
    names: range
    units: int
    files: int
    values: range
    functions: range
    entries: int  # how many functions it has
    text: int
    text_end: int
    initialised: range  # variables with no pointers that have a value in the file
    variables: range
    funcdata: int


class Function(NamedTuple):
    entry: int
    name: int
    frame_sizes: int  # these four are offsets of tables of values
    files: int
    lines: int
    inlining: int
    unit: int
    tree: int | None


def _module_at(image: FileImage, address: int, layout: Layout) -> Module | None:
    """If it agrees with the header to which it points."""
    w = image.words(address, _MODULE_WORDS)
    header = image.in_file(w[0], 72)
    if len(header) < 72:
        return None
    count, *offsets = struct.unpack("<8xQ16x5Q", header)
    if [w[0] + offset for offset in offsets] != list(w[1:14:3]) or w[17] != count + 1:
        return None
    names, values, functions = (range(w[n], w[n] + w[n + 1]) for n in (1, 10, 13))
    variables = range(min(w[24:32]), max(w[24:32]))
    fields = (w[4], w[7], values, functions, count, w[22], w[21], range(w[24], w[25]), variables)
    return Module(address, names, *fields, w[layout.gofunc])


def _find_module(image: FileImage, layout: Layout) -> Module:
    found = image.search_file(struct.pack("<IH", layout.magic, 0))
    found = (at for at in islice(found, 2**16) if image.in_file(at + 6, 2) in (b"\1\10", b"\4\10"))
    for header in islice(found, _MOST_HEADERS):
        pointer = struct.pack("<Q", header)
        for segment in [segment for segment in image.segments if segment.is_writable][:4]:
            data, at = image.read(segment.address, min(segment.size, _LARGEST_DATA)), -1
            for _ in range(_MOST_HEADERS):
                if (at := data.find(pointer, at + 1)) < 0:
                    break
                if module := _module_at(image, segment.address + at, layout):
                    return module
    raise UnreadableError("its table of functions was not found")


def _decoded(data: bytes, step: int) -> tuple[list[int], list[int]]:
    """The offsets in a function at which a value ends, and those values."""
    ends: list[int] = []
    values: list[int] = []
    value, offset, number, shift, is_value = -1, 0, 0, 0, True
    for byte in data:
        if byte > 127:
            number, shift = number | (byte & 127) << shift, (shift + 7) % 35
            continue
        if shift:
            byte, number, shift = number | byte << shift, 0, 0  # noqa: PLW2901
        if is_value:
            if not byte and ends:
                break
            value += ~(byte >> 1) if byte & 1 else byte >> 1
        else:
            offset += byte * step
            ends.append(offset)
            values.append(value)
        is_value = not is_value
    return ends, values


def _without_shapes(name: str) -> str:
    """As Go prints a generic function."""
    first, last = name.find("["), name.rfind("]")
    return f"{name[:first]}[...]{name[last + 1 :]}" if 0 <= first < last else name


class Functions:
    def __init__(self, image: FileImage, layout: Layout, path: str) -> None:
        self._image, self._layout, self._path = image, layout, path
        self.module = module = _find_module(image, layout)
        self.step = image.in_file(image.word(module.address) + 6, 1)[0]  # 4 on Arm
        index = image.in_file(module.functions.start, 8 * module.entries + 8)
        if not module.entries or len(index) != 8 * module.entries + 8:
            raise UnreadableError("its table of functions is cut short")
        pairs = memoryview(index).cast("I")
        self._entries, self._records = pairs[::2], pairs[1::2]
        if not 0 <= module.text_end - module.text - self._entries[-1] < 64:
            raise UnreadableError("its code is not in one piece")
        self._function = lru_cache(_CACHED)(self._read_function)
        self._tables: dict[int, tuple[list[int], list[int]]] = {}
        self._kept_values = 0
        self.allow_time()
        self._text = lru_cache(_CACHED)(self._read_text)
        self._file = lru_cache(_CACHED)(self._read_file)
        self.located = lru_cache(_CACHED)(self._locate)
        self.frame_size = lru_cache(_CACHED)(self._frame_size)

    def allow_time(self) -> None:
        self._deadline = time.process_time() + _SECONDS

    def _unpack(self, layout: str, address: int) -> tuple[int, ...]:
        size = struct.calcsize(layout)
        return struct.unpack(layout, self._image.in_file(address, size).ljust(size, b"\0"))

    def _read_text(self, address: int) -> str:
        text = self._image.in_file(address, _LONGEST_NAME).partition(b"\0")[0]
        return text.decode(errors="backslashreplace")

    def _read_file(self, index: int) -> str:
        return self._text(self.module.files + self._unpack("<I", self.module.units + 4 * index)[0])

    def _read_function(self, index: int) -> Function:
        address = self.module.functions.start + self._records[index]
        name, sizes, files, lines, tables, unit = self._unpack("<4xi8x5I", address)
        after = address + self._layout.function_size
        inlining, tree = 0, None
        if tables > _INLINE_INDEX and self._unpack("B", after - 1)[0] > _INLINE_TREE:
            (offset,) = self._unpack("<i", after + 4 * (tables + _INLINE_TREE))
            if offset != -1:
                tree = self.module.funcdata + offset
                (inlining,) = self._unpack("<I", after + 4 * _INLINE_INDEX)
        entry = self.module.text + self._entries[index]
        return Function(entry, name, sizes, files, lines, inlining, unit, tree)

    def _values(self, table: int) -> tuple[list[int], list[int]]:
        if not (found := self._tables.get(table)):
            if time.process_time() > self._deadline:
                raise UnreadableError(f"naming its frames takes over {_SECONDS} s of CPU")
            if self._kept_values > _MOST_VALUES:
                self._tables, self._kept_values = {}, 0
            data = self._image.in_file(self.module.values.start + table, _LARGEST_VALUES)
            found = self._tables[table] = _decoded(data, self.step)
            self._kept_values += 1 + len(found[0])
        return found

    def _value(self, table: int, offset: int) -> int:
        ends, values = self._values(table) if table else ([], [])
        index = bisect_right(ends, offset)
        return values[index] if index < len(values) else -1

    def _at(self, address: int) -> Function | None:
        index = bisect_right(self._entries, address - self.module.text) - 1
        return self._function(index) if 0 <= index < self.module.entries else None

    def _locate(self, address: int) -> tuple[Frame, int | None] | None:
        """The innermost frame at an instruction and, if that is inlined, its call's address."""
        if not (function := self._at(address)):
            return None
        offset, name, call = address - function.entry, function.name, None
        if function.tree and (index := self._value(function.inlining, offset)) >= 0:
            layout = self._layout.inlined_call
            name, parent = self._unpack(layout, function.tree + index * struct.calcsize(layout))
            call = function.entry + parent
        file, line = self._value(function.files, offset), self._value(function.lines, offset)
        frame = Frame(
            _without_shapes(self._text(self.module.names.start + name)),
            self._file(function.unit + file) if file >= 0 else None,
            line if line > 0 else None,
            self._path,
            inlined=call is not None,
            language=LANGUAGE,
        )
        return frame, call

    def frames(self, address: int) -> Frames:
        """At an instruction: the inlined calls, and then the function itself."""
        frames: list[Frame] = []
        found = self.located(address)
        while found and len(frames) < _DEEPEST_INLINING:
            frames.append(found[0])
            found = None if found[1] is None else self.located(found[1])
        return tuple(frames)

    def _frame_size(self, address: int) -> int:
        """How far the stack pointer is below where it was on entry. Negative if unknown."""
        function = self._at(address)
        return self._value(function.frame_sizes, address - function.entry) if function else -1

    def code(self, *names: str) -> dict[str, tuple[int, bytes]]:
        """The address and instructions of each that exists. All are of the package `runtime`."""
        start, end = self.module.names.start, self.module.names.stop
        table = b"\0" + self._image.in_file(start, end - start)
        wanted = {table.find(b"\0%s\0" % name.encode()): name for name in names}
        wanted.pop(-1, None)
        records = self._image.in_file(self.module.functions.start, self._records[-2] + 8)
        found: dict[str, tuple[int, bytes]] = {}
        for index, record in enumerate(self._records[:-1]):
            offset = int.from_bytes(records[record + 4 : record + 8], "little")
            if offset in wanted and wanted[offset] not in found:
                entry, end = self._entries[index : index + 2]
                code = self._image.in_file(
                    self.module.text + entry, min(end - entry, _LARGEST_CODE)
                )
                found[wanted[offset]] = self.module.text + entry, code
                if len(found) == len(wanted):
                    break
        return found
