"""Tells apart what lies in anonymous mappings, by flags, by address and by a few words."""

import os
from collections.abc import Iterable, Sequence
from itertools import compress, pairwise

from poireau.analysis import rss_advice
from poireau.model.breakdown import Category
from poireau.target import procfs
from poireau.target.memory import PAGE, ProcessMemory, Region
from poireau.target.tally import Tally
from poireau.units import GIB, MIB

STACKS, LARGE_BLOCKS = ("stacks", ""), ("heap", "glibc's mapped blocks")
_CACHED_STACKS = 40 * MIB  # what glibc keeps of joined threads
_COMPRESSED_POINTERS = 32 * GIB
_GO_HEAP = range(0xC0 << 32, 0x100 << 32)
_PHP_CHUNK = 2 * MIB
_POOL_SIZES = (16384, 4096)  # since Python 3.10, and before
_WORDS, _LARGEST_BATCH = 6, 1024
_IS_MAPPED = 2


def has_descriptor(memory: ProcessMemory, page: int) -> bool:
    """On x86-64 a thread's descriptor tops its stack, and words 0 and 2 point to itself."""
    words = memory.words(page, PAGE // 8)
    return any(words[i] == words[i + 2] == page + 8 * i for i in range(0, PAGE // 8, 8))


def stack_top(memory: ProcessMemory, below: Region, region: Region) -> int | None:
    """Where the thread's stack ends, if the region begins with one."""
    is_guarded = below.end == region.start and below.access == "---p"
    if not region.is_anonymous or not (is_guarded or "nh" in region.flags):
        return None
    # Before Linux 6.7 a stack merges with the mapping above it.
    usual = (base + 2**n for n in range(16, 28) for base in (region.start, below.start))
    tops = [region.end, *(top for top in usual if region.start < top < region.end)]
    return next((top for top in tops if has_descriptor(memory, top - PAGE)), None)


def claim_stacks(tally: Tally) -> int:
    """Returns the least number of threads that have ended and were never joined."""
    memory, sizes = tally.memory, []
    for below, region in pairwise(memory.regions):
        if not tally.left(region):
            continue
        tally.check_time()
        if top := stack_top(memory, below, region):
            tally.claim(region.start, top, STACKS)
            sizes.append(top - region.start)
    cached = _CACHED_STACKS // min(sizes, default=1)
    return max(len(sizes) - len(procfs.threads(memory.pid)) + 1 - cached, 0)


def mapped_chunk_size(words: Sequence[int]) -> int:
    """From a page's first two words; 0 unless they are the header of a block that glibc mapped."""
    # From 2.43 the size leaves out the header, hence the rounding.
    size = words[1] - _IS_MAPPED
    return size + -size % PAGE if not words[0] and size % PAGE in (0, PAGE - 16) else 0


def _claim_by_header(
    tally: Tally, page: int, limit: int, words: Sequence[int], *, has_python: bool
) -> int:
    """Returns where the claim ends, at `limit` or before, or 0."""
    if 0 < (size := mapped_chunk_size(words)) <= limit - page:
        tally.claim(page, end := page + size, LARGE_BLOCKS)
        return end
    pool = (words[5] >> 32) + 16 * ((words[4] >> 32) + 1)
    if has_python and pool in _POOL_SIZES and words[4] >> 32 < 32 and not page % pool:
        tally.claim(page, page + pool, ("mappings", rss_advice.PYMALLOC))
        return page + pool
    return 0


def _scan(tally: Tally, region: Region, limit: int, rest: Category, *, has_python: bool) -> None:
    """Looks at the start of each resident page. Those that it cannot read get no name."""
    pages, index, count = tally.unclaimed(region), 0, 1
    while (index := pages.find(1, index)) >= 0:
        tally.check_time()
        first = region.start + index * PAGE
        end = min(first + count * PAGE, region.end)
        batch = list(compress(range(first, end, PAGE), pages[index : index + count]))
        words, done = tally.memory.gather(batch, _WORDS), 0
        for n, (size, pool) in enumerate(zip(words[1::_WORDS], words[5::_WORDS], strict=True)):
            if (size & 15 == _IS_MAPPED or (has_python and pool)) and batch[n] >= done:
                header = words[n * _WORDS : (n + 1) * _WORDS]
                done = _claim_by_header(tally, batch[n], limit, header, has_python=has_python)
        if words:
            tally.claim(first, end, rest)
        # In a run of large blocks, only the first page of each need be read.
        index, count = index + count, 1 if done > end + 8 * PAGE else min(8 * count, _LARGEST_BATCH)


def runs_python(modules: set[str]) -> bool:
    return any("python" in name or "uwsgi" in name for name in modules)


def runs_v8(modules: set[str]) -> bool:
    return any(name.startswith(("node", "libnode", "libv8", "deno")) for name in modules)


def neighbours(regions: Iterable[Region]) -> list[list[Region]]:
    """Runs that one block could span: madvise, mlock and mprotect split its mapping."""
    runs: list[list[Region]] = []
    for region in regions:
        if not runs or runs[-1][-1].end != region.start:
            runs.append([])
        runs[-1].append(region)
    return runs


def claim_by_headers(tally: Tally, modules: set[str], rest: Category) -> None:
    """`rest` gets the pages that are in no block that glibc mapped, and no pool of Python."""
    has_python = runs_python(modules)
    mapped = (r for r in tally.memory.regions if r.is_anonymous and r.path != "[heap]")
    runs = neighbours(region for region in mapped if "nr" not in region.flags)
    scanned = {region.start for run in runs for region in run if region.access[0] == "r"}
    for region in tally.open_regions():
        if region.is_anonymous and region.path != "[heap]" and region.start not in scanned:
            tally.claim_rest(region, rest)
    for run in sorted(runs, key=lambda run: sum(map(tally.left, run))):
        for region in filter(tally.left, run):
            _scan(tally, region, run[-1].end, rest, has_python=has_python)


def _claim_php(tally: Tally, region: Region) -> None:
    """A chunk points to its heap, which lies in the first chunk, and is on a ring of chunks."""
    for chunk in range(region.start + -region.start % _PHP_CHUNK, region.end, _PHP_CHUNK):
        tally.check_time()
        heap, after, before = tally.memory.words(chunk, 3)
        if 0 < heap % _PHP_CHUNK < PAGE and after and not (after | before) % _PHP_CHUNK:
            tally.claim(chunk, chunk + _PHP_CHUNK, ("mappings", rss_advice.PHP))


def _is_webassembly(memory: ProcessMemory, region: Region) -> bool:
    """V8 checks no bounds: it reserves all that a 32-bit address and offset can reach."""
    after = memory.overlapping(region.end, region.end + 1)
    is_fenced = bool(after) and after[0].access == "---p"
    return is_fenced and "dc" in region.flags and after[0].end - region.start >= 8 * GIB


def claim_runtimes(tally: Tally, modules: set[str]) -> None:
    has_v8 = runs_v8(modules)
    has_java, has_php = "libjvm.so" in modules, any("php" in name for name in modules)
    has_go = any(region.start == _GO_HEAP.start for region in tally.memory.regions)
    for region in tally.open_regions():
        if not region.is_anonymous or region.path == "[heap]":
            continue
        if "x" in region.access:
            tally.claim_rest(region, ("mappings", rss_advice.JIT))
        elif has_v8 and _is_webassembly(tally.memory, region):
            tally.claim_rest(region, ("mappings", rss_advice.WASM))
        elif has_v8 and "dc" in region.flags:
            tally.claim_rest(region, ("mappings", rss_advice.V8))
        elif has_java and GIB // 16 < region.end <= _COMPRESSED_POINTERS:
            tally.claim_rest(region, ("mappings", rss_advice.JAVA))
        elif has_go and region.start in _GO_HEAP:
            tally.claim_rest(region, ("mappings", rss_advice.GO))
        elif has_php:
            _claim_php(tally, region)


def module_names(regions: Sequence[Region]) -> set[str]:
    paths = (region.path for region in regions if region.inode and "x" in region.access)
    return {os.path.basename(path.removesuffix(procfs.DELETED)) for path in paths}
