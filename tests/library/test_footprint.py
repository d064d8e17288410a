"""The host's memory behaves as it does without the library, and the library's own stays bounded."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import SURE, Puppet, build, names, need, preloaded, profile, run, sites_of


def figure(name, **options):
    return int(run([build("programs/footprint.c", "-O0"), name], **options).stdout)


def test_small_samples_are_diverted_and_large_ones_are_not():
    assert figure("diverted") == figure("diverted", env=preloaded(1, DIVERT=0)) == 0
    assert figure("diverted", env=preloaded(1)) == 1


def test_auto_leaves_the_blocks_that_may_pin_the_heap():
    need("perl")
    script = r"""for (1..60) { my @a = map { "x" x 8000 } 1..500; undef @a }
        open F, "/proc/self/stat"; print((split " ", <F>)[9])"""
    plain = int(run(["perl", "-e", script]).stdout)
    for seed in range(1, 6):
        faults = int(run(["perl", "-e", script], env=preloaded("auto", SEED=seed)).stdout)
        assert faults < 1.3 * plain


def test_large_buffers_take_no_more_page_faults():
    assert figure("faults", env=preloaded("512K")) < figure("faults") + 500


def test_the_bloat_that_is_being_hunted_stays():
    plain = figure("bloat")
    assert plain > 60
    assert figure("bloat", env=preloaded("512K", SEED=1)) == pytest.approx(plain, abs=3)


def test_the_pages_of_freed_samples_go_back():
    """Of 86 MiB, with every block a sample. What is left is their records."""
    assert figure("left", env=preloaded(1)) < 16


def test_a_cache_that_is_keyed_by_address_is_not_overestimated(scratch):
    """CPython's method cache keeps each new name alive until another has the same address."""
    script = """if 1:
        import ctypes, os
        get = ctypes.pythonapi.PyObject_GetAttrString
        get.argtypes, get.restype = (ctypes.py_object, ctypes.c_char_p), ctypes.py_object
        for _ in range(30_000):
            get(1, b"real")
        os.kill(os.getpid(), 9)"""
    environment = preloaded(1024, SEED=1, LEDGER_DIR=scratch) | {"PYTHONMALLOC": "malloc"}
    run([sys.executable, "-c", script], -9, env=environment)
    sites = sites_of(profile("report", scratch), "PyObject_GetAttrString")
    assert sum(site["bytes"] for site in sites) < 100_000


def test_uptime_costs_no_memory_and_a_late_leak_keeps_its_stack(spawn, scratch):
    def resident():
        return int(Path(f"/proc/{host.pid}/statm").read_text().split()[1]) * 4096

    plugin = build("programs/uptime.c", "-O0", "-DPLUGIN", "-shared", "-fPIC", name="plugin.so")
    process = spawn(
        [build("programs/uptime.c", "-O0"), plugin],
        env=preloaded(LEDGER_DIR=scratch),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=scratch,
    )
    host = Puppet(process, greeting=15_000)
    before = resident()
    host.tell(30_000)
    assert resident() - before < 2**20
    host.tell(0)
    (site,) = sites_of(profile("snapshot", host.pid), "leak")
    assert site["bytes"] == 20 * SURE
    assert names(site["frames"])[:4] == ["leak", "plugin_call", "through_new_plugin", "main"]
    # The totals of the stacks that gave way are still counted.
    allocated = profile("snapshot", host.pid, "--view", "allocated")
    assert allocated["sampled_bytes"] // SURE in range(45_470, 45_480)
