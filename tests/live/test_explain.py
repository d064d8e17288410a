"""The front door: one command and one screen, whose advice works when it is followed."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time

import pytest

from tests.support import CLI, build, need_root, poireau, preloaded, profile


@pytest.fixture
def growing(spawn):
    def start(*words, before=(), **options):
        host = spawn(
            [*before, build("programs/filling.c"), *words], stdout=subprocess.PIPE, **options
        )
        assert host.stdout.readline() == "ready\n"
        return host

    return start


def screen(*words, **options):
    """Its text with the lines joined, once it is known to fit."""
    lines = poireau(*words, **options).stdout.splitlines()
    assert 0 < len(lines) <= 40
    assert max(map(len, lines)) <= 100
    return " ".join(" ".join(lines).split())


def advised(text):
    """The words of the first command after "Next:"."""
    return shlex.split(re.search(r"Next: .*?`poireau ([^`]+)`", text)[1])


def kinds(report):
    return [spot["kind"] for spot in report["blind_spots"]]


def test_exec_then_the_pid_gives_the_line_alive_and_after_a_kill(growing, tmp_path):
    host = growing(before=[*CLI, "exec", "--"])
    alive = screen(host.pid)
    assert re.match(rf"filling \(pid {host.pid}\) is growing by .*? lose \(filling.c:16\)", alive)
    assert "Lost, since nothing reaches" in alive
    assert "Next: Free what lose (filling.c:16) allocates." in alive
    assert advised(screen("snapshot", host.pid)) == ["why", str(host.pid)]
    poireau("snapshot", host.pid, "-o", saved := tmp_path / "heap.json")
    assert "poireau why" in poireau("report", saved).stdout
    host.kill()
    host.wait()
    dead = screen(host.pid)
    assert re.search(r"was killed or crashed.* was growing by .* lose \(filling.c:16\)", dead)
    assert "poireau why" not in dead + poireau("report", saved).stdout


def test_with_no_library_it_sees_the_growth_and_its_advice_names_the_line(growing):
    need_root()
    host = growing()
    text = screen(host.pid, "--for", "2s", "--fail-on-growth", status=1)
    assert re.search(r"is growing by [\d.]+ MiB a second\. .*No line can be named", text)
    assert advised(text) == [str(host.pid), "--attach"]
    assert "lose (filling.c:16)" in screen(*advised(text), "--for", "3s")


def test_a_reservation_that_fills_is_a_blind_spot_until_it_is_watched(growing):
    host = growing("reservation", env=preloaded(65536))
    text = screen("snapshot", host.pid, "--fail-on-growth", status=2)
    assert "cannot rule out a leak" in text
    assert "munmap" not in text
    report = profile("explain", host.pid, "--for", "2s", "--fail-on-growth", status=1)
    [finding] = [each for each in report["findings"] if each["growing"]]
    assert (finding["kind"], finding["lead"]["function"]) == ("mapping", "reserve")
    assert report["rss_growth_bytes_per_second"] > 2**19


def test_ctrl_c_gives_what_there_is(growing, spawn):
    host = growing()
    looking = spawn([*CLI, host.pid, "--for", "1h"], stdout=subprocess.PIPE)
    while "nanosleep" not in open(f"/proc/{looking.pid}/wchan").read():  # noqa: SIM115
        time.sleep(0.05)
    looking.send_signal(signal.SIGINT)
    assert f"filling (pid {host.pid})" in looking.communicate(timeout=60)[0]
    assert looking.returncode == 0


@pytest.mark.parametrize("is_sampled", [False, True])
def test_a_runtimes_heap_must_be_sampled_for_an_all_clear(spawn, is_sampled):
    script = "kept = [str(n) for n in range(400_000)]; print(flush=True); input()"
    settings = preloaded(65536, PYTHON_OBJECTS=int(is_sampled))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    host = spawn([sys.executable, "-c", script], env=settings, **pipes)
    host.stdout.readline()
    report = profile("snapshot", host.pid)
    assert ("unsampled_heap" in kinds(report)) != is_sampled
    assert ("poireau env python" in str(report)) != is_sampled
    assert (report["growth_bytes_per_second_high"] is None) != is_sampled


def test_thin_evidence_is_too_early_and_says_how_long_to_wait(puppet):
    host = puppet(period=4 * 2**20)
    host.tell("fill", 30_000, 1000)
    text = screen("snapshot", host.pid, "--fail-on-growth", status=2)
    assert re.search(r"too early to tell.*Next: (Look again in \d|Waiting would take)", text)


@pytest.mark.parametrize(("keep", "status"), [("kept.append(text)", 1), ("pass", 0)])
def test_a_budget_is_judged_before_pythons_teardown(tmp_path, keep, status):
    job = tmp_path / "job.py"
    job.write_text(
        f"kept = []\nfor n in range(20000):\n    text = str(n).ljust(3000)\n    {keep}\n"
    )
    done = poireau("run", "--fail-above", "30M", "--", sys.executable, job, status=status)
    assert ("job.py:3" in done.stderr and "above the limit" in done.stderr) == bool(status)


def test_a_budget_is_judged_before_static_destructors(tmp_path):
    source = tmp_path / "kept.cc"
    source.write_text("#include <vector>\nstd::vector<char> v;\nint main() { v.resize(9 << 20); }")
    poireau("run", "--fail-above", "8M", "--", build(source), status=1)
    poireau("run", "--fail-above", "10M", "--", build(source))


def test_a_pid_that_left_no_ledger_is_an_error_with_a_way_on():
    said = poireau(2**22 + 1, status=2, env=os.environ).stderr
    assert "no ledger" in said
    assert "poireau ps" in said
