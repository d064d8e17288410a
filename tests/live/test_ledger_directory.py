"""Which of a directory's ledgers are alive, which are trusted, and which may go."""

import contextlib
import os
import shutil
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from poireau.session.control import pruning
from poireau.sources.ledger import access as ledger_access
from poireau.sources.ledger.directory import LedgerFile
from poireau.target import pages
from tests.support import CLI, build, poireau, profile, samples_in
from tools.support import wait_for


def states(report):
    return [(process["pid"], process["state"]) for process in report["processes"]]


def killed(puppet, directory, blocks=1):
    host = puppet(LEDGER_DIR=directory)
    host.tell("a", blocks)
    host.end("kill")
    return next(directory.glob(f"poireau-{host.pid}-*"))


@pytest.mark.parametrize(
    "reader", [[], ["unshare", "-pf", "--mount-proc"]], ids=["beside", "apart"]
)
def test_life_and_death_are_told_across_namespaces(puppet, mounted, reader):
    host = puppet(before=["unshare", "-pf", "--kill-child"], LEDGER_DIR=mounted)
    host.tell("a", 2)
    (inner,) = Path(f"/proc/{host.pid}/task/{host.pid}/children").read_text().split()
    report = profile("report", mounted, cli=[*reader, *CLI])
    assert (1 if reader else int(inner), "running") in states(report)
    os.kill(int(inner), 9)
    host.process.wait()
    assert (1, "killed") in states(profile("report", mounted, cli=[*reader, *CLI]))


def test_an_owner_who_may_not_look_at_the_process_sees_it_run(puppet, mounted, ordinary, checkout):
    options, cli = ordinary
    host = puppet(library=checkout / "libpoireau.so", options=options, LEDGER_DIR=mounted)
    host.tell("a", 1)
    host.tell("private")
    assert states(profile("report", mounted, cli=cli, **options)) == [(host.pid, "running")]


def test_a_process_whose_page_was_reclaimed_still_runs(puppet, mounted, monkeypatch):
    monkeypatch.setattr(pages, "is_first_page_mapped", lambda _: False)
    puppet(LEDGER_DIR=mounted).tell("a", 1)
    with contextlib.closing(ledger_access.in_file(str(next(mounted.iterdir())))) as access:
        assert access.is_in_use()


def test_readers_do_not_take_each_other_for_the_writer(puppet, scratch):
    path = str(killed(puppet, scratch))

    def sightings(_):
        with contextlib.closing(ledger_access.in_file(path)) as access:
            return sum(access.is_in_use() for _ in range(300))

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(sightings, range(4))) == 0


@pytest.mark.parametrize("name", ["a.ledger", "z.ledger"])
@pytest.mark.parametrize("pid", [None, 1], ids=["same pid", "other pid"])
def test_a_file_with_a_live_ledgers_image_changes_nothing(puppet, scratch, name, pid):
    host = puppet(LEDGER_DIR=scratch)
    host.tell("a", 4)
    with next(scratch.iterdir()).open("rb") as real:
        header = bytearray(real.read(4096))
    struct.pack_into("<I", header, 24, pid or host.pid)
    struct.pack_into("<Q", header, 72, 10**6)  # more events than the real one
    (scratch / name).write_bytes(header)
    report = profile("report", scratch)
    assert states(report) == [(host.pid, "running")] + [(pid, "killed")] * bool(pid)
    assert samples_in(report, "leak_a") == 4


def test_a_copy_of_a_ledger_counts_once(puppet, scratch):
    shutil.copy(killed(puppet, scratch, 3), scratch / "copy.ledger")
    assert samples_in(profile("report", scratch), "leak_a") == 3


def test_pruning_keeps_the_running_and_the_newest_deaths(puppet, mounted):
    running, last_to_die = puppet(LEDGER_DIR=mounted), puppet(LEDGER_DIR=mounted)
    running.tell("a", 1)
    (own,) = mounted.glob(f"poireau-{running.pid}-*")
    os.utime(hidden := own.rename(mounted / ".poireau-exec-0"), (0, 0))
    killed(puppet, mounted)
    older = killed(puppet, mounted)
    last_to_die.tell("a", 1)
    last_to_die.end("kill")
    (newest,) = mounted.glob(f"poireau-{last_to_die.pid}-*")
    clean = puppet(LEDGER_DIR=mounted, LEDGER_KEEP=1)
    clean.tell("a", 1)
    clean.end()
    stale, draft = mounted / ".poireau-exec-1", mounted / ".poireau-5-5.ledger"
    os.utime(killed(puppet, mounted).rename(stale), (0, 0))
    draft.touch()
    (stranger := mounted / "notes.ledger").write_text("not ours")
    everything = set(mounted.iterdir())

    listed = poireau("prune", mounted, "--keep", 2, "--dry-run").stdout.split()
    assert set(mounted.iterdir()) == everything
    assert "removed 3 files" in poireau("prune", mounted, "--keep", 2).stderr
    kept = {hidden, draft, stranger, newest, older}
    assert set(mounted.iterdir()) == kept
    assert set(listed) == set(map(str, everything - kept))
    poireau("prune", mounted, "--max-size", 1)
    assert set(mounted.iterdir()) == kept - {older}
    poireau("prune", mounted, "--keep", 0)
    assert set(mounted.iterdir()) == {hidden, draft, stranger}


def test_run_removes_each_childs_file_while_the_job_goes_on(spawn, scratch, tmp_path):
    command = ["run", "--period", "16K", "-o", tmp_path / "heap.json", "--"]
    job = spawn(
        [*CLI, *command, build("programs/puppet.c", "-O0")],
        env=os.environ | {"TMPDIR": str(scratch)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    for _ in range(3):
        job.stdin.write("brief 500\n")
        job.stdin.flush()
        job.stdout.readline()
        wait_for(lambda: len(list(scratch.glob("*/*/*.ledger"))) <= 1, seconds=15)
    job.communicate("a 5\n")
    assert samples_in(profile("report", tmp_path / "heap.json"), "leak_a") == 5


def test_exec_keeps_the_latest_ending_of_either_kind():
    files = [LedgerFile("old", "killed", 1.0), LedgerFile("out of heap", "exited", 2.0)]
    assert pruning.surplus(files, 1, None, favours_deaths=False) == files[:1]
    assert pruning.surplus(files, 1, None) == files[1:]
