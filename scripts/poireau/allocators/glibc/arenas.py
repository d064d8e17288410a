"""Finds glibc's arenas and their free chunks. A layout counts only if its ring of arenas closes."""

import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from poireau.allocators.glibc import segments
from poireau.target.memory import PAGE, ProcessMemory, Region
from poireau.target.tally import OutOfTimeError, Tally
from poireau.units import MIB

HEAP = ("heap", "glibc's arenas")
# A thread heap's greatest size, and its alignment: as a rule, and with hugetlb=2 before 2.42.
_THREAD_HEAPS = (64 * MIB, 8 * MIB)
# Where the bins lie in an arena: in 2.27 to 2.42, before, and with no fast lists.
_OFFSET_BEFORE_2_27 = 104
_BIN_OFFSETS = (112, _OFFSET_BEFORE_2_27, 24)
# The rest are measured from the bins.
_FAST, _TOP, _LAST_BIN, _NEXT, _SYSTEM_BYTES = -96, -16, 2016, 2048, 2072
_BINS, _FAST_LISTS, _SMALLEST = 126, 10, 32
_CHUNK = struct.Struct("<8x3Q")  # its size, and its links forward and back
_KEPT_BY_TRIM = 48
_MOST_ARENAS, _MOST_HEAPS, _LARGEST_DATA = 4096, 65536, 4 * MIB

Span = tuple[int, int]


class Arena(NamedTuple):
    bins: int
    bins_offset: int
    is_main: bool
    heaps: list[Span]  # in order
    heap_size: int = 0  # the most, unless it is the main one

    @property
    def has_fast_lists(self) -> bool:
        return self.bins_offset > -_FAST

    @property
    def has_caches(self) -> bool:
        return self.bins_offset != _OFFSET_BEFORE_2_27

    @property
    def lists(self) -> Span:
        """Its own fields, from the first that points to a chunk up to the last of all."""
        first = _FAST if self.has_fast_lists else _TOP
        return self.bins + first, self.bins + _SYSTEM_BYTES + 16

    def first_chunk(self, heap: int) -> int:
        if self.is_main:
            return heap
        end = self.lists[1]
        if heap < end < heap + self.heap_size:
            return end + -end % 16
        # A heap's header is as long as what comes before the arena in the first one.
        return heap + (self.lists[0] - 8) % PAGE // 16 * 16


@dataclass
class FreeSpace:
    """Resident bytes."""

    total: int = 0
    returnable: int = 0
    in_thread_arenas: int = 0
    is_whole: bool = True
    is_out_of_time: bool = False


def _thread_heaps(memory: ProcessMemory, arena: int, top: int, most: int) -> list[Span]:
    """Empty unless the chain from the top's heap leads back to the one that holds the arena."""
    heaps: dict[int, int] = {}
    heap = top - top % most
    while heap and heap not in heaps and len(heaps) < _MOST_HEAPS:
        if not any(region.is_anonymous for region in memory.overlapping(heap, heap + 1)):
            break
        owner, previous, size, accessible = memory.words(heap, 4)
        if owner != arena or heap % most or not size <= accessible <= most:
            break
        heaps[heap] = heap + accessible - accessible % PAGE
        if not previous and arena - heap in (32, 48):
            return sorted(heaps.items()) if any(a <= top < b for a, b in heaps.items()) else []
        heap = previous
    return []


def _ring(tally: Tally, bins: int, offset: int, main_heap: list[Span]) -> list[Arena]:
    memory = tally.memory
    arenas = {bins - offset: Arena(bins, offset, True, main_heap)}
    arena = memory.words(bins + _NEXT, 1)[0]
    while arena not in arenas and len(arenas) < _MOST_ARENAS:
        tally.check_time()
        if arena % min(_THREAD_HEAPS) not in (32, 48):
            return []
        if not any(region.is_anonymous for region in memory.overlapping(arena, arena + 1)):
            return []
        top = memory.words(arena + offset + _TOP, 1)[0]
        for most in _THREAD_HEAPS:
            if heaps := _thread_heaps(memory, arena, top, most):
                arenas[arena] = Arena(arena + offset, offset, False, heaps, most)
                break
        else:
            return []
        arena = memory.words(arena + offset + _NEXT, 1)[0]
    return list(arenas.values()) if arena == bins - offset else []


def _empty_bins(memory: ProcessMemory, data: Region) -> Iterator[int]:
    """An empty bin links to itself both ways, and the last one is always empty."""
    for page in range(data.start, min(data.end, data.start + _LARGEST_DATA), PAGE):
        for index, word in enumerate(memory.words(page, PAGE // 8)):
            if word == page + 8 * index - 16:
                yield word + 16


def _main_heap(memory: ProcessMemory, size: int) -> list[Span]:
    """It may have grown since smaps was read."""
    brk = [region for region in memory.regions if region.path == "[heap]"]
    if not brk:
        return []
    start, end = brk[0].start, brk[-1].end
    grown = max(end, start + size + -size % PAGE)
    return [(start, end if memory.overlapping(end, grown) and grown > end else grown)]


def is_unused(memory: ProcessMemory, data: Sequence[Region]) -> bool:
    """Whether malloc has never been called, which leaves its bins zero."""
    found = (address for region in data for address in _empty_bins(memory, region))
    return bool(data) and not _main_heap(memory, 0) and len(list(islice(found, 8))) < 8


def find_arenas(tally: Tally, data: Sequence[Region]) -> list[Arena]:
    """`data` is the writable data of libc, or of a static program. Empty if nothing fits."""
    memory = tally.memory
    for last_bin in (address for region in data for address in _empty_bins(memory, region)):
        tally.check_time()
        bins = last_bin - _LAST_BIN
        top, size = memory.words(bins + _TOP, 1)[0], memory.words(bins + _SYSTEM_BYTES, 1)[0]
        is_empty = top == bins - 16 and not size
        heap = [] if is_empty else _main_heap(memory, size)
        rings = (_ring(tally, bins, offset, heap) for offset in _BIN_OFFSETS)
        if not (arenas := next(filter(None, rings), None)):
            continue
        if is_empty or any(start <= top < end for start, end in heap):
            return arenas
        if heap := segments.of_main_arena(tally, _main_heap(memory, 0), top, size):
            return [arenas[0]._replace(heaps=heap), *arenas[1:]]
    return []


@dataclass
class _Walker:
    """The lists change as they are read, so every link and size is checked."""

    tally: Tally
    arena: Arena
    chunks: dict[int, int] = field(default_factory=dict)  # sizes, by address

    def __post_init__(self) -> None:
        self._starts = [start for start, _ in self.arena.heaps]
        self._steps = 0

    def room_at(self, address: int) -> int:
        index = bisect_right(self._starts, address) - 1
        return self.arena.heaps[index][1] - address if index >= 0 and not address % 16 else 0

    def _chunk(self, address: int) -> tuple[int, int, int] | None:
        self._steps += 1
        if not self._steps % 512:
            self.tally.check_time()
        room = self.room_at(address)
        data = self.tally.memory.read(address, _CHUNK.size) if room >= _SMALLEST else b""
        if not data:
            return None
        size, forward, back = _CHUNK.unpack(data)
        return (size & ~7, forward, back) if _SMALLEST <= size & ~7 <= room else None

    def _follow(self, head: int, way: int, earlier: dict[int, int]) -> bool:
        """True on coming round to the head, or to what a walk the other way has found."""
        previous, address = head, self.tally.memory.words(head + 16, 2)[way]
        found: dict[int, int] = {}
        try:
            while address != head and address not in earlier:
                chunk = self._chunk(address)
                if not chunk or chunk[2 - way] != previous or address in found:
                    return False
                found[address] = chunk[0]
                previous, address = address, chunk[1 + way]
            return True
        finally:
            earlier |= found
            self.chunks |= found

    def _bin(self, number: int) -> bool:
        head = self.arena.bins + 16 * number - 16
        for _ in range(3):
            found: dict[int, int] = {}
            if self._follow(head, 0, found) or self._follow(head, 1, found):
                return True
        return False

    def _fast_list(self, number: int) -> bool:
        """Since 2.32 a link is mixed with its own address."""
        for is_mixed in (True, False) * 2:
            address = self.tally.memory.words(self.arena.bins + _FAST + 8 * number, 1)[0]
            found: dict[int, int] = {}
            while address not in found and (chunk := self._chunk(address)):
                if chunk[0] != _SMALLEST + 16 * number:
                    break
                found[address] = chunk[0]
                address = chunk[1] ^ (address + 16 >> 12 if is_mixed else 0)
            if not address:
                self.chunks |= found
                return True
        return False

    def walk(self) -> bool:
        """The largest chunks come first, in case time runs out."""
        words = self.tally.memory.words(self.arena.bins, 2 * _BINS)
        used = [n for n in range(_BINS) if words[2 * n] != self.arena.bins + 16 * n - 16]
        whole = [self._bin(number) for number in sorted(used, key=lambda n: (n > 0, -n))]
        if self.arena.has_fast_lists:
            whole += map(self._fast_list, range(_FAST_LISTS))
        return all(whole)


def _runs(chunks: dict[int, int]) -> Iterator[Span]:
    """malloc_trim joins neighbours first."""
    start = end = 0
    for address in sorted(chunks):
        if address > end:
            if end:
                yield start, end
            start = address
        end = max(end, address + chunks[address])
    if end:
        yield start, end


def _add_arena(tally: Tally, walker: _Walker, free: FreeSpace) -> None:
    arena, total = walker.arena, 0
    top = tally.memory.words(arena.bins + _TOP, 1)[0]
    if (room := walker.room_at(top)) > 0:
        walker.chunks[top] = min(room, tally.memory.words(top + 8, 1)[0] & ~7)
    for start, end in _runs(walker.chunks):
        total += end - start if end - start < PAGE else tally.count(start, end)
        first = start + _KEPT_BY_TRIM + -(start + _KEPT_BY_TRIM) % PAGE
        # malloc_trim leaves the tops of other arenas alone.
        if end - first >= PAGE and (arena.is_main or not start <= top < end):
            free.returnable += tally.count(first, end - end % PAGE)
    free.total += total
    free.in_thread_arenas += 0 if arena.is_main else total


def free_space(tally: Tally, arenas: Sequence[Arena], seconds: float) -> FreeSpace:
    """Chunks in a thread's own cache look live, to mallinfo too."""
    free, walkers = FreeSpace(), [_Walker(tally, arena) for arena in arenas if arena.heaps]
    try:
        tally.allow(seconds * 0.7)
        for walker in walkers:
            free.is_whole &= walker.walk()
    except OutOfTimeError:
        free.is_whole, free.is_out_of_time = False, True
    tally.allow(seconds)
    for walker in walkers:
        _add_arena(tally, walker, free)
    return free
