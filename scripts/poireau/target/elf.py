"""The few facts that we need from a 64-bit ELF file, read within bounds: it may be hostile.

pyelftools would do, but a production host often has only the standard library.
"""

import os
import re
import struct
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

_LARGEST_TABLE = 64 * 2**20  # of symbols, which take six times that once read
_LARGEST_STRINGS = 256 * 2**20
_LARGEST_NOTES = 2**20
_DT_NEEDED = 1
_PT_LOAD, _PT_INTERP, _PT_NOTE = 1, 3, 4
_SHT_SYMTAB, _SHT_NOBITS, _SHT_DYNSYM = 2, 8, 11
_NT_BUILD_ID = _NT_STAPSDT = 3
_STT_OBJECT, _PF_W = 1, 2
_FUNCTION_TYPES = (2, 10)  # STT_FUNC and STT_GNU_IFUNC


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    size: int

    @property
    def is_writable(self) -> bool:
        return self.type == _PT_LOAD and bool(self.flags & _PF_W)


class Section(NamedTuple):
    type: int
    offset: int
    size: int
    link: int


class Symbol(NamedTuple):
    address: int
    size: int
    name: int  # an offset for Symbols.name


class Symbols(NamedTuple):
    functions: list[Symbol]  # in order of address
    strings: bytes

    def name(self, symbol: Symbol) -> str:
        return _string(self.strings, symbol.name)


class Probe(NamedTuple):
    provider: str
    name: str
    file_offset: int
    operands: list[str]


def _string(table: bytes, offset: int) -> str:
    return table[offset : offset + 4096].partition(b"\0")[0].decode(errors="backslashreplace")


def _notes(data: bytes) -> Iterator[tuple[bytes, int, bytes]]:
    at = 0
    while at + 12 <= len(data):
        name_size, size, kind = struct.unpack_from("<III", data, at)
        start = at + 12 + (name_size + 3) // 4 * 4
        yield data[at + 12 : at + 12 + name_size].rstrip(b"\0"), kind, data[start : start + size]
        at = start + (size + 3) // 4 * 4


def _build_id(places: Iterable[bytes]) -> str | None:
    for place in places:
        for owner, kind, content in _notes(place):
            if (owner, kind) == (b"GNU", _NT_BUILD_ID):
                return content[:32].hex()
    return None


class Elf:
    """Borrows the descriptor. A file that is not ELF has no segments and no sections."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        # A file of /proc has no size, and reading it may block or take its content away.
        header = self._read(0, min(os.fstat(descriptor).st_size, 64))
        self.is_valid = len(header) == 64 and header.startswith(b"\x7fELF\x02\x01")
        self._header = header if self.is_valid else bytes(64)

    def _read(self, offset: int, size: int, limit: int = _LARGEST_TABLE) -> bytes:
        try:
            return os.pread(self.descriptor, size, offset) if 0 < size <= limit else b""
        except (OSError, OverflowError):
            return b""

    def _table(self, layout: str, offset: int, size: int) -> Iterator[tuple[int, ...]]:
        data = self._read(offset, size)
        return struct.iter_unpack(layout, data[: len(data) - len(data) % struct.calcsize(layout)])

    @cached_property
    def segments(self) -> list[Segment]:
        offset, count = struct.unpack_from("<Q16xH", self._header, 32)
        return [Segment(*row) for row in self._table("<IIQQ8xQ16x", offset, min(count, 256) * 56)]

    @property
    def loaded_range(self) -> range:
        """The addresses that it takes in memory, with its .bss."""
        offset, count = struct.unpack_from("<Q16xH", self._header, 32)
        rows = self._table("<I12xQ16xQ8x", offset, min(count, 256) * 56)
        loads = [(start, start + size) for kind, start, size in rows if kind == _PT_LOAD]
        return range(min(loads)[0], max(loads)[1]) if loads else range(0)

    @cached_property
    def _section_list(self) -> list[tuple[int, Section]]:
        offset, count = struct.unpack_from("<Q12xH", self._header, 40)
        rows = self._table("<II16xQQI20x", offset, count * 64)
        return [(row[0], Section(*row[1:])) for row in rows]

    def _content(self, index: int) -> bytes:
        if index >= len(self._section_list):
            return b""
        section = self._section_list[index][1]
        return self._read(section.offset, section.size, _LARGEST_STRINGS)

    @cached_property
    def sections(self) -> dict[str, Section]:
        names = self._content(struct.unpack_from("<H", self._header, 62)[0])
        return {_string(names, n): s for n, s in self._section_list if s.type != _SHT_NOBITS}

    def _small_section(self, name: str) -> bytes:
        section = self.sections.get(name)
        return self._read(section.offset, section.size, _LARGEST_NOTES) if section else b""

    @cached_property
    def loaded_build_id(self) -> str | None:
        """The one that a process can find in itself. Some linkers put theirs in no note segment."""
        notes = [s for s in self.segments if s.type == _PT_NOTE][:16]
        return _build_id(self._read(note.offset, note.size, _LARGEST_NOTES) for note in notes)

    @cached_property
    def build_id(self) -> str | None:
        return _build_id([self._small_section(".note.gnu.build-id")]) or self.loaded_build_id

    @property
    def is_dynamic(self) -> bool:
        return any(segment.type == _PT_INTERP for segment in self.segments)

    @property
    def interpreter(self) -> str:
        found = (self._read(s.offset, s.size, 4096) for s in self.segments if s.type == _PT_INTERP)
        return _string(next(found, b""), 0)

    @property
    def has_lines(self) -> bool:
        return ".debug_line" in self.sections or ".zdebug_line" in self.sections

    @property
    def debug_link(self) -> tuple[str, int] | None:
        """The debug file's name and its CRC-32."""
        link = self._small_section(".gnu_debuglink")
        name = os.path.basename(_string(link, 0))
        return (name, int.from_bytes(link[-4:], "little")) if name else None

    @property
    def shared_debug_link(self) -> tuple[str, str] | None:
        """The path and build id of the file to which dwz moved part of the debug information."""
        path, _, build_id = self._small_section(".gnu_debugaltlink").partition(b"\0")
        return (os.fsdecode(path), build_id[:32].hex()) if path and build_id else None

    def symbols(self, *, exported: bool = False, variables: bool = False) -> Symbols:
        """The functions that the file defines, or else its variables."""
        types = (_STT_OBJECT,) if variables else _FUNCTION_TYPES
        for wanted in (_SHT_DYNSYM,) if exported else (_SHT_SYMTAB, _SHT_DYNSYM):
            for _, section in self._section_list:
                if section.type == wanted:
                    rows = self._table("<IBxHQQ", section.offset, section.size)
                    functions = [
                        Symbol(address, size, name)
                        for name, info, index, address, size in rows
                        if index and size and info & 15 in types
                    ]
                    return Symbols(sorted(functions), self._content(section.link))
        return Symbols([], b"")

    @cached_property
    def _exported_names(self) -> bytes:
        tables = (section for _, section in self._section_list if section.type == _SHT_DYNSYM)
        return next((self._content(table.link) for table in tables), b"")

    @property
    def libraries(self) -> list[str]:
        """The files that it asks the dynamic linker for."""
        rows = struct.iter_unpack(
            "<qQ", (table := self._small_section(".dynamic"))[: len(table) & ~15]
        )
        return [_string(self._exported_names, name) for tag, name in rows if tag == _DT_NEEDED]

    def mentions(self, function: str) -> bool:
        """Whether it exports or imports a name that ends so."""
        return function.encode() + b"\0" in self._exported_names

    def exports(self, function: str) -> bool:
        name = re.escape(function.encode() + b"\0")
        if not (places := {found.start() for found in re.finditer(name, self._exported_names)}):
            return False
        table = next(section for _, section in self._section_list if section.type == _SHT_DYNSYM)
        return any(
            place in places and index and size and info & 15 in _FUNCTION_TYPES
            for place, info, index, size in self._table("<IBxH8xQ", table.offset, table.size)
        )

    def probes(self) -> list[Probe]:
        found = []
        for owner, kind, content in _notes(self._small_section(".note.stapsdt")):
            words = content[24:].decode("latin-1").split("\0")
            if (owner, kind) != (b"stapsdt", _NT_STAPSDT) or len(words) < 3:
                continue
            address = int.from_bytes(content[:8], "little")
            found += [
                Probe(words[0], words[1], address - s.address + s.offset, words[2].split())
                for s in self.segments
                if s.type == _PT_LOAD and 0 <= address - s.address < s.size
            ][:1]
        return found
