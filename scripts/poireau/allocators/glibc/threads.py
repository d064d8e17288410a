"""Finds threads' stacks from their descriptors, which record where each begins and ends.

The mappings cannot tell: from glibc 2.42 a guard is no mapping, so neighbouring stacks are one.
"""

from collections.abc import Iterator
from typing import NamedTuple

from poireau.target.memory import PAGE, ProcessMemory, Region
from poireau.units import KIB

DESCRIPTOR_BYTES = 2560  # at most
_FUTEX_OFFSET = (-32).to_bytes(8, "little", signed=True)  # in each descriptor's robust list
_KEYS_BYTES = 512  # a descriptor's table of keys, which is followed by a pointer to that table
_WORDS_SEARCHED = 160  # from the futex offset on
# On arm64 a descriptor lies below the thread-locals, and not at the very top of its stack.
_DEEPEST_DESCRIPTOR = max(128 * KIB, 4 * PAGE)


class Descriptor(NamedTuple):
    address: int  # of a field inside it
    block: range  # the stack, with its guard and its thread-locals; empty for the main thread
    guard_bytes: int = 0


def descriptors(content: bytes, start: int) -> Iterator[Descriptor]:
    """Those in a piece of memory that lies at `start`, highest first."""
    offset = len(content)
    while (offset := content.rfind(_FUTEX_OFFSET, 0, offset)) >= 0:
        address = start + offset
        count = min(_WORDS_SEARCHED, (len(content) - offset) // 8)
        words = memoryview(content)[offset : offset + 8 * count].cast("Q")
        keys = (n for n, word in enumerate(words) if word == address + 8 * n - _KEYS_BYTES)
        if first := next(keys, 0):
            fields = zip(words[first:], words[first + 1 :], words[first + 2 :], strict=False)
            found = (
                Descriptor(address, range(block, block + size), guard)
                for block, size, guard in fields
                if 0 < block < address < block + size <= address + _DEEPEST_DESCRIPTOR
                and guard < size
                and not guard % PAGE
            )
            yield next(found, Descriptor(address, range(0)))


def descriptors_in(memory: ProcessMemory, page: int) -> list[Descriptor]:
    """Those that begin in the page."""
    content = memory.read(page, PAGE)
    if _FUTEX_OFFSET not in content:
        return []
    content += memory.read(page + PAGE, DESCRIPTOR_BYTES)
    return [each for each in descriptors(content, page) if each.address < page + PAGE]


def _stack_below(memory: ProcessMemory, region: Region, top: int) -> range | None:
    for page in range(
        top + -top % PAGE - PAGE, max(top - _DEEPEST_DESCRIPTOR, region.start), -PAGE
    ):
        for each in descriptors_in(memory, page):
            if each.block and each.block.stop <= top:
                start, end = max(each.block.start, region.start), each.block.stop
                return range(start - start % PAGE, end + -end % PAGE)
    return None


def stacks(memory: ProcessMemory, below: Region, region: Region) -> Iterator[range]:
    """The stacks in a region, in whole pages, highest first. `below` is the region before it."""
    is_guarded = below.end == region.start and below.access == "---p"
    if not region.is_anonymous or not (is_guarded or "nh" in region.flags):
        return
    # Before Linux 6.7 a stack merges with the mapping above it.
    usual = (base + 2**n for n in range(16, 28) for base in (region.start, below.start))
    tops = [region.end, *(top for top in usual if region.start < top < region.end)]
    stack = next(filter(None, (_stack_below(memory, region, top) for top in tops)), None)
    while stack:
        yield stack
        stack = _stack_below(memory, region, stack.start)
