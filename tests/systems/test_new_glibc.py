"""The layouts of glibc 2.42 and 2.43, made by hand; and the tunable that gives up brk."""

import os
import subprocess

import numpy as np
import pytest

from poireau.allocators.glibc import chunks
from poireau.analysis import blame
from poireau.model.events import Birth
from poireau.model.stacks import Frame
from poireau.model.store import Store
from poireau.session.collect.ledgers import Ledgers
from poireau.sources.pointers import origins
from poireau.sources.pointers.scan import Scan
from poireau.target import pause
from tests.support import build, poireau, preloaded, profile, sites_of

MIB = 2**20


@pytest.fixture
def host(spawn):
    def start(source, kind, env=None):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = spawn([build(f"programs/{source}.c"), kind], env=env, **pipes)
        assert process.stdout.readline()
        return process

    return start


def test_stacks_that_share_a_mapping_are_told_apart(host):
    report = profile("why", host("stacks", "merged", preloaded()).pid, "--pause")
    # Of the 100, as many as fill glibc's cache of 40 MiB may have been joined.
    assert report["processes"][0]["memory_details"]["unjoined_threads"] == 80
    for name in ("first", "second", "third"):
        (root,) = sites_of(report, f"for_{name}")[0]["holding"]["roots"]
        assert f"of thread {name} (tid" in root["name"]


def test_attach_borrows_a_thread_whose_guard_is_no_mapping(host):
    assert ": attached; " in poireau("attach", host("stacks", "merged").pid).stdout


def heap_with(block):
    """Chunks of 48 bytes, the block, and 48 bytes."""
    size = (len(block) + 23) // 16 * 16
    content = np.zeros((size + 96) // 8, np.uint64)
    content[[1, 7, 7 + size // 8]] = 49, size + 1, 49
    content[8 : 8 + len(block) // 8] = np.frombuffer(block, np.uint64)
    return content


def cache(bins, kind, empty, used):
    counts, lists = np.full(bins, empty, kind), np.zeros(bins, np.uint64)
    counts[[1, 5]], lists[[1, 5]] = used, 0x5555_0000_1230
    return counts.tobytes() + lists.tobytes()


@pytest.mark.parametrize(
    ("block", "is_cache"),
    [
        pytest.param(cache(64, "u1", 0, 3), True, id="2.26"),
        pytest.param(cache(64, "u2", 0, 3), True, id="2.30"),
        pytest.param(cache(76, "u2", 7, 0), True, id="2.42"),
        pytest.param(cache(76, "u2", 16, 13), True, id="2.43"),
        pytest.param(cache(64, "u2", 0, 3) + bytes(16), True, id="2.30, with a remainder"),
        pytest.param(cache(76, "u2", 16, 13) + bytes(16), True, id="2.43, padded twice"),
        pytest.param(cache(76, "u2", 16, 13) + bytes(32), True, id="2.43, both"),
        pytest.param(bytes(648) + b"\x10" * 8, False, id="zeros, and then a pointer"),
        pytest.param(cache(76, "u2", 0, 0), False, id="mostly empty"),
        pytest.param(np.arange(16, 1536, 16, np.uint64).tobytes(), False, id="pointers"),
        pytest.param(cache(96, "u2", 16, 13), False, id="no release"),
    ],
)
def test_a_threads_cache_holds_nothing(block, is_cache):
    words = heap_with(block)
    found = chunks.Chunks(0, 8 * len(words))(0, words)
    assert (found.free.tolist(), found.caches) == ([1] * is_cache, is_cache)


def test_a_cache_that_a_piece_cuts_is_in_doubt():
    words = heap_with(cache(76, "u2", 16, 13))
    assert chunks.Chunks(0, 8 * len(words))(0, words[:40]).unbounded.tolist() == [1]


def test_with_no_cache_that_we_know_a_thread_is_not_said_to_hold(host, monkeypatch):
    pid = host("stacks", "own", preloaded()).pid

    def origin():

        Ledgers(store := Store()).require(pid)
        (process,) = store.processes.values()
        blocks = [each for each in process.malloc.live.values() if each.size == 1000000]
        samples = [Birth(*each[1:]) for each in blocks]
        scan = Scan(pid, samples, pause.running_threads(pid), lambda *_: None)
        scan.follow(None)
        return {path.origin for path in scan.paths().values()}

    assert {each.kind for each in origin()} == {origins.THREAD}
    monkeypatch.setattr(chunks, "_CACHES", (chunks._Cache(96, 2, True),))
    assert origin() == {origins.UNKNOWN_CACHE}


def test_a_main_arena_without_brk_is_found(host):
    tunables = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=2"}
    parts = profile("memory", host("resident", "kinds", os.environ | tunables).pid)["memory"]
    for part, size in {"heap": 44, "mappings": 16, "unknown": 0}.items():
        assert parts[part] == pytest.approx(size * MIB, abs=2.5 * MIB), part
    report = profile(
        "why", host("holders", "still", preloaded(4096, SEED=3) | tunables).pid, "--pause"
    )
    for function, is_lost in {"lost_in_lists": True, "in_a_list": False}.items():
        for site in sites_of(report, function):
            assert site["holding"]["lost"] == is_lost * site["samples"]
            assert not site["holding"]["reasons"]


@pytest.mark.parametrize("inner", ["__libc_start_call_main", None])
def test_an_unnamed_start_is_no_native_caller(inner):
    libc, ruby = "/lib/libc.so.6", "/bin/ruby"
    native = [("str_new", ruby), ("main", ruby), (inner, libc), ("__libc_start_main", libc)]
    frames = [Frame(name, module=module, address=1) for name, module in (*native, (None, "/bin/x"))]
    assert blame.native((*frames, Frame("<main>", "a.rb", 4, language="ruby"))) is None
