"""Finds the mappings in which the main arena goes on once brk fails, or under hugetlb=2.

Nothing lists them. Each begins with a chunk, and ends with the top chunk or with two fenceposts.
They are believed only if their sizes add up to the arena's own count.
"""

from collections.abc import Iterator
from itertools import compress

from poireau.allocators.base import Span
from poireau.target.memory import PAGE, ProcessMemory, Region
from poireau.target.tally import Tally
from poireau.units import MIB

_FENCEPOST, _PREVIOUS_IN_USE = 16, 1
_CHUNKS_CHECKED, _STRIDE = 8, 4 * MIB


def _resident(tally: Tally, region: Region) -> Iterator[list[int]]:
    for start in range(region.start, region.end, _STRIDE):
        tally.check_time()
        end = min(start + _STRIDE, region.end)
        pages = tally.memory.resident_pages(region, start, end)
        yield list(compress(range(start, end, PAGE), pages))


def _begins_chain(memory: ProcessMemory, chunk: int, end: int) -> bool:
    for _ in range(_CHUNKS_CHECKED):
        size = memory.words(chunk + 8, 1)[0] & ~_PREVIOUS_IN_USE
        if size % 16 or size < _FENCEPOST or chunk + size > end:
            return False
        if (chunk := chunk + size) == end:
            break
    return True


def _segments(tally: Tally, regions: list[Region], top_end: int) -> Iterator[Span]:
    memory, last_end = tally.memory, 0
    starts: list[int] = []  # pages that may begin the next segment
    for region in regions:
        starts = starts if region.start == last_end else []
        last_end = region.end
        ends = [top_end] if region.start < top_end <= region.end else []
        for pages in _resident(tally, region):
            heads, tails = memory.gather(pages, 2), memory.gather([p + PAGE - 24 for p in pages], 3)
            for index, page in enumerate(pages if heads and tails else ()):
                before, size = heads[2 * index : 2 * index + 2]
                if not before and size & 15 == _PREVIOUS_IN_USE:
                    starts.append(page)
                last_two = tails[3 * index] | _PREVIOUS_IN_USE, tails[3 * index + 2]
                if last_two == (_FENCEPOST | _PREVIOUS_IN_USE,) * 2:
                    ends.append(page + PAGE)
        for end in sorted(ends):
            near = (page for page in starts if page < end)
            if start := next((page for page in near if _begins_chain(memory, page, end)), 0):
                yield start, end
                starts = [page for page in starts if page >= end]


def of_main_arena(tally: Tally, by_brk: list[Span], top: int, system_bytes: int) -> list[Span]:
    """All of its heaps, in order, or none."""
    memory = tally.memory
    regions = [
        region
        for region in memory.regions
        if region.is_anonymous and region.resident and region.access == "rw-p"
        if region.path not in ("[heap]", "[stack]") and "nr" not in region.flags
    ]
    if not any(region.start <= top < region.end for region in regions):
        return []
    top_end = top + (memory.words(top + 8, 1)[0] & ~7)
    heaps = sorted([*by_brk, *_segments(tally, regions, top_end)])
    return heaps if sum(end - start for start, end in heaps) == system_bytes else []
