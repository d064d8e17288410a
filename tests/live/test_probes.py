"""Registering probes, with and without sudo, by us and by hand."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from poireau.target import procfs
from tests.live.watching import Watch, as_root, perf_children, probes
from tests.support import (
    LIBRARY,
    SURE,
    build,
    names,
    need,
    need_root,
    poireau,
    profile,
    run,
    samples_in,
)
from tools.support import wait_for

# One at a time, since the kernel's list of probes is shared.
pytestmark = pytest.mark.xdist_group("perf")


def test_probes_are_removed_and_the_users_own_stay(puppet, spawn, library):
    host = puppet(library=library)
    # By address, since a name would put this copy in perf's cache, to be picked by later commands.
    run(as_root("perf", "probe", "-x", library, "by_hand_poireau:kept=0x10"))
    try:
        killed = Watch(spawn, host.pid)
        perfs = perf_children(killed)
        killed.process.kill()
        wait_for(lambda: not any(map(procfs.task, perfs)))
        assert " stale" in poireau("probes", "list").stdout
        assert "poireau probes remove" in poireau("doctor", status=1).stdout
        watch = Watch(spawn, host.pid)
        watch.ask(signal.SIGTERM)
        watch.finish()
        assert poireau("probes", "add", host.pid).stdout == poireau("probes", "add", library).stdout
        assert "poireau:malloc_" in " ".join(probes(library))
        poireau("probes", "remove")
        assert probes(library) == ["by_hand_poireau:kept"]
    finally:
        run(as_root("perf", "probe", "--del", "by_hand_poireau:*"))


def test_the_very_file_that_was_mapped_is_probed(puppet, spawn, library):
    need_root()
    host = puppet(library=library)
    library.unlink()
    shutil.copy(LIBRARY, library)
    watch = Watch(spawn, host.pid, "--no-ledger")
    host.tell("a", 3)
    assert watch.ask()["sampled_bytes"] // SURE == 3


@pytest.fixture
def sudoer(checkout):
    """An ordinary user who may run perf, and nothing else, with sudo."""
    need_root()
    need("sudo", "useradd")
    name = f"heap-test-{os.getpid()}"
    rules = Path("/etc/sudoers.d", name)
    run(["useradd", "--system", "--no-create-home", "--user-group", name])
    rules.write_text(f"{name} ALL=(root) NOPASSWD: {shutil.which('perf')}\n")
    yield {
        "user": name,
        "group": name,
        "extra_groups": [],
        "cwd": checkout,
        "env": {"PATH": "/usr/bin:/bin"},
    }
    rules.unlink()
    run(["userdel", "--force", name])


def test_an_ordinary_user_with_sudo_follows_roots_daemon(sudoer, puppet, spawn, checkout, library):
    host = puppet(library=library)
    watch = Watch(spawn, host.pid, script=checkout / "scripts/poireau.sh", **sudoer)
    assert "belongs to another user" in watch.said
    assert procfs.status(watch.process.pid)["Uid"].count("0") == 0
    host.tell("a", 3)
    assert samples_in(watch.ask(signal.SIGINT), "leak_a") == 3
    watch.finish()
    assert probes(library) == []


def test_without_perf_it_follows_the_ledger_and_says_so(puppet, spawn, ordinary, checkout):
    options, _ = ordinary
    host = puppet(library=checkout / "libpoireau.so", options=options)
    options = options | {"env": {"PATH": "/usr/bin:/bin", "PERF": "/no/perf"}}
    watch = Watch(spawn, host.pid, script=checkout / "scripts/poireau.sh", **options)
    assert "Following the ledger instead" in watch.said
    host.tell("a", 3)
    assert samples_in(watch.ask(), "leak_a") == 3
    done = run([checkout / "scripts/poireau.sh", host.pid, "--source", "perf"], 2, **options)
    assert "perf was not found" in done.stderr


def test_a_short_job_works_as_people_already_type_it(library, scratch):
    need_root()
    options = {"cwd": scratch, "env": os.environ | {"HOME": str(scratch)}}
    run(["perf", "buildid-cache", "--add", library], **options)
    run(["perf", "probe", "sdt_libpoireau:*"], **options)
    job = [
        "env",
        f"LD_PRELOAD={library}",
        "POIREAU_SAMPLE_PERIOD_BYTES=16K",
        build("programs/puppet.c", "-O0"),
    ]
    try:
        run(
            [
                "perf",
                "record",
                "-o",
                "perf.data",
                "-T",
                "-e",
                "sdt_libpoireau:*",
                "--call-graph=dwarf",
                "--",
                *job,
            ],
            input="a 4\nb 3\nfree 1\nresize 1 2000000\n",
            **options,
        )
    finally:
        run(["perf", "probe", "--del", "sdt_libpoireau:*"])
    text = run(["perf", "script"], **options).stdout
    for report in (profile("report", input=text), profile("report", scratch / "perf.data")):
        leads = {names(site["frames"])[0]: site["sampled_bytes"] for site in report["sites"]}
        assert leads.items() >= {"leak_a": 4 * SURE, "leak_b": SURE, "resize": 2 * SURE}.items()
        assert (report["period_bytes"], report["unparsed_lines"]) == (16384, 0)


def test_run_can_use_perf(checkout, library):
    words = ["--source", "perf", "--period", "16K", "--", build("programs/puppet.c", "-O0")]
    report = profile(
        "run",
        *words,
        input="a 4\nfree 1\nexit 3\n",
        status=3,
        cli=[sys.executable, checkout / "scripts/poireau.py"],
    )
    assert samples_in(report, "leak_a") == 3
    assert probes(library) == []
