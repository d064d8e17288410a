"""The sampler that is linked in: alone, and beside the preloaded library."""

import functools
import os
import shlex
import subprocess

import pytest

from poireau.allocators import linked_in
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

KEPT = pytest.approx(1000 * 4096, rel=0.25)
POOLS = ["by_pool", "by_pool_in_malloc", "by_pool_in_mapping"]
MALLOC = ["by_malloc", "by_calloc", "by_realloc", "by_aligned", "by_failed_realloc"]
CRATE = ROOT / "libpoireau/frontends/linked"


@functools.cache
def flags(*options):
    return shlex.split(poireau("lib", "--link-flags", *options).stdout)


def settings(scratch, *, is_preloaded=False, **more):
    environment = preloaded(LEDGER_DIR=scratch, SEED=5, **more)
    return environment | {"LD_PRELOAD": str(LIBRARY) if is_preloaded else ""}


def after_kill(host, scratch, **options):
    run([host, "kill"], status=-9, env=settings(scratch, **options))
    (ledger,) = scratch.glob("*.ledger")
    return profile("report", ledger)


def assert_holds_only(report, functions):
    found = {f: sum(site["bytes"] for site in sites_of(report, f)) for f in functions}
    assert found == dict.fromkeys(functions, KEPT)
    assert report["bytes"] - sum(found.values()) < 100_000
    leads = {finding["lead"]["function"] for finding in report["findings"]}
    assert set(functions) <= leads
    assert all(finding["kind"] != "mapping" for finding in report["findings"])


@pytest.mark.parametrize(
    ("compiler", "how"),
    [("cc", "-static"), ("cc", "-static-pie"), ("cc", "-pie"), ("musl-gcc", "-static")],
)
def test_pools_are_seen_with_none_of_our_frames(compiler, how, scratch):
    report = after_kill(build("programs/pools.c", how, *flags(), compiler=compiler), scratch)
    assert_holds_only(report, POOLS)
    (site,) = sites_of(report, "by_pool")
    assert names(site["frames"])[:4] == ["poireau_record_alloc", "get", "by_pool", "main"]


@pytest.mark.parametrize(
    ("compiler", "allocator"), [("cc", []), ("musl-gcc", []), ("cc", ["-ljemalloc", "-lm"])]
)
def test_a_static_programs_malloc_needs_no_change_of_source(compiler, allocator, scratch):
    more = ["-static", "-DWRAPPED", *allocator, *flags("--wrap", "malloc")]
    host = build("programs/pools.c", *more, compiler=compiler)
    assert ("mallctl" in run(["nm", host]).stdout) == bool(allocator)
    assert_holds_only(after_kill(host, scratch), [*MALLOC, "by_asprintf"])


@pytest.mark.parametrize("allocator", [[], ["-l:libjemalloc_pic.a"]])
def test_new_is_counted_once_even_after_it_has_thrown(allocator, scratch):
    host = build("programs/operators.cc", *allocator, *flags("--wrap", "new"))
    assert_holds_only(after_kill(host, scratch), ["by_new", "by_aligned_new"])


@pytest.mark.parametrize("wrap", [(), ("--wrap", "malloc")])
def test_with_a_preload_there_is_one_ledger_and_nothing_counts_twice(wrap, scratch):
    report = after_kill(build("programs/pools.c", *flags(*wrap)), scratch, is_preloaded=True)
    assert_holds_only(report, [*POOLS, *MALLOC, "by_asprintf"])


@pytest.mark.parametrize("how", ["-static", "-pie"])
@pytest.mark.parametrize(
    ("end", "left"), [("return", 0), ("_exit", 0), ("exec", 0), ("crash", 1), ("child", 1)]
)
def test_only_a_death_leaves_a_ledger(how, end, left, scratch):
    run([build("programs/pools.c", how, *flags()), end], status=None, env=settings(scratch))
    assert len(list(scratch.glob("*.ledger"))) == left


def test_guard_mode_is_refused(scratch):
    done = run([build("programs/pools.c", "-pie", *flags())], env=settings(scratch, GUARD=1))
    assert "ignoring POIREAU_GUARD" in done.stderr


def test_the_archive_shows_only_its_own_names():
    listed = run(["nm", "--defined-only", "--extern-only", "-j", ROOT / "libpoireau.a"]).stdout
    shown = {name for name in listed.split() if not name.endswith(":")}
    others = {name for name in shown if not name.startswith(("poireau_", "__wrap_"))}
    assert others <= {"_.stapsdt.base", "DW.ref.__gcc_personality_v0"} < shown | others
    wrapped = {f"__wrap_{w[7:]}" for w in ",".join(flags("--wrap", "new")).split(",") if "p=" in w}
    assert wrapped == {name for name in shown if name.startswith("__wrap_")}


def test_only_a_program_that_lacks_it_is_told_to_link_it(spawn):
    linked = build("programs/pools.c", "-static", *flags())
    assert "statically" not in poireau("run", "--", linked).stderr
    plain = build("programs/pools.c", "-static", "-DWRAPPED", "-ljemalloc", "-lm")
    host = spawn([plain, "wait"], stdout=subprocess.PIPE)
    host.stdout.readline()
    said = poireau("doctor", host.pid, status=1).stdout
    assert "poireau lib --link-flags --wrap malloc" in said
    assert "MALLOC_CONF=prof:true" in said


def test_a_rust_program_is_given_the_lines_to_add(scratch):
    need("rustc")
    run(["rustc", "-Ctarget-feature=+crt-static", "-o", scratch / "host", "-"], input="fn main(){}")
    assert "poireau::Sampled::new(System)" in linked_in.advice(str(scratch / "host"), "It")


def test_the_crate_passes_clippy_and_its_tests_and_counts_once(scratch):
    need("cargo", "cargo-clippy")
    # Unoptimised, the archive is built in a third of the time.
    options = {"cwd": CRATE, "env": os.environ | {"CARGO_TARGET_DIR": scratch, "CFLAGS": "-O0"}}
    run(["cargo", "test", "--offline"], **options)
    run(["cargo", "clippy", "--offline", "--all-targets", "--", "-Dwarnings"], **options)
    for is_preloaded in (False, True):
        (ledgers := scratch / str(is_preloaded)).mkdir()
        host = scratch / "debug/examples/leak"
        run([host], status=-6, env=settings(ledgers, is_preloaded=is_preloaded))
        (ledger,) = ledgers.glob("*.ledger")
        report = profile("report", ledger)
        assert_holds_only(report, ["leak::forget", "leak::forget_grown"])
