"""Divides a process's memory into heaps, whose blocks hold only once reached, and roots.

Whatever is not recognised is a root, so ignorance never makes a sample look lost.
"""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import count, groupby, pairwise
from typing import NamedTuple

from poireau import allocators, runtimes
from poireau.allocators.base import Allocator
from poireau.runtimes.base import Runtime
from poireau.sources.memory import anonymous, census
from poireau.sources.pointers import origins
from poireau.sources.pointers.origins import GLOBAL, MAPPING, THREAD, Origin
from poireau.target import procfs
from poireau.target.memory import PAGE, ProcessMemory, Region
from poireau.target.pause import Thread
from poireau.units import GIB, KIB

_RED_ZONE = 128
_LOADER_DATA = 128 * KIB
_DEVICE_FLAGS = {"io", "pf", "mm"}


class Kind(Enum):
    IGNORED = auto()  # our tables, the allocator's lists, and devices
    ROOT = auto()
    CHUNKS = auto()  # blocks of malloc's, end to end
    BLOCK = auto()  # one block that malloc mapped
    SLOTS = auto()  # only the samples have known bounds; the rest is a root, if there is an origin


class Area(NamedTuple):
    start: int
    end: int
    kind: Kind
    origin: Origin | None = None
    is_shared: bool = False
    slack: int = 0  # at its end, into which a heap may grow before it is read
    has_caches: bool = False  # as in the allocator's Layout
    allocator: Allocator | None = None  # for CHUNKS

    @property
    def has_blocks(self) -> bool:
        return self.kind in (Kind.CHUNKS, Kind.BLOCK, Kind.SLOTS)


class _Claims:
    """Each address goes to the first area that claims it."""

    def __init__(self, memory: ProcessMemory) -> None:
        self.memory = memory
        self.libc = allocators.of_libc(memory)
        self.areas: list[Area] = []

    def gaps(self, start: int, end: int) -> list[tuple[int, int]]:
        found, index = [], bisect_right(self.areas, start, key=lambda area: area.end)
        while index < len(self.areas) and (area := self.areas[index]).start < end:
            found.append((start, area.start))
            start, index = area.end, index + 1
        return [(low, high) for low, high in (*found, (start, end)) if low < high]

    def add(self, area: Area) -> None:
        for start, end in self.gaps(area.start, area.end):
            index = bisect_left(self.areas, start, key=lambda area: area.start)
            self.areas.insert(index, area._replace(start=start, end=end))


def _claim_malloc(claims: _Claims) -> bool:
    """Whether its blocks can be bounded."""
    layout = claims.libc.layout(claims.memory)
    for start, end in layout.lists if layout else ():
        claims.add(Area(start, end, Kind.IGNORED))
    _claim_globals(claims)  # a program's .bss may be part of [heap]
    for start, end in layout.main_locals if layout else ():
        claims.add(Area(start, end, Kind.ROOT, Origin(THREAD, "the main thread's thread-locals")))
    for start, first_block, end, slack in layout.extents if layout else ():
        has_caches = bool(layout and layout.has_caches)
        heap = Area(first_block, end + slack, Kind.CHUNKS, slack=slack, has_caches=has_caches)
        claims.add(heap._replace(allocator=claims.libc))
        claims.add(Area(start, end, Kind.IGNORED))
    return layout is not None


def _claim_globals(claims: _Claims) -> None:
    memory = claims.memory
    for _, run in groupby((r for r in memory.regions if r.inode), key=lambda r: (r.inode, r.path)):
        first, *others = run
        if any("x" in region.access for region in (first, *others)):
            end = first.start + census.image_size(memory.pid, first)
            kind = Kind.IGNORED if census.is_library(first) else Kind.ROOT
            for region in memory.overlapping(first.start, end):
                if region.anonymous and region.access[3] == "p":
                    last = min(region.end, end + -end % PAGE)
                    claims.add(Area(region.start, last, kind, Origin(GLOBAL, "", first.mapping)))


def _claim_stacks(claims: _Claims, threads: Sequence[Thread]) -> None:
    memory = claims.memory
    stacks = {(r.start, r.end): True for r in memory.regions if r.path == "[stack]"}
    for below, region in pairwise(memory.regions):
        is_open = region.resident and claims.gaps(region.start, region.start + 1)
        for stack in claims.libc.thread_stacks(memory, below, region) if is_open else ():
            stacks[stack.start, stack.stop] = False
    waiting = sorted((thread.stack_pointer or 0, thread.name) for thread in threads)
    owners = {s: waiting[bisect_left(waiting, s[:1]) : bisect_left(waiting, s[1:])] for s in stacks}
    is_everyone_placed = sum(map(len, owners.values())) == len(threads)
    for (start, end), is_main in stacks.items():
        name = "the main thread's stack" if is_main else "a thread's stack or thread-locals"
        if inside := owners[start, end]:
            pointer, thread = inside[0]
            name = name if is_main else f"the stack or thread-locals of thread {thread}"
            claims.add(Area(start, (pointer - _RED_ZONE) & -8, Kind.ROOT, origins.DEAD_STACK))
        has_ended = is_everyone_placed and not inside
        origin = origins.DEAD_STACK if has_ended else Origin(THREAD, name)
        claims.add(Area(start, end, Kind.ROOT, origin))


def _joined(regions: Iterable[Region]) -> list[tuple[int, int]]:
    return [(run[0].start, run[-1].end) for run in anonymous.neighbours(regions)]


def _claim_library(claims: _Claims) -> None:
    regions = claims.memory.regions
    places = census.library_regions(regions, is_profiled=True)
    # A stack or a block may happen to start where a ledger would.
    ours = [r for r in regions if r.start in places and (r.inode or "nr" in r.flags)]
    for start, end in _joined(r for r in ours if places[r.start] == census.TRACKED_HEAP):
        claims.add(Area(start, end, Kind.SLOTS))
    for region in ours:
        claims.add(Area(region.start, region.end, Kind.IGNORED))


def _anonymous_gaps(claims: _Claims) -> list[tuple[int, int]]:
    regions = (r for r in claims.memory.regions if r.is_anonymous and not r.path.startswith("[v"))
    runs = _joined(region for region in regions if region.resident or region.access != "---p")
    return [gap for run in runs for gap in claims.gaps(*run)]


def _present_pages(memory: ProcessMemory, start: int, end: int) -> Iterator[int]:
    for region in memory.overlapping(start, end):
        if not region.resident or "nr" in region.flags:  # malloc maps no block so
            continue
        for low in range(max(start + -start % PAGE, region.start), min(end, region.end), GIB):
            pages, index = memory.resident_pages(region, low, min(low + GIB, end, region.end)), -1
            while (index := pages.find(1, index + 1)) >= 0:
                yield low + index * PAGE


def _claim_mapped_chunks(claims: _Claims) -> None:
    for start, end in _anonymous_gaps(claims):
        done = start
        for page in _present_pages(claims.memory, start, end):
            header = claims.memory.gather([page], 2) if page >= done else ()
            block = claims.libc.mapped_block(header) if header else None
            if block and block[0] <= end - page:
                claims.add(Area(page, done := page + block[0], Kind.BLOCK))


def runtimes_in(memory: ProcessMemory) -> list[Runtime]:
    return runtimes.detect.in_process(memory.pid, anonymous.code(memory.regions))


def _other_allocator(memory: ProcessMemory, *, knows_malloc: bool) -> str | None:
    for allocator in allocators.detect.in_process(memory.pid, anonymous.code(memory.regions)):
        return f"{allocator.name}'s"
    unknown = None if knows_malloc else "an unknown allocator's"
    return next((runtime.pools for runtime in runtimes_in(memory) if runtime.pools), unknown)


def _claim_main_locals(claims: _Claims) -> None:
    """The loader maps them early, so they lie just below a library, under a descriptor."""
    memory = claims.memory
    for region, above in pairwise(memory.regions):
        if not (region.is_anonymous and region.resident and above.inode):
            continue
        for start, end in claims.gaps(max(region.start, region.end - _LOADER_DATA), region.end):
            pages = list(_present_pages(memory, start, end))
            found = (p for p in pages if claims.libc.has_thread_descriptor(memory, p))
            if page := next(found, None):
                low = next(p for p in range(page, 0, -PAGE) if p - PAGE not in pages)
                high = next(p for p in count(page, PAGE) if p not in pages)
                name = "the main thread's thread-locals, or the loader's data"
                # They lie below the descriptor on x86-64, and above it on arm64.
                last = high if os.uname().machine == "aarch64" else page + PAGE
                claims.add(Area(low, min(last, end), Kind.ROOT, Origin(THREAD, name)))


def _claim_anonymous(claims: _Claims, samples: Sequence[int], allocator: str | None) -> None:
    plain = origins.unbounded(allocator) if allocator else Origin(MAPPING, "an anonymous mapping")
    for start, end in _anonymous_gaps(claims):
        if bisect_left(samples, start) < bisect_left(samples, end):
            origin = origins.unbounded(allocator or "an unknown allocator's")
            claims.add(Area(start, end, Kind.SLOTS, origin))
        for region in claims.memory.overlapping(start, end):
            if region.resident:
                claims.add(Area(max(region.start, start), min(region.end, end), Kind.ROOT, plain))


def _claim_file(claims: _Claims, region: Region) -> None:
    is_shared = region.access[3] == "s"
    was_written = region.access[1] == "w" if is_shared else region.anonymous
    if "ht" in region.flags or (was_written and not _DEVICE_FLAGS & set(region.flags)):
        file = os.path.basename(region.path.removesuffix(procfs.DELETED))
        name = "shared memory" if file in ("", "zero") else f"a mapping of {file}"
        may_be_heap = "ht" in region.flags and not is_shared  # malloc can be told to use those
        origin = origins.unbounded("huge pages'") if may_be_heap else Origin(MAPPING, name)
        claims.add(Area(region.start, region.end, Kind.ROOT, origin, is_shared))


def find(memory: ProcessMemory, threads: Sequence[Thread], samples: Sequence[int]) -> list[Area]:
    """Those that are worth reading, in order. So are `samples`, which are addresses."""
    claims = _Claims(memory)
    _claim_library(claims)
    knows_malloc = _claim_malloc(claims)
    _claim_stacks(claims, threads)
    _claim_mapped_chunks(claims)
    _claim_main_locals(claims)
    _claim_anonymous(claims, samples, _other_allocator(memory, knows_malloc=knows_malloc))
    for region in memory.regions:
        if not region.is_anonymous:
            _claim_file(claims, region)
    return [area for area in claims.areas if area.kind != Kind.IGNORED]


def hiding_place(memory: ProcessMemory) -> Origin | None:
    """What may hold pointers that no scan can see, if anything does."""
    for runtime in runtimes_in(memory):
        if runtime.hides_pointers:
            return origins.hidden_by(runtime.hides_pointers)
    if any("[io_uring]" in r.path or r.path.startswith("/[aio]") for r in memory.regions):
        return origins.hidden_by("the kernel's queue of asynchronous I/O")
    return origins.SWAPPED if procfs.status(memory.pid).get("VmSwap", ["0"])[0] != "0" else None
