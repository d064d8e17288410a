"""Reads the records that musl's malloc keeps apart from its blocks: one for each group of slots."""

import re
import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from poireau.target.memory import ProcessMemory

UNIT, AREA_BYTES = 16, 4096  # a group's header is one unit
_RECORDS_IN_AREA, _FIRST_RECORD = 101, 24
_RECORD = struct.Struct("<16xQIIQ")
_MOST_AREAS = 2**18
# Of each size class, in units.
_STRIDES = (
    *(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 18, 20, 25, 31, 36, 42, 50, 63, 72, 84, 102, 127),
    *(146, 170, 204, 255, 292, 340, 409, 511, 584, 682, 818, 1023, 1169, 1364, 1637, 2047),
    *(2340, 2730, 3276, 4095, 4680, 5460, 6552, 8191),
)


class Group(NamedTuple):
    start: int
    stride: int
    slots: int
    free: int  # a bit for each slot
    mapped: int  # the size of its mapping; 0 if it lies in another group's slot

    @property
    def end(self) -> int:
        return self.start + UNIT + self.slots * self.stride

    def free_runs(self) -> Iterator[tuple[int, int]]:
        for run in re.finditer("1+", f"{self.free:b}"[::-1]):
            first = self.start + UNIT
            yield first + run.start() * self.stride, first + run.end() * self.stride


def first_areas(memory: ProcessMemory) -> list[int]:
    """A run of pages of records always begins above a guard page."""
    return [
        region.start
        for below, region in pairwise(memory.regions)
        if below.access == "---p" and below.end == region.start and region.is_anonymous
        if _next_area(memory, region.start) is not None
    ]


def _next_area(memory: ProcessMemory, area: int) -> int | None:
    secret, following, count = memory.words(area, 3)
    is_area = secret >> 32 and count == _RECORDS_IN_AREA and following % AREA_BYTES == 0
    return following if is_area else None


def areas(memory: ProcessMemory) -> Iterator[int]:
    """Oldest first."""
    seen: set[int] = set()
    for first in first_areas(memory):
        area = first
        while area not in seen and len(seen) < _MOST_AREAS:
            if (following := _next_area(memory, area)) is None:
                break
            seen.add(area)
            yield area
            area = following


def in_area(memory: ProcessMemory, area: int) -> Iterator[Group]:
    """Leaves out the few that the loader makes of the gaps in libraries' data."""
    content = memory.read(area + _FIRST_RECORD, _RECORDS_IN_AREA * _RECORD.size)
    for start, unused, freed, bits in _RECORD.iter_unpack(content):
        slots, is_own, size_class = (bits & 31) + 1, bits & 32, bits >> 6 & 63
        mapped = (bits >> 12) * AREA_BYTES
        if not is_own or start % (AREA_BYTES if mapped else UNIT) or (start + mapped) >> 56:
            continue
        if mapped and slots == 1:
            yield Group(start, mapped - UNIT, 1, (unused | freed) & 1, mapped)
        elif size_class < len(_STRIDES):
            free = (unused | freed) % 2**slots
            yield Group(start, UNIT * _STRIDES[size_class], slots, free, mapped)


def mapped_runs(groups: list[Group]) -> list[tuple[int, int]]:
    """Their mappings, with neighbours joined."""
    runs: list[tuple[int, int]] = []
    for start, end in sorted((g.start, g.start + g.mapped) for g in groups if g.mapped):
        if runs and start <= runs[-1][1]:
            runs[-1] = (runs[-1][0], max(end, runs[-1][1]))
        else:
            runs.append((start, end))
    return runs
