"""Gives each resident page of a process to the first name that claims it."""

import time
from collections import defaultdict
from collections.abc import Iterator

from poireau.model.breakdown import Category
from poireau.target.memory import PAGE, ProcessMemory, Region
from poireau.units import GIB

_STRIDE = GIB
_LARGEST_REGION = 1024 * GIB


class OutOfTimeError(Exception):
    pass


class Tally:
    def __init__(self, memory: ProcessMemory, seconds: float) -> None:
        """`seconds` are of CPU, so that a busy machine gives the same answer."""
        self.memory = memory
        self.resident: defaultdict[Category, float] = defaultdict(float)
        self.proportional: defaultdict[Category, float] = defaultdict(float)
        self._left = {region.start: region.resident for region in memory.regions}
        self._unclaimed: dict[int, bytearray] = {}
        self.allow(seconds)

    def allow(self, seconds: float) -> None:
        self._deadline = time.thread_time() + seconds

    def check_time(self) -> None:
        if time.thread_time() > self._deadline:
            raise OutOfTimeError

    def left(self, region: Region) -> int:
        return self._left[region.start]

    def open_regions(self) -> Iterator[Region]:
        return (region for region in self.memory.regions if self._left[region.start])

    def unclaimed(self, region: Region) -> bytearray:
        """A byte for each page: 1 if it is resident, and has no name yet."""
        if region.start not in self._unclaimed:
            if region.end - region.start > _LARGEST_REGION:
                raise OutOfTimeError
            pages = bytearray()
            for start in range(region.start, region.end, _STRIDE):
                self.check_time()
                pages += self.memory.resident_pages(region, start, min(start + _STRIDE, region.end))
            self._unclaimed[region.start] = pages
        return self._unclaimed[region.start]

    def add(self, region: Region, size: int, category: Category) -> None:
        """Never more than the kernel counted, so the parts add up while the process changes."""
        if size := min(size, self._left[region.start]):
            self._left[region.start] -= size
            self.resident[category] += size
            self.proportional[category] += size * region.proportional / region.resident

    def claim_rest(self, region: Region, category: Category) -> None:
        self.add(region, region.resident, category)

    def claim(self, start: int, end: int, category: Category) -> None:
        """`start` and `end` are multiples of PAGE."""
        for region in filter(self.left, self.memory.overlapping(start, end)):
            if start <= region.start and region.end <= end:
                self.claim_rest(region, category)
                continue
            pages = self.unclaimed(region)
            first = max(start - region.start, 0) // PAGE
            last = (min(end, region.end) - region.start) // PAGE
            self.add(region, pages.count(1, first, last) * PAGE, category)
            pages[first:last] = bytes(last - first)

    def count(self, start: int, end: int) -> int:
        """The resident bytes between any two addresses. For before their pages are claimed."""
        found = 0
        for region in self.memory.overlapping(start, end):
            low, high = max(start - region.start, 0), min(end, region.end) - region.start
            if region.resident == 0 or high - low == region.end - region.start:
                found += region.resident
                continue
            pages, first, last = self.unclaimed(region), low // PAGE, (high - 1) // PAGE
            found += pages.count(1, first, last + 1) * PAGE
            found -= pages[first] * (low % PAGE) + pages[last] * (-high % PAGE)
        return found

    def move(self, size: float, source: Category, target: Category) -> None:
        share = min(size / (self.resident[source] or 1), 1)
        for sizes in (self.resident, self.proportional):
            moved = round(sizes[source] * share)
            sizes[source] -= moved
            sizes[target] += moved
