"""What is not seen is said, and never passes for health."""

import gzip
import json
import os
import re
import signal
import subprocess
import time

import pytest

from tests.support import CLI, PERIOD, SURE, build, need_root, poireau, preloaded, profile, run

MIB = 1 << 20
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def hidden(*flags):
    return build("programs/hidden.c", *flags)


def kinds(report):
    return [spot["kind"] for spot in report["blind_spots"]]


def headline(text):
    return " ".join(text.split("\n\n")[0].split())


def blind_run(*command):
    done = poireau(
        "run", "--fail-on-growth", "--format", "json", "-o", "-", "--", *command, status=2
    )
    assert "cannot rule out a leak" in done.stderr
    assert "Try --period" not in done.stderr
    return json.loads(done.stdout.splitlines()[-1]), done.stdout.splitlines()[:-1]


def test_a_job_that_is_seen_whole_has_no_blind_spot():
    script = f"echo a 2 | {build('programs/puppet.c', '-O0')}; yes | head -n 1; sleep 0.7"
    report = profile("run", "--fail-on-growth", "--", "sh", "-c", script)
    assert (report["blind_spots"], report["deaths"]) == ([], [])


def test_a_static_job():
    assert kinds(blind_run(hidden("-static"), "plain")[0]) == ["static"]


def test_a_job_with_its_own_malloc():
    assert kinds(blind_run(build("hazards/own_malloc.cc"))[0]) == ["own_allocator"]


def test_a_job_with_an_allocator_that_no_symbol_shows():
    assert "other_memory" in kinds(blind_run(hidden(), "private-allocator", 2)[0])


def test_a_job_that_daemonizes():
    report, (pid,) = blind_run(hidden(), "daemon")
    os.kill(int(pid), signal.SIGKILL)
    assert kinds(report) == ["left_running"]
    assert f"poireau snapshot {pid}" in report["blind_spots"][0]["message"]


@pytest.mark.parametrize(
    ("flags", "before", "kind"), [(["-static"], "", "static"), ([], "env -i", "no_ledger")]
)
def test_a_jobs_child_without_the_library(flags, before, kind):
    report, (pid,) = blind_run("sh", "-c", f"{before} {hidden(*flags)} plain 2; exit")
    assert kinds(report) == [kind]
    assert f"hidden (pid {pid})" in report["blind_spots"][0]["message"]


def test_growth_outranks_a_blind_spot(seeded):
    script = f"{hidden('-static')} plain 1 & echo steady 300 | {build('programs/puppet.c', '-O0')}"
    report = profile("run", "--fail-on-growth", "--", "sh", "-c", script + "; wait", status=1)
    assert kinds(report) == ["static"]


def test_a_daemons_child_without_the_library(spawn):
    host = spawn(["sh", "-c", f"env -i {hidden()} plain; exit"], env=preloaded(), **PIPES)
    child = int(host.stdout.readline())
    report = profile("snapshot", host.pid, "--children", "--fail-on-growth", status=2)
    assert kinds(report) == ["no_ledger"]
    assert f"pid {child}" in report["blind_spots"][0]["message"]
    assert profile("snapshot", host.pid, "--children")["blind_spots"] == report["blind_spots"]


def test_a_child_that_may_not_be_read(puppet, ordinary, checkout):
    options, cli = ordinary
    program = build("programs/puppet.c", "-O0")
    shell = ["sh", "-c", '"$0"; exit']
    host = puppet(
        program=program, before=shell, library=checkout / "libpoireau.so", options=options
    )
    host.tell("private")
    report = profile("snapshot", host.pid, "--children", cli=cli, **options)
    assert kinds(report) == ["unreadable"]


def test_a_worker_with_no_sample_is_listed_and_its_inheritance_named(spawn):
    master = spawn([hidden(), "worker"], env=preloaded(), **PIPES)
    worker = int(master.stdout.readline())
    both = profile("snapshot", master.pid, "--children", "--fail-on-growth")
    assert [(p["pid"], p["period_bytes"]) for p in both["processes"]] == [
        (master.pid, PERIOD),
        (worker, PERIOD),
    ]
    assert both["rss_bytes"] > 128 * MIB
    assert both["blind_spots"] == both["notes"] == []
    assert kinds(profile("snapshot", master.pid, "--fail-on-growth")) == ["children"]
    text = poireau("snapshot", worker, "--fail-on-growth", "--top", 20).stdout
    assert "inherited at fork" in headline(text)
    assert "another allocator" not in " ".join(text.split())


def test_declined_samples(puppet, scratch):
    need_root()
    mount = f'mount -t tmpfs -o size=600k none {scratch}; exec "$0"'
    host = puppet(1, before=["unshare", "-m", "sh", "-c", mount], LEDGER_DIR=scratch, QUIET=1)
    host.tell("a", 20_000, 100)
    report = profile("snapshot", host.pid)
    assert kinds(report) == ["declined"]
    assert f"{report['declined_samples']:,} samples" in report["blind_spots"][0]["message"]


def test_an_unreadable_file_among_ledgers(puppet, scratch):
    puppet(LEDGER_DIR=scratch).tell("a", 1)
    (scratch / "poireau-1-1.ledger").write_text("cut")
    assert kinds(profile("report", scratch, "--fail-on-growth", status=2)) == ["unreadable_file"]


def test_a_filter_that_matches_nothing(puppet):
    report = profile("snapshot", puppet().pid, "--comm", "other", "--fail-on-growth", status=2)
    assert "Check --comm" in report["blind_spots"][0]["message"]


def test_every_format_opens_with_it(tmp_path):
    poireau("run", "-o", saved := tmp_path / "heap.json", "--", hidden("-static"), "plain")

    def rendered(form):
        return run([*CLI, "report", saved, "--format", form], text=False, errors=None).stdout

    said = b"statically linked, so nothing can be preloaded"
    assert headline(rendered("text").decode()).startswith(
        "Cannot rule out a leak. Not seen: hidden"
    )
    assert re.search(
        b'(?i)<section class="doubt"><h1>[^<]*cannot rule out a leak', rendered("html")
    )
    assert rendered("samples").startswith(b"# Not seen: ")
    assert said in rendered("folded")
    assert said in gzip.decompress(rendered("pprof"))
    assert "Not seen" in headline(
        poireau("diff", saved, saved, "--fail-on-growth", status=2).stdout
    )


def test_a_kill_is_told_first_with_its_time(puppet, scratch, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    host = puppet(LEDGER_DIR=scratch)
    time.sleep(0.3)
    before = time.time()
    host.tell("a", 3, SURE)
    after = time.time()
    host.end("kill")
    (death,) = profile("report", scratch)["deaths"]
    assert before - 0.05 < death["time"] < after + 0.05
    clock = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(death["time"]))
    assert headline(poireau("report", scratch).stdout).startswith(
        f"puppet (pid {host.pid}) was killed or crashed, last seen alive at {clock} UTC."
    )


def test_growth_that_is_freed_at_exit_gets_no_all_clear(seeded):
    report = profile("run", "--period", PERIOD, "--", build("programs/grower.c", "-O0"), "free")
    assert (kinds(report), report["growth_bytes_per_second_high"]) == (["freed_at_exit"], None)


def test_growth_before_an_exec_is_found(seeded):
    job = (build("programs/grower.c", "-O0"), "exec")
    report = profile("run", "--period", PERIOD, "--fail-on-growth", "--", *job, status=1)
    assert report["findings"][0]["lead"]["function"] == "grow"
