"""One look at a process: each resident page gets a name, or is called unknown."""

import contextlib
import os
import time
from collections.abc import Sequence
from itertools import pairwise

from poireau import allocators, runtimes
from poireau.model.breakdown import Breakdown, Category, Details
from poireau.model.samples import Sample
from poireau.runtimes.base import Runtime
from poireau.sources.ledger.decoder import ADDRESS_MARK
from poireau.sources.memory import anonymous
from poireau.target import library
from poireau.target.elf import Elf
from poireau.target.memory import PAGE, ProcessMemory, Region
from poireau.target.tally import OutOfTimeError, Tally
from poireau.units import GIB

_PROFILER, _STATIC_DATA, _UNKNOWN = ("profiler", ""), ("files", "static data"), ("unknown", "")
TRACKED_HEAP = ("heap", "sampled blocks")
_WINDOW = 2**42 + 8 * GIB  # the tracked heap lies within this much below the ledger
_SHARED = ("/dev/zero", "/dev/shm/", "/SYSV", "/memfd:", "[anon_shmem", "/anon_hugepage")


def is_library(region: Region) -> bool:
    return "libpoireau" in os.path.basename(region.path)


def library_regions(regions: Sequence[Region], *, is_profiled: bool) -> dict[int, Category]:
    """The library's tables and its tracked heap, by their starts."""
    ledgers = [r.start for r in regions if is_profiled and r.start % GIB == ADDRESS_MARK]
    found = {}
    for region in regions:
        is_ours = is_profiled and region.is_anonymous and "dc" not in region.flags
        is_ours = is_ours and ("nr" in region.flags or "wf" in region.flags)
        if region.start in ledgers or is_library(region):
            found[region.start] = _PROFILER
        elif is_ours and any(0 < ledger - region.start < _WINDOW for ledger in ledgers):
            found[region.start] = TRACKED_HEAP
        elif is_ours and "rr" in region.flags:
            found[region.start] = _PROFILER
    return found


def _claim_by_kind(tally: Tally, present: Sequence[Runtime]) -> None:
    """What smaps alone can tell."""
    regions = tally.memory.regions
    ours = library_regions(regions, is_profiled=any(map(is_library, regions)))
    for region in tally.open_regions():
        if region.start in ours:
            tally.claim_rest(region, ours[region.start])
        elif region.path == "[stack]":
            tally.claim_rest(region, anonymous.STACKS)
        elif category := next(filter(None, (r.category_of_file(region) for r in present)), None):
            tally.claim_rest(region, category)
        elif region.access[3] == "s" and (region.path.startswith(_SHARED) or not region.inode):
            tally.claim_rest(region, ("shared", ""))
        elif region.path.startswith("/dev/zero"):
            tally.claim_rest(region, ("mappings", ""))
        elif not region.is_anonymous or region.path.startswith("[v"):
            tally.add(region, region.anonymous, _STATIC_DATA)
            tally.claim_rest(region, ("files", ""))


def image_size(pid: int, region: Region) -> int:
    descriptor = library.open_mapped(pid, region.mapping)
    if descriptor is None:
        return 0
    try:
        loaded = Elf(descriptor).loaded_range
        return loaded.stop - loaded.start // PAGE * PAGE
    finally:
        os.close(descriptor)


def _claim_zeroed_data(tally: Tally) -> None:
    """A module's .bss is anonymous, and merges with whatever follows it."""
    bases: dict[int, int] = {}
    for data, after in pairwise(tally.memory.regions):
        base = bases.setdefault(data.inode, data.start)
        follows = data.inode and data.access == "rw-p" and data.end == after.start
        if follows and after.is_anonymous and tally.left(after):
            tally.check_time()
            end = base + image_size(tally.memory.pid, data)
            category = _PROFILER if is_library(data) else _STATIC_DATA
            if end > after.start:
                tally.claim(after.start, end + -end % PAGE, category)


def _weigh(tally: Tally, samples: Sequence[Sample]) -> dict[int, int]:
    """In an order that is fair to old and young, in case time runs out."""
    held = {}
    with contextlib.suppress(OutOfTimeError):
        for sample in sorted(samples, key=lambda sample: sample.id * 0x9E3779B1 % 2**32):
            tally.check_time()
            held[sample.id] = tally.count(sample.address, sample.address + sample.size)
    return held


def take(pid: int, seconds: float, samples: Sequence[Sample] = ()) -> Breakdown:
    """Spends about `seconds` of CPU at most, besides reading smaps. Raises OSError."""
    with contextlib.closing(ProcessMemory(pid)) as memory:
        end = time.thread_time() + seconds
        tally, details, returnable = Tally(memory, seconds / 3), Details(), None
        held = _weigh(tally, samples)
        code = anonymous.code(memory.regions)
        present = runtimes.detect.in_process(pid, code)
        _claim_by_kind(tally, present)
        try:
            tally.allow(end - time.thread_time())
            _claim_zeroed_data(tally)
            libc = allocators.of_libc(memory)
            details.unjoined_threads = anonymous.claim_stacks(tally, libc)
            returnable = libc.claim(tally, details, (end - time.thread_time()) * 0.7)
            tally.allow(end - time.thread_time())
            anonymous.claim_runtimes(tally, present)
            for allocator in allocators.detect.in_process(pid, code)[:1]:
                allocator.claim(tally, details, end - time.thread_time())
            # Unless the allocator's memory has been found, the rest may be its.
            rest = ("mappings", "") if details.allocator else _UNKNOWN
            anonymous.claim_by_headers(tally, present, rest)
        except OutOfTimeError:
            details.is_out_of_time = True
        for region in tally.open_regions():
            tally.claim_rest(region, _UNKNOWN)
    return Breakdown(tally.resident, tally.proportional, returnable, details, held)
