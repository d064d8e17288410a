"""A block is counted once, and its end is seen, whichever way a call reaches the allocator."""

import pytest

from tests.support import LIBRARY, allocator, build, preloaded, profile, run, sites_of


def assert_counted_once(over, handle, scratch, **settings):
    environment = preloaded(
        "16K", f"{LIBRARY} {over}", LEDGER_DIR=scratch, LEDGER_KEEP=1, SEED=1, **settings
    )
    run([build("library/routes.c", "-O0"), handle], env=environment)
    report = profile("report", scratch)
    for function in ("by_malloc", "by_calloc", "by_realloc"):
        held = sum(site["bytes"] for site in sites_of(report, function))
        assert held == pytest.approx(2**24, rel=0.12), function
    assert sites_of(report, "not_kept") == []
    assert sum(site["bytes"] for site in report["sites"]) == pytest.approx(3 * 2**24, rel=0.07)


@pytest.mark.parametrize("divert", [0, 1])
def test_a_free_through_libcs_handle_is_no_leak(divert, scratch):
    assert_counted_once("", "libc.so.6", scratch, DIVERT=divert)


@pytest.mark.parametrize("name", ["jemalloc", "tcmalloc", "mimalloc"])
def test_nor_is_one_through_another_allocators_handle(name, scratch):
    assert_counted_once(allocator(name), allocator(name), scratch)


@pytest.mark.parametrize("base", [0, 1, 2], ids=["malloc", "calloc", "memalign"])
def test_an_allocator_may_build_its_functions_on_each_other(base, scratch):
    layered = build("library/layered.c", "-shared", "-fPIC", f"-DBASE={base}")
    assert_counted_once(layered, "libc.so.6", scratch)
