import os
import signal

import pytest

from field import debian
from tests.live.test_doctor import line_of
from tests.live.watching import Watch, need_perf
from tests.support import poireau, samples_in

pytestmark = pytest.mark.xdist_group("systems")


def test_perf_5_10_is_passed_over_for_the_ledger(debian_11, puppet, spawn, tmp_path):
    need_perf()
    settings = os.environ | {"PERF": str(debian.wrapped(debian_11, "perf_5.10", tmp_path / "perf"))}
    done = poireau("doctor", status=1, env=settings)
    assert "5.10" in line_of("perf", done)
    assert "lacks the control commands" in line_of("recording", done)
    host = puppet()
    watch = Watch(spawn, host.pid, env=settings)
    assert "ping and stop. Set PERF to a newer perf. Following the ledger instead" in watch.said
    host.tell("a", 3)
    assert samples_in(watch.ask(signal.SIGINT), "leak_a") == 3
    watch.finish()
