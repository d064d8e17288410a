"""The library that glibc's hosts use, and the analyzer, on musl's."""

import re
import subprocess
from collections import Counter

import pytest

from tests.library.sources import SOURCES
from tests.live.test_why import HELD, LOST, fates
from tests.support import (
    LIBRARY,
    ROOT,
    build,
    names,
    need,
    poireau,
    preloaded,
    profile,
    run,
    sites_of,
)

MIB = 2**20
SITES = ["by_malloc", "by_calloc", "by_realloc", "by_aligned", "by_asprintf", "by_failed_realloc"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def for_musl(source, *flags):
    """With the index of unwind tables that Alpine's compiler adds."""
    return build(source, "-Wl,--eh-frame-hdr", *flags, compiler="musl-gcc")


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["-static"], 1)])
def test_the_image_recipe_passes_only_where_the_library_loads(flags, status):
    recipe = (ROOT / "docs/fleet.md").read_text().replace("\\\n", "")
    (check,) = re.findall(r"^RUN (LD_PRELOAD=.*)", recipe, re.MULTILINE)
    check = check.replace("/usr/local/lib/libpoireau.so", str(LIBRARY))
    run(["sh", "-c", check])
    shell = for_musl("systems/loaded.c", *flags)
    run(["sh", "-c", check.replace("/bin/sh", str(shell))], status=status)


# At -O0 a caller of libc needs its frame pointer back. musl-gcc alone gives a program no index.
@pytest.mark.parametrize("flags", [["-O0", "-Wl,--eh-frame-hdr"], []])
def test_each_block_counts_once_and_has_its_whole_stack(flags, seeded):
    host = build("programs/pools.c", "-DWRAPPED", *flags, compiler="musl-gcc")
    report = profile("run", "--period", "16K", "--", host)
    for function in SITES:
        (site,) = sites_of(report, function)
        assert site["bytes"] == pytest.approx(1000 * 4096, rel=0.25), function
        own = [frame for frame in site["frames"] if frame["module"] == str(host)]
        assert names(own) == [function, "main"]
    assert not sites_of(report, "churn")


@pytest.mark.parametrize(("end", "left"), [("return", 0), ("_exit", 0), ("crash", 1), ("child", 1)])
def test_only_a_death_leaves_a_ledger(end, left, scratch):
    host = for_musl("programs/pools.c", "-DWRAPPED")
    run([host, end], status=None, env=preloaded(LEDGER_DIR=scratch))
    assert len(list(scratch.glob("*.ledger"))) == left


@pytest.mark.parametrize("period", [1, "1T"])
def test_a_large_calloc_is_zero_and_touches_no_pages(period):
    faults, nonzero = run([for_musl("systems/zeroes.c")], env=preloaded(period)).stdout.split()
    assert int(faults) < 100
    assert nonzero == "0"


def test_epilogues_agree_with_the_tables_of_a_libc_that_has_them():
    need("objdump")
    if run(["uname", "-m"]).stdout != "x86_64\n":
        pytest.skip("only x86-64's instructions are read")
    parts = ["base/libc.c", "base/symbols.c", "base/system.c", "stacks/cfi.c", "stacks/objects.c"]
    parts = [*(SOURCES / part for part in [*parts, "stacks/epilogue.c"]), *SOURCES.glob("libc/*.c")]
    host = build("library/compare_epilogues.c", *parts)
    libc = re.search(r"/\S+/libc\.so\.6", run(["ldd", host]).stdout)[0]
    listing = run(["objdump", "-d", "--no-show-raw-insn", libc]).stdout
    after_calls = re.findall(r"\tcall .*\n +([0-9a-f]+):", listing)
    found = Counter(run([host], input="\n".join(after_calls)).stdout.split()[1::2])
    # Many of the calls never return.
    assert (found["wrong"], found["right"] > 0.75 * found.total() > 5000) == (0, True), found


def test_memory_tells_live_blocks_from_free_space_and_stacks(spawn):
    host = spawn([for_musl("systems/holes.c")], **PIPES)
    host.stdout.readline()
    report = profile("memory", host.pid)
    assert report["memory_details"]["allocator"] == "musl"
    expected = {"heap": 24, "allocator_free": 16, "stacks": 4, "mappings": 8, "unknown": 0}
    found = {part: report["memory"][part] / MIB for part in expected}
    assert found == pytest.approx(expected, abs=1.5)


def test_threads_with_the_default_stack_are_sampled(spawn):
    host = spawn([for_musl("systems/holes.c")], env=preloaded(SEED=1), **PIPES)
    host.stdout.readline()
    (site,) = profile("snapshot", host.pid)["threads"]
    assert names(site["frames"])[0] == "main"


def test_why_knows_what_is_lost_and_what_holds_the_rest(spawn):
    host = spawn([for_musl("programs/holders.c"), "still"], env=preloaded(4096, SEED=3), **PIPES)
    host.stdout.readline()
    report = profile("why", "--pause", host.pid)
    for function in LOST:
        found = fates(report, function)
        assert found["lost"] >= 0.9 * found.total(), function
    for function, root in HELD.items():
        found = fates(report, function)
        held = sum(count for name, count in found.items() if name.startswith(root))
        assert held >= 0.9 * found.total(), (function, found)
        assert not found["lost"], function


def test_what_needs_glibc_says_so(spawn, scratch):
    program = for_musl("systems/holes.c")
    traced = poireau("trace", "-o", scratch / "trace", "--", program, status=2)
    assert "cannot be traced" in traced.stderr
    host = spawn([program], **PIPES)
    host.stdout.readline()
    assert "does not use glibc" in poireau("attach", host.pid, status=2).stderr
    assert host.poll() is None
