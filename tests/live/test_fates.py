"""Every way to end, after every way to lose rights, on every kind of file system."""

import itertools
import json
import os
import shutil

import pytest

from tests.support import PERIOD, build, poireau, preloaded, profile, run, sites_of

RIGHTS = ("setuid", "chroot", "no-new-privs", "seccomp")


def fates(*ends, rights=RIGHTS):
    return [build("programs/fates.c"), *itertools.chain(*itertools.product(rights, ends))]


def workers(output):
    return {(rights, end): int(pid) for rights, end, pid in map(str.split, output)}


def leaked(report, pid):
    return sum(block[3] == pid for site in sites_of(report, "leak") for block in site["blocks"])


def under_run(checkout, directory, command):
    done = poireau(
        *("run", "--period", PERIOD, "--format", "json", "-o", "-", "--", *command),
        cli=["/usr/bin/python3", checkout / "scripts/poireau.py"],
        cwd=checkout,
        env=os.environ | {"TMPDIR": str(directory)},
    )
    *output, report = done.stdout.splitlines()
    return workers(output), json.loads(report)


def test_run_finds_each_workers_leak(checkout, mounted):
    cells, report = under_run(checkout, mounted, fates("exit", "failed-exec", "signal"))
    assert {cell: leaked(report, pid) for cell, pid in cells.items()} == dict.fromkeys(cells, 20)
    killed = {pid for (_, end), pid in cells.items() if end != "exit"}
    assert (len(cells), {death["pid"] for death in report["deaths"]}) == (12, killed)


@pytest.mark.parametrize("rights", RIGHTS)
def test_run_finds_the_leak_after_an_exec_or_says_that_it_could_not(checkout, mounted, rights):
    shutil.copy(build("programs/fates.c", *["-static"] * (rights == "chroot")), checkout / "next")
    cells, report = under_run(checkout, mounted, fates("exec", rights=[rights]))
    pid = cells[rights, "exec"]
    if rights in ("setuid", "no-new-privs"):
        assert (leaked(report, pid), report["blind_spots"]) == (20, [])
    else:
        assert leaked(report, pid) == 20 or f"pid {pid}" in report["blind_spots"][0]["message"]


def test_a_directory_has_each_death_and_calls_no_clean_end_one(checkout, mounted):
    shutil.copy(build("programs/fates.c", "-static"), checkout / "next")
    mounted.chmod(0o755)
    command = fates("exit", "exec", "failed-exec", "signal")
    cells = workers(
        run(command, cwd=checkout, env=preloaded(LEDGER_DIR=mounted)).stdout.splitlines()
    )
    report = profile("report", mounted)
    killed = {pid for (_, end), pid in cells.items() if end in ("failed-exec", "signal")}
    assert (len(cells), {death["pid"] for death in report["deaths"]}) == (16, killed)
    assert [leaked(report, pid) for pid in killed] == [20] * 8


def test_kept_ledgers_show_an_exec_that_left_none(checkout):
    shutil.copy(build("programs/fates.c", "-static"), checkout / "next")
    environment = preloaded(LEDGER_DIR=checkout, LEDGER_KEEP=1)
    run(fates("exec", rights=["no-new-privs"]), cwd=checkout, env=environment)
    report = profile("report", checkout, "--fail-on-growth", status=2)
    assert [spot["kind"] for spot in report["blind_spots"]] == ["replaced"]
