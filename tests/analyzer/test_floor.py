"""The growth test, on sources that have only levels at moments."""

from random import Random

import pytest

from poireau.analysis.growth.floor import Reading, find_growth, slowest_visible

MIB = 2**20


def watched(level, seed=0, noise=0.1, count=41):
    """Ten seconds of a level in MiB."""
    random, times = Random(seed), [10 * n / (count - 1) for n in range(count)]
    return [Reading(500 + t, (100 + level(t) + random.gauss(0, noise)) * MIB) for t in times]


@pytest.mark.parametrize(
    ("level", "rate"),
    [
        (lambda t: t, 1),
        (lambda t: 2 * (t // 1.5), 2 / 1.5),
        (lambda t: 50 * min(t, 1) + t, 1),
        (lambda t: max(t - 5, 0), 1),
        (lambda t: t + 40 * (round(4 * t) % 2), 1),
    ],
    ids=["steady", "in steps", "after a start-up", "begun late", "under spikes"],
)
def test_a_rising_floor_is_found_with_its_rate(level, rate):
    rises = [find_growth(watched(level, seed, count=81)) for seed in range(20)]
    assert all(rises)
    assert sorted(rise.bytes_per_second / MIB for rise in rises)[10] == pytest.approx(rate, rel=0.3)


@pytest.mark.parametrize(
    "level",
    [
        lambda t: 0,
        lambda t: 30 * (t > 7),
        lambda t: 30 * (t > 3) + 30 * (t > 9),
        lambda t: min(t, 6),
        lambda t: 5 * (t % 3.5),
        lambda t: -t,
        lambda t: -30 * 0.5**t,
    ],
    ids=["flat", "a load", "two loads", "stopped", "batches", "shrinking", "filling up"],
)
def test_look_alikes_are_not(level):
    assert sum(bool(find_growth(watched(level, seed))) for seed in range(50)) <= 1


def test_a_gain_must_exceed_the_stated_variance():
    readings = [Reading(n, 1000 + n, 100) for n in range(10)]
    assert not find_growth(readings)
    assert find_growth([reading._replace(variance=1) for reading in readings])
    faster = 1.2 * slowest_visible(readings)
    assert find_growth([Reading(n, 1000 + faster * n, 100) for n in range(10)])


def test_too_few_readings_show_nothing():
    for readings in [], [Reading(n, n) for n in range(4)], [Reading(1, n) for n in range(9)]:
        assert not find_growth(readings)
        assert slowest_visible(readings) == float("inf")
