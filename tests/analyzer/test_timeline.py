"""The past of the whole heap."""

import time

import pytest

from tests.analyzer.test_perf_text import event
from tests.support import profile

MB, ORIGIN = 10**6, (16384, 99)


def spike(seconds):
    """20 MB for 1,000 s, and 300 MB more for a while in the middle."""
    return "".join(
        [
            event("malloc", 1, 1, 20 * MB, *ORIGIN, time=0, frames=["table", "main"]),
            event("malloc", 2, 2, 300 * MB, *ORIGIN, time=500, frames=["batch", "main"]),
            event("free", 2, 2, 300 * MB, *ORIGIN, time=500 + seconds),
            event("malloc", 3, 3, MB, *ORIGIN, time=1000, frames=["table", "main"]),
        ]
    )


@pytest.mark.parametrize("seconds", [0.5, 100])
@pytest.mark.parametrize("view", ["live", "peak"])
def test_a_spike_that_left_nothing_behind_is_in_the_levels(seconds, view):
    report = profile("report", "--view", view, input=spike(seconds))
    levels = report["levels"]
    assert max(level["highest_bytes"] for level in levels) == report["peak_bytes"] == 320 * MB
    area = sum(level["bytes"] for level in levels) / len(levels) * 1000
    assert area == pytest.approx(20 * MB * 1000 + 300 * MB * seconds, rel=0.001)
    outside = [level for level in levels if not 380 < level["seconds_ago"] < 520]
    assert {level["highest_bytes"] for level in outside} == {20 * MB}


def test_the_peak_view_says_how_long_the_whole_observation_was():
    report = profile("report", "--view", "peak", input=spike(1))
    assert report["observed_seconds"] == report["processes"][0]["observed_seconds"] == 1000
    assert max(site["oldest_seconds"] for site in report["sites"]) == 500


def test_a_steady_leak_is_a_slope_however_coarse_its_old_history():
    events = [event("malloc", 1, 1, MB, *ORIGIN, time=0), event("free", 1, 1, MB, *ORIGIN, time=0)]
    events += (event("malloc", n + 2, n, MB, *ORIGIN, time=n) for n in range(1001))
    report = profile("report", input="".join(events))
    for level in (*report["levels"], *report["findings"][0]["history"]):
        assert level["bytes"] == pytest.approx((1001 - level["seconds_ago"]) * MB, abs=10 * MB)


def test_one_snapshot_shows_a_spike_that_nobody_watched(puppet):
    host = puppet()
    host.tell("a", 20)
    for words in (("b", 300), ("b", 13), ("free", 313)):
        host.tell(*words)
        time.sleep(0.4)
    levels = profile("snapshot", host.pid)["levels"]
    assert max(level["highest_bytes"] for level in levels) == pytest.approx(333 * MB, rel=0.01)
    assert levels[-1]["bytes"] == pytest.approx(20 * MB, rel=0.01)
