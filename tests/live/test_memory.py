"""The breakdown of RSS, and the stacks of mappings and threads, against known amounts."""

import json
import os
import signal
import subprocess

import pytest

from poireau.sources.memory import census
from poireau.target import procfs
from tests.support import LIBRARY, allocator, build, names, need, poireau, preloaded, profile
from tools.support import wait_for

MIB = 2**20


@pytest.fixture
def host(spawn):
    def start(kind, env=None):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = spawn([build("programs/resident.c"), kind], env=env, **pipes)
        assert process.stdout.readline()
        return process

    return start


def rss(process):
    with open(f"/proc/{process.pid}/smaps_rollup") as file:
        return 1024 * next(int(line.split()[1]) for line in file if line.startswith("Rss:"))


def by_function(stacks, field="bytes"):
    found = {}
    for site in stacks:
        name = names(site["frames"])[0]
        found[name] = found.get(name, 0) + site[field]
    return found


@pytest.mark.parametrize("env", [None, preloaded()])
def test_each_kind_is_named_and_no_page_is_brought_in(host, env):
    process = host("kinds", env)
    before = rss(process)
    (found,) = profile("memory", process.pid)["processes"]
    parts = found["memory"]
    assert rss(process) - before <= (MIB if env else 0)  # reading the ledger may map its pages
    assert sum(parts.values()) - parts["returnable"] == found["rss_bytes"]
    for part, size in {"heap": 44, "mappings": 16, "shared": 40, "unknown": 0}.items():
        assert parts[part] == pytest.approx(size * MIB, abs=2.5 * MIB), part
    assert bool(parts["profiler"]) == bool(env)


def test_a_thread_stands_for_its_process_even_when_the_main_one_has_ended(host):
    process = host("ended")
    wait_for(lambda: not procfs.is_running(process.pid))
    (found,) = profile("memory", *procfs.threads(process.pid))["processes"]
    assert found["pid"] == process.pid
    assert found["memory"]["heap"] == pytest.approx(24 * MIB, abs=MIB)


def test_a_zombie_is_called_one(spawn):
    process = spawn(["true"])
    wait_for(lambda: not procfs.task(process.pid))
    assert "has ended" in poireau("memory", process.pid, status=2).stderr


def test_webassembly_memory_is_not_v8s_heap(spawn):
    script = """kept = new WebAssembly.Memory({initial: 800}); new Uint8Array(kept.buffer).fill(1)
        console.log(); process.stdin.resume()"""
    need("node")
    process = spawn(["node", "-e", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    assert profile("memory", process.pid)["memory_cause"].startswith("50 MiB is WebAssembly")


def test_what_trimming_returns_is_foretold_and_a_diff_shows_it(host, tmp_path):
    process = host("fragments")
    poireau("memory", process.pid, "-o", tmp_path / "full.json")
    full, before = json.loads((tmp_path / "full.json").read_text()), rss(process)
    assert full["memory"]["allocator_free"] == pytest.approx(2 * 12000 * 4016, rel=0.03)
    assert "`malloc_trim(0)` would return" in poireau("report", tmp_path / "full.json").stdout
    process.stdin.write("\n")
    process.stdin.flush()
    process.stdout.readline()
    assert full["memory"]["returnable"] == pytest.approx(before - rss(process), rel=0.02)
    poireau("memory", process.pid, "-o", tmp_path / "trimmed.json")
    said = poireau("diff", tmp_path / "trimmed.json", tmp_path / "full.json").stdout
    assert "led by free in the allocator" in said


def test_without_time_or_with_a_broken_ring_it_says_unknown(host):
    process = host("fragments")
    assert census.take(process.pid, 0).details.is_out_of_time
    with open(f"/proc/{process.pid}/mem", "r+b", buffering=0) as memory:
        for mapping in procfs.mappings(process.pid):
            if not mapping.inode and mapping.start % (64 * MIB) == 0:  # a thread's heap
                os.pwrite(memory.fileno(), b"\xff" * 8, mapping.start)
    look = census.take(process.pid, 10)
    assert look.returnable is None
    assert look.resident["unknown", ""] > 0.9 * rss(process)


def test_a_family_counts_a_shared_page_once_and_goes_on_sharing_it(host):
    process = host("workers")
    profile("memory", process.pid, "--children")
    report = profile("memory", process.pid, "--children")
    assert [round(p["memory"]["mappings"] / MIB) for p in report["processes"]] == [40] * 3
    assert report["memory"]["mappings"] == pytest.approx(40 * MIB, abs=MIB)


def test_mappings_are_cut_moved_and_weighed_and_are_no_part_of_the_heap(host, scratch):
    process = host("mappings", preloaded(LEDGER_DIR=scratch))
    live = profile("snapshot", process.pid)
    expected = {"cut_up": 44 * MIB, "laid_over": 8 * MIB, "moved_to": 12 * MIB}
    assert by_function(live["mappings"]) == pytest.approx(expected, rel=0.001)
    process.send_signal(signal.SIGKILL)
    process.wait()
    dead = profile("report", scratch)
    expected |= {"moved_to": 16 * MIB, "reserved": 512 * MIB}
    assert by_function(dead["mappings"]) == pytest.approx(expected, rel=0.001)
    assert (live["is_address_space"], dead["is_address_space"]) == (False, True)
    for view in ("live", "peak", "allocated"):
        assert profile("report", scratch, "--view", view)["bytes"] < MIB


def test_the_books_balance_after_threads_signals_and_forks(host, scratch):
    process = host("storm", preloaded(LEDGER_DIR=scratch))
    process.kill()
    process.wait()
    assert by_function(profile("report", scratch)["mappings"]) == {"reserved": 512 * MIB}


def test_a_leaked_mapping_grows_and_a_reservation_does_not(host):
    process = host("drip", preloaded(SEED=1))
    found = wait_for(
        lambda: [f for f in profile("snapshot", process.pid)["findings"] if f["growing"]]
    )
    assert [(f["kind"], f["lead"]["function"]) for f in found] == [("mapping", "drip")]


def test_a_diff_names_the_mapping_that_grew(host, tmp_path):
    looks = tmp_path / "old.json", tmp_path / "new.json"
    for kind, look in zip(("kinds", "mappings"), looks, strict=True):
        poireau("snapshot", host(kind, preloaded()).pid, "-o", look)
    said = poireau("diff", *looks, "--fail-on-growth", status=1).stdout
    assert "cut_up (resident.c" in said.split("\n\n")[0]
    assert "by 44 MiB in mappings" in " ".join(said.split())
    changes = by_function(profile("diff", *looks)["mappings"], "change_bytes")
    assert changes["cut_up"] == pytest.approx(44 * MIB, rel=0.001)


def test_only_threads_that_are_neither_joined_nor_detached_count(host):
    process = host("threads", preloaded())
    wait_for(lambda: len(procfs.threads(process.pid)) == 1)
    assert by_function(profile("snapshot", process.pid)["threads"], "samples") == {"forgotten": 50}


def test_an_allocators_own_mappings_and_the_switch(host):
    env = preloaded() | {"LD_PRELOAD": f"{LIBRARY} {allocator('jemalloc')}"}
    report = profile("snapshot", host("kinds", env).pid)
    assert sum(site["bytes"] for site in report["mappings"]) == pytest.approx(56 * MIB, rel=0.01)
    assert report["memory_details"]["allocator"] == "jemalloc"
    assert profile("snapshot", host("kinds", preloaded(MAPPINGS=0)).pid)["mappings"] == []


@pytest.mark.parametrize("objects", [0, 1])
def test_pythons_pools_are_named_and_sampled_as_mappings_or_as_objects(spawn, objects):
    script = "rows = [str(n) for n in range(500000)]; print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    env = preloaded(PYTHON_OBJECTS=objects)
    process = spawn(["/usr/bin/python3", "-c", script], env=env, **pipes)
    process.stdout.readline()
    report = profile("memory", process.pid)
    largest = report["memory_details"]["regions"][0]
    assert (largest["name"], largest["bytes"] > 20 * MIB) == ("Python's small objects", True)
    assert (sum(site["bytes"] for site in report["mappings"]) > 20 * MIB) == (not objects)
