"""musl's malloc, since version 1.2.1."""

import contextlib
import time
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

from poireau.allocators.base import Allocator, Extent, Layout
from poireau.allocators.musl import groups, threads
from poireau.model.breakdown import Details, Parts
from poireau.target.memory import PAGE, ProcessMemory, Region
from poireau.target.tally import OutOfTimeError, Tally

if TYPE_CHECKING:
    from poireau.allocators.blocks import Array, Bounds

_HEAP = ("heap", "musl's groups")
_EARLIEST_GROUPS = 200  # among which the loader's first block is sought


class Musl(Allocator):
    """An instance serves one process, since its bounds need what its layout has read."""

    name = "musl"

    def __init__(self) -> None:
        self._groups: list[groups.Group] = []
        self._starts: Array | None = None

    @staticmethod
    def is_in_use(memory: ProcessMemory) -> bool:
        return bool(groups.first_areas(memory))

    def claim(self, tally: Tally, details: Details, seconds: float) -> int | None:
        found: list[groups.Group] = []
        areas, free, deadline = [], 0, time.thread_time() + seconds / 2
        details.allocator, details.is_out_of_time = self.name, True
        with contextlib.suppress(OutOfTimeError):
            for area in groups.areas(tally.memory):
                if time.thread_time() > deadline:
                    raise OutOfTimeError
                areas.append(area)
                for group in groups.in_area(tally.memory, area):
                    if group.mapped:
                        found.append(group)
                        free += sum(tally.count(*run) for run in group.free_runs())
                    else:
                        free += group.free.bit_count() * group.stride
            details.is_out_of_time = False
        for start, end in (*groups.mapped_runs(found), *((a, a + PAGE) for a in areas)):
            tally.claim(start - start % PAGE, end + -end % PAGE, _HEAP)
        tally.move(free, _HEAP, ("allocator_free", ""))
        details.is_split = not details.is_out_of_time
        return 0 if details.is_split else None

    def layout(self, memory: ProcessMemory) -> Layout | None:
        areas = list(groups.areas(memory))
        self._groups = [group for area in areas for group in groups.in_area(memory, area)]
        return Layout(
            [(area, area + groups.AREA_BYTES) for area in sorted(areas)],
            [Extent(start, start, end, 0) for start, end in groups.mapped_runs(self._groups)],
            main_locals=list(threads.main_locals(memory, islice(self._groups, _EARLIEST_GROUPS))),
        )

    def bounds(self, start: int, end: int) -> "Bounds":
        from poireau.allocators.musl import slots

        if self._starts is None:
            self._starts = slots.slot_starts(self._groups)
        return slots.Slots(self._starts[self._starts.searchsorted(start, "right") :])

    def thread_stacks(
        self, memory: ProcessMemory, below: Region, region: Region
    ) -> Iterable[range]:
        return threads.stacks(memory, below, region)

    def about_free_space(self, parts: Parts, details: Details) -> str:
        return ", which gives a group of blocks back only when all of them are free."
