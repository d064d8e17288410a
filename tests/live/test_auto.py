"""What a period that moves does to intervals, and to the sight of a small leak."""

from statistics import fmean

from bench import intervals
from poireau.units import KIB, MIB
from tests.support import profile, sites_of


def test_limits_hold_while_the_period_moves_over_512_to_1():
    found = intervals.outcomes(range(8))
    assert len(found["a site"]) > 100
    assert fmean(found["a site"]) >= 0.93
    assert fmean(holds for name in found if name != "a site" for holds in found[name]) >= 0.93


def test_large_buffers_that_come_and_go_leave_small_blocks_finely_sampled(puppet):
    host = puppet("auto")
    for _ in range(10):
        host.tell("churn", 3000, 256 * KIB)
        host.tell("a", 200, 1000)
    report = profile("snapshot", host.pid)
    assert report["unseen_bytes"] > 3 * MIB  # the buffers were sampled far more coarsely
    [site] = sites_of(report, "leak_a")
    assert site["samples"] >= 12  # 2 MB would draw one or none at the buffers' period
    assert site["bytes"] / 3 < 2_000_000 < site["bytes_high"] * 1.5
