"""Finds musl's threads by their descriptors, each of which begins with its own address."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from poireau.allocators.musl.groups import UNIT, Group
from poireau.target.memory import PAGE, ProcessMemory, Region
from poireau.units import KIB

_SMALLEST_DESCRIPTOR, _LARGEST_LOCALS = 200, 128 * KIB
_PAGES_OF_LOCALS = 8  # that are tried above a stack of a usual size


def stacks(memory: ProcessMemory, below: Region, region: Region) -> Iterator[range]:
    """A stack lies above its guard, and merges with whatever is mapped above it.

    Its last page has the descriptor, in which the start and size of the mapping are neighbours.
    """
    if not region.is_anonymous or below.end != region.start or below.access != "---p":
        return
    sizes = (2**n + pages * PAGE for n in range(14, 28) for pages in range(_PAGES_OF_LOCALS))
    for top in (region.end, *(region.start + s for s in sizes if region.start + s < region.end)):
        words = memoryview(memory.read(top - PAGE, PAGE)).cast("Q")
        if any(a + b == top and below.start <= a < region.start for a, b in pairwise(words)):
            yield range(region.start, top)
            return


def main_locals(memory: ProcessMemory, earliest: Iterable[Group]) -> Iterator[tuple[int, int]]:
    """The loader may take the main thread's from malloc, and only a register points to them."""
    for group in earliest:
        if group.stride < _SMALLEST_DESCRIPTOR:
            continue
        for slot in range(group.start + UNIT, group.end, group.stride):
            end = slot + group.stride
            if _has_descriptor(memory, max(slot, end - _LARGEST_LOCALS), end):
                yield slot, end


def _has_descriptor(memory: ProcessMemory, start: int, end: int) -> bool:
    for page in range(start - start % PAGE, end, PAGE):
        low = max(page, start)
        words = memoryview(memory.read(low, min(page + PAGE, end) - low)).cast("Q")
        for own in (word for n, word in enumerate(words) if word == low + 8 * n):
            # An empty list also points to itself, but twice. The third word is another thread.
            _, second, other = memory.words(own, 3)
            if second != own and other and memory.words(other, 1)[0] == other:
                return True
    return False
