import os
import shutil
import time

from tests.live.watching import Watch
from tests.support import build, samples_in


def test_perf_alone_keeps_a_process_whose_exec_fails(puppet, spawn, library, scratch):
    program = shutil.copy(build("programs/puppet.c", "-O0"), scratch)
    host = puppet(library=library, program=program)
    watch = Watch(spawn, host.pid, "--no-ledger")
    host.tell("a", 3)
    os.chmod(program, 0o644)
    host.tell("exec")
    time.sleep(2)  # by when an image that had gone would be forgotten
    host.tell("a", 2)
    report = watch.ask()
    assert (samples_in(report, "leak_a"), report["processes"][0]["state"]) == (5, "running")
