import os
import signal
import subprocess

import pytest

from poireau.target import procfs
from tests.live.watching import need_perf
from tests.support import CLI, build, need_root, poireau, preloaded
from tools.support import wait_for


def line_of(check, done):
    return next(line for line in done.stdout.splitlines() if line[6:].startswith(check))


@pytest.mark.parametrize("is_seen", [True, False])
def test_a_worker_without_the_library_is_named(is_seen, spawn):
    script = f"sleep 100 & {'' if is_seen else 'LD_PRELOAD='} sleep 100 & echo $!; wait"
    parent = spawn(["sh", "-c", script], env=preloaded(), stdout=subprocess.PIPE)
    worker = int(parent.stdout.readline())
    wait_for(lambda: [procfs.name(pid) for pid in procfs.family([parent.pid])[1:]] == ["sleep"] * 2)
    line = line_of("workers", poireau("doctor", parent.pid, status=None))
    if is_seen:
        assert line.split(None, 2) == ["ok", "workers", "2, and each can be seen"]
    else:
        assert line.startswith("FAIL")
        assert f"1 of 2 cannot be seen. {worker}: process {worker} (sleep) has not loaded" in line


def test_doctor_notices_that_events_cannot_be_opened():
    need_root()
    need_perf()
    assert line_of("recording", poireau("doctor", status=None)).startswith("ok")
    done = poireau("doctor", status=1, cli=[build("programs/no_perf_events.c"), *CLI])
    assert "perf could not open an event" in line_of("recording", done)


def test_ctrl_c_works_while_perf_is_stuck(puppet, spawn, tmp_path):
    need_root()
    (stuck := tmp_path / "perf").write_text(f"#!/bin/sh\ntouch {tmp_path}/began\nexec sleep 200\n")
    stuck.chmod(0o755)
    watch = spawn([*CLI, "watch", puppet().pid], env=os.environ | {"PERF": str(stuck)})
    wait_for((tmp_path / "began").exists)
    watch.send_signal(signal.SIGINT)
    assert watch.wait(20) == 130
