"""Reads a process's private memory as words: piece by piece, scattered, or one at a time.

What is absent or cannot be read is zero. No page is brought in.
"""

import os
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from poireau.target import library
from poireau.target.memory import PAGE, ProcessMemory, Region
from poireau.units import GIB, MIB

Array = NDArray[Any]  # words and addresses are signed, so that arithmetic never gives floats
PIECE = MIB
HIGHEST = 2**48
_WORDS = PAGE // 8
_PAGES_AT_ONCE = 1024
_PRESENT, _SWAPPED, _OF_A_FILE = 0x80, 0x40, 0x20  # in the top byte of an entry in pagemap
_PAST = 64  # words after a piece that come with it, so that it has whole headers


class Piece(NamedTuple):
    address: int
    size: int  # in words
    words: Array  # with some of those that follow
    has_statics: bool  # a file's variables, whose objects are aligned to 8 bytes and not to 16


def among(values: Array, ordered: Array) -> tuple[Array, Array]:
    """Whether each value is in an ordered array, and where."""
    if not len(ordered):
        return np.zeros(len(values), bool), np.zeros(len(values), np.int64)
    at = np.searchsorted(ordered, values).clip(max=len(ordered) - 1)
    return ordered[at] == values, at


def expand(starts: Array, counts: Array, steps: Array | int = 1) -> tuple[Array, Array]:
    """The members of some arithmetic sequences, each with the index of its sequence."""
    owners = np.repeat(np.arange(len(counts)), counts)
    within = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    return owners, starts[owners] + within * (steps if isinstance(steps, int) else steps[owners])


def _is_private(region: Region) -> bool:
    """A ledger is shared. The library's own tables, which point to every sample, have a mark."""
    flags = set(region.flags)
    return region.access[3] == "p" and not flags & {"io", "pf"} and not flags >= {"nr", "rr"}


class Reader:
    def __init__(self, pid: int) -> None:
        """Raises OSError."""
        self.pid = pid
        self._memory = ProcessMemory(pid)
        self._files: dict[int, int | None] = {}
        self._page = lru_cache(maxsize=512)(self._read_page)
        self._piece = Piece(0, 0, np.zeros(0, np.int64), False)
        self.is_whole = True  # else some is swapped out
        self._statics: list[tuple[int, int]] = []
        found = [np.zeros(0, np.int64)]
        for before, region in pairwise(self._memory.regions[:1] + self._memory.regions):
            if region.access.startswith("rw") and _is_private(region):
                follows_file = before.inode and before.end == region.start
                if region.inode or (follows_file and not region.path):
                    self._statics.append((region.start, min(region.end, region.start + 16 * MIB)))
                found += self._present_in(region) if region.resident else ()
        self.pages = np.concatenate(found)  # the numbers of those that are present, in order
        self._starts = np.array([0, *(region.start for region in self._memory.regions)], np.uint64)
        self._ends = np.array([0, *(region.end for region in self._memory.regions)], np.uint64)
        # A heap may grow into what was only reserved.
        self._is_other = np.array([False, *(not _is_private(r) for r in self._memory.regions)])

    def close(self) -> None:
        self._memory.close()
        self._page.cache_clear()
        for descriptor in self._files.values():
            if descriptor is not None:
                os.close(descriptor)

    def _flags(self, start: int, end: int) -> Array:
        return np.frombuffer(self._memory.page_flags(start, end), np.uint8)

    def _present_in(self, region: Region) -> Iterator[Array]:
        for start in range(region.start, region.end, GIB):
            flags = self._flags(start, min(start + GIB, region.end))
            self.is_whole &= not (flags & (_PRESENT | _SWAPPED) == _SWAPPED).any()
            yield start // PAGE + np.flatnonzero(flags & _PRESENT)

    def is_mapped(self, addresses: Array) -> Array:
        at = np.searchsorted(self._starts, addresses.view(np.uint64), "right") - 1
        return np.asarray(addresses.view(np.uint64) < self._ends[at])

    def _readable(self, pages: Array) -> Array:
        """Those that have appeared since the start are asked about afresh."""
        is_present, _ = among(pages, self.pages)
        new = np.flatnonzero(~is_present)
        addresses = (pages[new] * PAGE).view(np.uint64)
        at = np.searchsorted(self._starts, addresses, "right") - 1
        new = new[~self._is_other[at] | (addresses >= self._ends[at])]
        for run in np.split(new, np.flatnonzero(np.diff(pages[new]) != 1) + 1) if len(new) else ():
            start = int(pages[run[0]]) * PAGE
            flags = self._flags(start, start + len(run) * PAGE)
            is_present[run] = flags & (_PRESENT | _OF_A_FILE) == _PRESENT
        return is_present

    def _read(self, pages: Array, is_present: Array) -> Array:
        """`pages` are in order, and none is there twice."""
        words = np.zeros(len(pages) * _WORDS, np.int64)
        into, at = words.view(np.uint8).data, np.flatnonzero(is_present)
        firsts = np.flatnonzero(np.diff(pages[at], prepend=-2) != 1)
        counts = np.diff(firsts, append=len(at))
        runs = zip(pages[at[firsts]].tolist(), at[firsts].tolist(), counts.tolist(), strict=True)
        for page, index, count in runs:
            self._memory.fill(page * PAGE, into[index * PAGE : (index + count) * PAGE])
        return words

    def _read_piece(self, start: int) -> Piece:
        pages = np.arange(start // PAGE, (start + PIECE) // PAGE + 1)
        words = self._read(pages, among(pages, self.pages)[0])
        has_statics = any(low < start + PIECE and high > start for low, high in self._statics)
        return Piece(start, PIECE // 8, words[: PIECE // 8 + _PAST], has_statics)

    def pieces(self) -> Iterator[Piece]:
        """In order of address, without those that are wholly absent."""
        for number in np.unique(self.pages // (PIECE // PAGE)).tolist():
            self._piece = self._read_piece(number * PIECE)
            yield self._piece
        self._piece = self._piece._replace(size=0, words=np.zeros(0, np.int64))

    def refresh(self) -> None:
        """Reads the latest piece again."""
        self._piece = self._read_piece(self._piece.address)

    def words(self, addresses: Array) -> Array:
        """The word at each address. Those in the latest piece are as they were then."""
        indexes = (addresses - self._piece.address) >> 3
        is_near = (indexes >= 0) & (indexes < len(self._piece.words))
        if is_near.all():
            return np.asarray(self._piece.words[indexes])
        found = np.zeros(len(addresses), np.int64)
        found[is_near] = self._piece.words[indexes[is_near]]
        far = np.flatnonzero(~is_near & (addresses >= PAGE) & (addresses < HIGHEST))
        far = far[np.argsort(addresses[far], kind="stable")]
        pages, within = np.divmod(addresses[far] >> 3, _WORDS)
        is_first = np.diff(pages, prepend=-1) != 0
        firsts, ranks = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        for low in range(0, len(firsts), _PAGES_AT_ONCE):
            wanted = pages[firsts[low : low + _PAGES_AT_ONCE]]
            part = slice(firsts[low], np.searchsorted(ranks, low + _PAGES_AT_ONCE))
            content = self._read(wanted, self._readable(wanted))
            found[far[part]] = content[(ranks[part] - low) * _WORDS + within[part]]
        return found

    def fields(self, addresses: Array, *offsets: int) -> Array:
        """A row for each offset."""
        grid = addresses[:, None] + np.array(offsets)
        return self.words(grid.ravel()).reshape(grid.shape).T

    def _from_file(self, region: Region, address: int) -> bytes:
        """A forked process has not yet touched most of the constants in its files."""
        if region.inode not in self._files:
            self._files[region.inode] = library.open_mapped(self.pid, region.mapping)
        if (descriptor := self._files[region.inode]) is None:
            return b""
        try:
            return os.pread(descriptor, PAGE, address - region.start + region.offset)
        except (OSError, OverflowError):
            return b""

    def _read_page(self, address: int) -> bytes:
        if not PAGE <= address < HIGHEST:
            return bytes(PAGE)
        page, regions = bytearray(PAGE), self._memory.overlapping(address, address + PAGE)
        flags = self._memory.page_flags(address, address + PAGE)[0]
        if not regions:
            is_readable = flags & (_PRESENT | _OF_A_FILE) == _PRESENT
        elif regions[0].access[3] != "p" or {"io", "pf"} & set(regions[0].flags):
            is_readable = False
        elif not (is_readable := bool(flags & _PRESENT)) and regions[0].inode:
            return self._from_file(regions[0], address).ljust(PAGE, b"\0")
        if is_readable:
            self._memory.fill(address, memoryview(page))
        return bytes(page)

    def data(self, address: int, size: int) -> bytes:
        """From a small cache of pages. The caller bounds the size."""
        first = address - address % PAGE
        if address + size <= first + PAGE:
            return self._page(first)[address - first : address - first + size]
        pages = b"".join(map(self._page, range(first, address + size, PAGE)))
        return pages[address - first : address - first + size]

    def row(self, address: int, count: int) -> list[int]:
        return memoryview(self.data(address, 8 * max(count, 0))).cast("q").tolist()

    def word(self, address: int) -> int:
        return int.from_bytes(self.data(address, 8), "little", signed=True)
