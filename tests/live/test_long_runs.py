"""What a follower must outlast."""

import time

import pytest

from tests.live.watching import Watch, as_root, perf_children
from tests.support import run, samples_in
from tools.support import wait_for

# One at a time, since the kernel's list of probes is shared.
pytestmark = pytest.mark.xdist_group("perf")


def test_a_thousand_threads_under_a_limit_of_1024_descriptors(puppet, spawn, library):
    host, bystander = puppet(library=library), puppet(library=library)
    host.tell("idlers", 1000)
    bystander.tell("idlers", 1000)  # so that perf's list of threads overfills a pipe
    watch = Watch(spawn, host.pid, "--no-ledger", before=["prlimit", "--nofile=1024:1024"])
    host.tell("thread", 3)
    bystander.tell("a", 5)
    assert samples_in(watch.ask(), "leak_a") == 3


def test_it_outlives_perf(puppet, spawn, library):
    host = puppet(library=library)
    watch = Watch(spawn, host.pid, "--no-ledger")
    host.tell("a", 2)
    watch.ask()
    for victim in (0, 1):
        before = perf_children(watch)
        run(as_root("kill", "-KILL", before[victim]))
        wait_for(lambda before=before: len(set(perf_children(watch)) - set(before)) == 2)
        watch.ask()
    host.tell("b", 3)
    report = watch.ask()
    assert (samples_in(report, "leak_a"), samples_in(report, "leak_b")) == (2, 3)
    assert report["lost_events"] > 0


def test_constant_forking_leaves_nothing_behind(puppet, spawn, library):
    host = puppet(library=library)
    watch = Watch(spawn, host.pid, "--no-ledger")
    first = perf_children(watch)
    host.tell("a", 2)
    rounds = 0
    while set(first) & set(perf_children(watch)):  # until a fresh perf has taken over
        host.tell("brief", 100)
        host.tell("b", 1)
        time.sleep(0.25)
        assert (rounds := rounds + 1) < 200
    time.sleep(2)
    report = watch.ask()
    assert (samples_in(report, "leak_a"), samples_in(report, "leak_b")) == (2, rounds)
    assert len(report["processes"]) == 1
