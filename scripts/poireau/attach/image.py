"""A process's loaded objects, read from its memory: their files may be replaced or out of reach."""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

from poireau.target import procfs
from poireau.target.memory import PAGE, RawMemory

_AT_PHDR, _AT_PHNUM = 3, 5
_PT_LOAD, _PT_DYNAMIC, _PT_PHDR = 1, 2, 6
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_SONAME, _DT_DEBUG, _DT_GNU_HASH = 4, 5, 6, 14, 21, 0x6FFFFEF5
_MOST_OBJECTS, _MOST_ENTRIES, _LONGEST_CHAIN = 4096, 1024, 256


class Segment(NamedTuple):
    type: int
    flags: int
    address: int
    size: int


class Object(NamedTuple):
    base: int
    dynamic: int
    tags: dict[int, int]


class Symbol(NamedTuple):
    address: int
    size: int


def _gnu_hash(name: bytes) -> int:
    value = 5381
    for byte in name:
        value = (value * 33 + byte) % 2**32
    return value


def _sysv_hash(name: bytes) -> int:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0xFFFFFFF
    return value


class Image(RawMemory):
    """The few pages that this brings in are those that the loader is about to read."""

    def __init__(self, thread: int) -> None:
        super().__init__(thread, writable=True)
        self._thread = thread
        self.areas: list[procfs.Mapping] = []

    def text(self, address: int) -> str:
        return self.read(address, 512).partition(b"\0")[0].decode(errors="backslashreplace")

    def read_areas(self) -> None:
        self.areas = procfs.mappings(self._thread)

    def area_at(self, address: int) -> procfs.Mapping | None:
        place = bisect_right(self.areas, address, key=lambda area: area.start)
        return self.areas[place - 1] if place and address < self.areas[place - 1].end else None

    def _segments(self, address: int, number: int) -> list[Segment]:
        places = range(address, address + 56 * min(number, 64), 56)
        return [Segment(*self.unpack("II8xQ16xQ8x", place)) for place in places]

    def _tags(self, dynamic: int) -> dict[int, int]:
        tags: dict[int, int] = {}
        data = self.read(dynamic, 16 * _MOST_ENTRIES)
        for tag, value in struct.iter_unpack("<QQ", data[: len(data) // 16 * 16]):
            if not tag:
                break
            tags[tag] = value
        return tags

    def find_loader_state(self) -> int | None:
        """The address of r_debug. 0 until the loader has set it, and None if there is no loader."""
        with open(f"/proc/{self._thread}/auxv", "rb") as file:
            vector = dict(struct.iter_unpack("<QQ", file.read()))
        if _AT_PHDR not in vector:  # it is in the middle of exec
            return 0
        segments = self._segments(vector[_AT_PHDR], vector.get(_AT_PHNUM, 0))
        addresses = {segment.type: segment.address for segment in segments}
        if _PT_PHDR not in addresses or _PT_DYNAMIC not in addresses:
            return None
        base = vector[_AT_PHDR] - addresses[_PT_PHDR]
        return self._tags(base + addresses[_PT_DYNAMIC]).get(_DT_DEBUG)

    def objects(self, loader_state: int) -> list[Object]:
        """In the order of the loader's search, so the program is first."""
        found: list[Object] = []
        link = self.word(loader_state + 8)
        while link and len(found) < _MOST_OBJECTS:
            base, _, dynamic, link = self.unpack("4Q", link)
            found.append(Object(base, dynamic, self._tags(dynamic)))
        return found

    @staticmethod
    def _table(owner: Object, tag: int) -> int:
        """The loader relocates these, except in a vDSO. The true one is near the dynamic section.

        gVisor links its vDSO at a high address, so the sum with the base may wrap around.
        """
        address = owner.tags.get(tag, 0)
        choices = address, (address + owner.base) % 2**64
        return address and min(choices, key=lambda choice: abs(choice - owner.dynamic))

    def name_of(self, owner: Object) -> str:
        offset = owner.tags.get(_DT_SONAME)
        return self.text(self._table(owner, _DT_STRTAB) + offset) if offset else ""

    def _candidates(self, owner: Object, name: bytes) -> Iterator[int]:
        if table := self._table(owner, _DT_GNU_HASH):
            buckets, first_hashed, filter_words = self.unpack("3I", table)
            table += 16 + 8 * filter_words
            (first,) = self.unpack("I", table + 4 * (_gnu_hash(name) % max(buckets, 1)))
            for index in count(first) if first else ():
                yield index
                if self.unpack("I", table + 4 * (buckets + index - first_hashed))[0] & 1:
                    return
        elif table := self._table(owner, _DT_HASH):
            (buckets,) = self.unpack("I", table)
            (index,) = self.unpack("I", table + 8 + 4 * (_sysv_hash(name) % max(buckets, 1)))
            while index:
                yield index
                (index,) = self.unpack("I", table + 8 + 4 * (buckets + index))

    def symbol(self, owner: Object, name: str) -> Symbol | None:
        """The object's own definition."""
        symbols, strings = self._table(owner, _DT_SYMTAB), self._table(owner, _DT_STRTAB)
        for index in islice(self._candidates(owner, name.encode()), _LONGEST_CHAIN):
            offset, section, value, size = self.unpack("I2xHQQ", symbols + 24 * index)
            if section and value and self.text(strings + offset) == name:
                return Symbol((owner.base + value) % 2**64, size)
        return None

    def code_of(self, owner: Object) -> list[range]:
        data = self.area_at(owner.dynamic)
        return [
            range(area.start, area.end)
            for area in self.areas
            if data and "x" in area.access and (area.inode, area.path) == (data.inode, data.path)
        ]

    def spare_code(self, owner: Object) -> range:
        """What a library's last page of code holds beyond that code. Nothing refers to it."""
        magic, offset, number = self.unpack("I28xQ16xH", owner.base)
        segments = self._segments(owner.base + offset, number) if magic == 0x464C457F else []
        loads = [segment for segment in segments if segment.type == _PT_LOAD]
        for code in (segment for segment in loads if segment.flags & 1):
            start = -(-(code.address + code.size) // 16) * 16
            end = -(-start // PAGE) * PAGE
            area = self.area_at(owner.base + start)
            is_shared = any(code.address < other.address < end for other in loads)
            if area and area.access == "r-xp" and not is_shared:
                return range(owner.base + start, owner.base + end)
        return range(0)
