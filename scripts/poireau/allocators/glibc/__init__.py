"""glibc's malloc."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar

from poireau.allocators.base import Allocator, Extent, Layout
from poireau.allocators.glibc import arenas, threads
from poireau.model.breakdown import Category, Details, Parts
from poireau.target import library
from poireau.target.elf import Elf
from poireau.target.memory import PAGE, ProcessMemory, Region
from poireau.target.tally import Tally
from poireau.units import MIB, size_text

if TYPE_CHECKING:
    from poireau.allocators.blocks import Bounds

_LIBC = re.compile(r"/libc(\.so\.6|-2\.\d+\.so)")
_IS_MAPPED, _SLACK = 2, 4 * MIB


def _data(memory: ProcessMemory) -> tuple[list[Region], list[Region]]:
    """The writable data of libc, and that of every file."""
    data = [region for region in memory.regions if region.inode and region.access == "rw-p"]
    return [region for region in data if _LIBC.search(region.path)], data


def _program_break(memory: ProcessMemory) -> list[arenas.Span]:
    """Where libc keeps it. It points just past the heap, and so into a block once that grows."""
    first = next((region for region in memory.regions if _LIBC.search(region.path)), None)
    if not first or (descriptor := library.open_mapped(memory.pid, first.mapping)) is None:
        return []
    with open(descriptor, "rb"):
        symbols = Elf(descriptor).symbols(exported=True, variables=True)
    found = (each for each in symbols.functions if symbols.name(each) == "__curbrk")
    return [(first.start + each.address, first.start + each.address + 8) for each in found]


def _extent(memory: ProcessMemory, arena: arenas.Arena, start: int, end: int) -> Extent:
    used = (r.start for r in memory.overlapping(end, end + _SLACK) if r.access != "---p")
    limit = end + _SLACK if arena.is_main else start + arena.heap_size
    return Extent(
        start, arena.first_chunk(start), end, max(min(end + _SLACK, limit, *used) - end, 0)
    )


class Glibc(Allocator):
    name = "glibc"
    # A fixed threshold stops both of its thresholds from rising.
    remedies: ClassVar = {
        "glibc-2-arenas": {"MALLOC_ARENA_MAX": "2"},
        "glibc-trimming": {"MALLOC_TRIM_THRESHOLD_": "131072", "MALLOC_MMAP_THRESHOLD_": "131072"},
    }

    def claim(self, tally: Tally, details: Details, seconds: float) -> int | None:
        of_libc, data = _data(tally.memory)
        found = arenas.find_arenas(tally, of_libc or data[:1])
        if not found and not arenas.is_unused(tally.memory, of_libc):
            return None
        free = arenas.free_space(tally, found, seconds)
        for start, end in (heap for arena in found for heap in arena.heaps):
            tally.claim(start, end, arenas.HEAP)
        tally.move(free.total, arenas.HEAP, ("allocator_free", ""))
        details.allocator, details.arenas = self.name, len(found)
        details.is_split, details.is_out_of_time = free.is_whole, free.is_out_of_time
        details.free_in_thread_arenas = free.in_thread_arenas
        return free.returnable if free.is_whole else None

    def mapped_block(self, words: Sequence[int]) -> tuple[int, Category] | None:
        # From 2.43 the size leaves out the header, hence the rounding.
        size = words[1] - _IS_MAPPED
        if words[0] or size <= 0 or size % PAGE not in (0, PAGE - 16):
            return None
        return size + -size % PAGE, ("heap", "glibc's mapped blocks")

    def layout(self, memory: ProcessMemory) -> Layout | None:
        data, _ = _data(memory)
        found = arenas.find_arenas(Tally(memory, math.inf), data)
        if not found and not arenas.is_unused(memory, data):
            return None
        extents = [_extent(memory, arena, *heap) for arena in found for heap in arena.heaps]
        lists = [*(arena.lists for arena in found), *_program_break(memory)]
        return Layout(lists, extents, any(a.has_caches for a in found))

    def thread_stacks(
        self, memory: ProcessMemory, below: Region, region: Region
    ) -> Iterable[range]:
        return threads.stacks(memory, below, region)

    def has_thread_descriptor(self, memory: ProcessMemory, page: int) -> bool:
        return bool(threads.descriptors_in(memory, page))

    def bounds(self, start: int, end: int) -> "Bounds":
        from poireau.allocators.glibc.chunks import Chunks

        return Chunks(start, end)

    def about_free_space(self, parts: Parts, details: Details) -> str:
        text = f", and `malloc_trim(0)` would return {size_text(parts.returnable or 0)}."
        if details.arenas > 2 and 2 * details.free_in_thread_arenas > parts.allocator_free:
            text += (
                f" With {details.arenas} arenas, MALLOC_ARENA_MAX=2 could save at most "
                f"{size_text(details.free_in_thread_arenas)}, and may save nothing."
            )
        return text
