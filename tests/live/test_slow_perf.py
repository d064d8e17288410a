import os
import signal
import time

import pytest

from tests.live.watching import Watch, perf_children
from tests.support import need_root, samples_in


@pytest.mark.parametrize("stage", [0, 1], ids=["record", "script"])
@pytest.mark.parametrize("occasion", ["signal", "crash"])
def test_a_report_waits_for_a_perf_that_is_behind(stage, occasion, puppet, spawn, library):
    need_root()
    host = puppet(library=library)
    watch = Watch(spawn, host.pid, "--no-ledger")
    perf = sorted(perf_children(watch))[stage]
    os.kill(perf, signal.SIGSTOP)
    try:
        host.tell("a", 3)
        if occasion == "signal":
            watch.process.send_signal(signal.SIGHUP)
        else:
            host.send("crash")
        time.sleep(1.5)
    finally:
        os.kill(perf, signal.SIGCONT)
    assert samples_in(watch.next(), "leak_a") == 3
    if occasion == "signal":
        watch.ask(signal.SIGINT)
    watch.finish()
    assert "behind" not in watch.said
