"""A Go program's file and memory, by address. No read brings in a page of the process."""

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from poireau.runtimes.go.versions import UnreadableError
from poireau.target import procfs
from poireau.target.elf import Elf
from poireau.target.memory import PAGE, ProcessMemory
from poireau.units import MIB

_PRESENT, _SWAPPED = 0x80, 0x40  # in the top byte of an entry of pagemap
_BLOCK = 512 * PAGE
_ZEROS = bytes(PAGE)
_MOST_PAGES = 16 * MIB // PAGE  # that are kept
_LARGEST_READ = 256 * MIB
_PT_LOAD = 1


class FileImage:
    """The program as its file has it, loaded `bias` from its own addresses. Borrows the file."""

    def __init__(self, elf: Elf, bias: int = 0) -> None:
        self.elf = elf
        self.segments = [
            segment._replace(address=segment.address + bias)
            for segment in elf.segments
            if segment.type == _PT_LOAD
        ]

    def in_file(self, address: int, size: int) -> bytes:
        """What the file has there: fewer bytes, or none, past the end of a segment."""
        for segment in self.segments:
            if 0 <= (offset := address - segment.address) < segment.size:
                size = max(min(size, segment.size - offset, _LARGEST_READ), 0)
                try:
                    return os.pread(self.elf.descriptor, size, segment.offset + offset)
                except OverflowError:
                    break
        return b""

    def search_file(self, text: bytes) -> Iterator[int]:
        left = 8 * _LARGEST_READ
        for segment in self.segments:
            for start in range(segment.address, segment.address + segment.size, MIB):
                data, at = self.in_file(start, MIB + len(text) - 1), -1
                if not data or (left := left - MIB) < 0:
                    break
                while (at := data.find(text, at + 1)) >= 0:
                    yield start + at

    def read(self, address: int, size: int) -> bytes:
        """With zeroes where there is nothing. `address` may be any number."""
        return self.in_file(address, size).ljust(size, b"\0")

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")

    def words(self, address: int, count: int) -> Sequence[int]:
        return memoryview(self.read(address, 8 * count)).cast("Q")


class Image(FileImage):
    """The program as it runs. Borrows the memory too. A page is read once, until refresh()."""

    def __init__(self, memory: ProcessMemory, elf: Elf) -> None:
        inode = os.fstat(elf.descriptor).st_ino
        self.memory, self.path = memory, os.readlink(f"/proc/self/fd/{elf.descriptor}")
        # On some file systems a mapping's inode is not the one that stat gives.
        own = [r for r in memory.regions if r.inode and r.path == self.path]
        own = own or [region for region in memory.regions if region.inode == inode]
        if not own:
            raise UnreadableError("its program's file is not among its mappings")
        self._inode = own[0].inode
        super().__init__(elf, own[0].start - elf.loaded_range.start // PAGE * PAGE)
        self.refresh()

    def refresh(self) -> None:
        """Raises OSError if the process is gone."""
        self._pages: dict[int, bytes] = {}
        self._flags: dict[int, bytes] = {}
        # Shared and device mappings have an inode, and their pages are not the process's alone.
        mappings = procfs.mappings(self.memory.pid)
        self._mappings = [m for m in mappings if m.inode in (0, self._inode)]
        self._starts = [mapping.start for mapping in self._mappings]

    def _is_mapped(self, address: int) -> bool:
        index = bisect_right(self._starts, address) - 1
        return index >= 0 and address < self._mappings[index].end

    def _load(self, address: int) -> bytes:
        if not self._is_mapped(address):
            return _ZEROS
        block = address - address % _BLOCK
        if (flags := self._flags.get(block)) is None:
            flags = self._flags[block] = self.memory.page_flags(block, block + _BLOCK)
        flag = flags[(address - block) // PAGE]
        if flag & _SWAPPED:
            raise UnreadableError("some of its runtime's records are swapped out")
        if not flag & _PRESENT:  # never written
            return self.in_file(address, PAGE).ljust(PAGE, b"\0")
        page = bytearray(PAGE)
        return bytes(page) if self.memory.fill(address, memoryview(page)) else _ZEROS

    def _page(self, address: int) -> bytes:
        if (page := self._pages.get(address)) is None:
            if len(self._pages) >= _MOST_PAGES:
                self._pages.clear()
            page = self._pages[address] = self._load(address)
        return page

    def read(self, address: int, size: int) -> bytes:
        offset = address % PAGE
        if offset + size <= PAGE:
            return self._page(address - offset)[offset : offset + size]
        pages = map(self._page, range(address - offset, address + size, PAGE))
        return b"".join(pages)[offset : offset + size]
