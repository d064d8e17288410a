"""Tells apart what lies in anonymous mappings, by flags, by address and by a few words."""

from collections.abc import Iterable, Sequence
from itertools import compress, pairwise

from poireau import allocators
from poireau.allocators.base import Allocator
from poireau.model.breakdown import JIT_CODE, Category
from poireau.runtimes.base import Runtime
from poireau.target import procfs
from poireau.target.memory import PAGE, Region
from poireau.target.tally import Tally
from poireau.units import MIB

STACKS = ("stacks", "")
_CACHED_STACKS = 40 * MIB  # what glibc keeps of joined threads
_WORDS, _LARGEST_BATCH = 6, 1024


def claim_stacks(tally: Tally, libc: Allocator) -> int:
    """Returns the least number of threads that have ended and were never joined."""
    memory, sizes = tally.memory, []
    for below, region in pairwise(memory.regions):
        if not tally.left(region):
            continue
        tally.check_time()
        for stack in libc.thread_stacks(memory, below, region):
            tally.check_time()
            tally.claim(stack.start, stack.stop, STACKS)
            sizes.append(len(stack))
    cached = _CACHED_STACKS // min(sizes, default=1)
    return max(len(sizes) - len(procfs.threads(memory.pid)) + 1 - cached, 0)


def _claim_by_header(
    tally: Tally, page: int, limit: int, words: Sequence[int], pooling: Sequence[Runtime]
) -> int:
    """Returns where the claim ends, at `limit` or before, or 0."""
    block = allocators.DEFAULT.mapped_block(words)
    if not block or block[0] > limit - page:
        block = next(filter(None, (runtime.pool_at(page, words) for runtime in pooling)), None)
    if not block:
        return 0
    end = page + max(block[0], PAGE)  # a large page holds several pools
    tally.claim(page, end, block[1])
    return end


def _scan(
    tally: Tally, region: Region, limit: int, rest: Category, pooling: Sequence[Runtime]
) -> None:
    """Looks at the start of each resident page. Those that it cannot read get no name."""
    pages, index, count = tally.unclaimed(region), 0, 1
    while (index := pages.find(1, index)) >= 0:
        tally.check_time()
        first = region.start + index * PAGE
        end = min(first + count * PAGE, region.end)
        batch = list(compress(range(first, end, PAGE), pages[index : index + count]))
        words, done = tally.memory.gather(batch, _WORDS), 0
        for n, (size, pool) in enumerate(zip(words[1::_WORDS], words[5::_WORDS], strict=True)):
            if (size or (pooling and pool)) and batch[n] >= done:
                header = words[n * _WORDS : (n + 1) * _WORDS]
                done = _claim_by_header(tally, batch[n], limit, header, pooling)
        if words:
            tally.claim(first, end, rest)
        # In a run of large blocks, only the first page of each need be read.
        index, count = index + count, 1 if done > end + 8 * PAGE else min(8 * count, _LARGEST_BATCH)


def neighbours(regions: Iterable[Region]) -> list[list[Region]]:
    """Runs that one block could span: madvise, mlock and mprotect split its mapping."""
    runs: list[list[Region]] = []
    for region in regions:
        if not runs or runs[-1][-1].end != region.start:
            runs.append([])
        runs[-1].append(region)
    return runs


def claim_by_headers(tally: Tally, present: Sequence[Runtime], rest: Category) -> None:
    """`rest` gets the pages that are in no block that malloc mapped, and no pool of a runtime."""
    pooling = [runtime for runtime in present if runtime.pools]
    mapped = (r for r in tally.memory.regions if r.is_anonymous and r.path != "[heap]")
    runs = neighbours(region for region in mapped if "nr" not in region.flags)
    scanned = {region.start for run in runs for region in run if region.access[0] == "r"}
    for region in tally.open_regions():
        if region.is_anonymous and region.path != "[heap]" and region.start not in scanned:
            tally.claim_rest(region, rest)
    for run in sorted(runs, key=lambda run: sum(map(tally.left, run))):
        for region in filter(tally.left, run):
            _scan(tally, region, run[-1].end, rest, pooling)


def claim_runtimes(tally: Tally, present: Sequence[Runtime]) -> None:
    for runtime in present:
        runtime.claim_whole(tally)
    for region in tally.open_regions():
        if region.is_anonymous and region.path != "[heap]":
            if "x" in region.access:
                tally.claim_rest(region, ("mappings", JIT_CODE))
            for runtime in present:
                if tally.left(region):
                    runtime.claim(tally, region)


def code(regions: Iterable[Region]) -> list[procfs.Mapping]:
    return [region.mapping for region in regions if "x" in region.access]
