"""The library beside other allocators and preloads, and started in unusual ways."""

import io
import re
import signal
import subprocess
import tarfile
from glob import glob

import pytest

from tests.library.test_hazards import CORE, check, command_for, events_in
from tests.support import (
    LIBRARY,
    ROOT,
    SURE,
    build,
    lacks,
    names,
    poireau,
    preloaded,
    profile,
    run,
    samples_in,
    sites_of,
)

FIRST_RELEASE = "4dd0759"


def neighbour(*flags):
    return build("programs/neighbour.c", "-shared", "-fPIC", *flags, name="neighbour.so")


@pytest.mark.parametrize("period", [1, 16384])
def test_an_allocators_own_copies_and_new_are_seen_once(scratch, period):
    both = f"{LIBRARY} {neighbour('-DALLOCATOR')}"
    environment = preloaded(period, both, LEDGER_DIR=scratch)
    run([build("programs/copies.c", "-O0")], -signal.SIGKILL, env=environment, timeout=30)
    report = profile("report", scratch, "--view", "allocated")
    ways = ("by_strdup", "by_strndup", "by_new", "by_array")
    assert [samples_in(report, way) for way in ways] == [3] * 4


def test_an_allocator_in_the_program_may_call_us_under_its_lock():
    allocator = ROOT / "tests/programs/neighbour.c"
    program = build("programs/puppet.c", "-DALLOCATOR", allocator, "-Wl,--no-as-needed", "-lstdc++")
    assert run([program], input="a 1\n", env=preloaded(), timeout=30).stdout.strip().isdigit()


@pytest.mark.parametrize("order", ["{ours} {other}", "{other} {ours}"])
def test_a_preload_that_wraps_libc_neither_hangs_us_nor_changes_ages(puppet, order):
    host = puppet(1, library=order.format(ours=LIBRARY, other=neighbour()))
    host.tell("a", 3)
    (site,) = sites_of(profile("snapshot", host.pid), "leak_a")
    assert site["samples"] == 3
    assert 0 < site["oldest_seconds"] < 240


def test_glibcs_debugging_allocator_still_checks(scratch):
    (debug,) = glob("/usr/lib/*/libc_malloc_debug.so.0") or lacks("libc_malloc_debug.so")
    checking = {"GLIBC_TUNABLES": "glibc.malloc.check=3"}
    environment = preloaded(1, f"{LIBRARY} {debug}", LEDGER_DIR=scratch, LEDGER_KEEP=1) | checking
    for name in ("cross_thread", "realloc_walk"):
        assert name in CORE
        check(command_for(name), environment, scratch)
    assert events_in(scratch) > 0
    misuse = build("programs/misuse.c", "-O0")
    assert "invalid pointer" in run([misuse, "one-after"], -signal.SIGABRT, env=environment).stderr


def test_a_thread_sanitizer_build_starts_and_is_sampled(puppet):
    program = build("programs/puppet.c", "-O0", "-fsanitize=thread")
    host = puppet(program=program, before=["setarch", "-R"])
    host.tell("a", 3)
    assert samples_in(profile("snapshot", host.pid), "leak_a") == 3


@pytest.mark.parametrize(("status", "files"), [(1, 0), (129, 0), (255, 0), (134, 1), (139, 1)])
def test_only_a_crash_handlers_status_keeps_the_ledger(puppet, scratch, status, files):
    assert puppet(LEDGER_DIR=scratch).end(f"exit {status}") == status
    assert len(list(scratch.iterdir())) == files


def test_a_program_that_is_started_through_the_loader_keeps_its_names(puppet):
    program = build("programs/puppet.c", "-O0")
    loader = re.search(r"interpreter: (.*)\]", run(["readelf", "-l", program]).stdout)[1]
    host = puppet(before=[loader])
    host.tell("a", 3)
    assert samples_in(profile("snapshot", host.pid), "leak_a") == 3


@pytest.mark.xdist_group("first release")
@pytest.mark.parametrize("in_file", [False, True])
def test_a_process_that_runs_the_first_release_is_read(puppet, scratch, first_release, in_file):
    host = puppet(library=first_release, **{"LEDGER_DIR": scratch} if in_file else {})
    host.tell("a", 5)
    host.tell("free", 2)
    report = profile("snapshot", host.pid)
    (site,) = sites_of(report, "leak_a")
    assert (site["bytes"], site["freed_samples"]) == (3 * SURE, 2)
    assert names(site["frames"])[:3] == ["leak_a", "obey", "main"]
    assert "restart" in poireau("period", host.pid, "64K", status=2).stderr.lower()


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    command = ["git", "-C", ROOT, "archive", FIRST_RELEASE, "make.sh", "libpoireau", "trace"]
    archive = subprocess.run(command, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip("needs the project's git history")
    directory = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(directory)
    run(["./make.sh"], cwd=directory)
    return directory / "libpoireau.so"
