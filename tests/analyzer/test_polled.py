"""Verdicts on a heap of which only levels at moments are known."""

import random
from itertools import pairwise

import pytest

from poireau.analysis.growth import polled
from poireau.analysis.growth.series import Births, Track, Window
from poireau.model.estimates import Amount
from poireau.model.events import Turnover
from poireau.model.history import Polled
from poireau.model.polls import Polls, Sums
from poireau.model.stacks import Stack
from poireau.runtimes.go.reader import GOROUTINES, OBJECTS

PERIOD, STACK = 512 * 1024, Stack()


def sampled(count):
    amount = Amount()
    amount.add_similar(count, 64 * count, PERIOD)
    return amount


def polls_of(levels, heap=OBJECTS, *, late=False, resident=lambda n: 0):
    """`levels` has what is live and what has been freed, each second."""
    polls = None
    for n, (live, freed) in enumerate(levels):
        sums = Sums(heap, {STACK: live}, {STACK: freed}, PERIOD, float(n), late)
        polls = polls or Polls(sums)
        polls.add(sums, resident(n))
    return polls


def verdict(*args, **options):
    polls = polls_of(*args, **options)
    track = Track(None, Window(0, 1), Births.of(()), Turnover(), [Polled(polls, STACK)])
    return polled.judge([track], 1)


def leak(readings, each=10, start=0):
    return [(sampled(start + each * n), Amount()) for n in range(1, readings + 1)]


def test_a_small_leak_shows_on_top_of_a_large_old_one():
    found = verdict(leak(8, each=5, start=10_000))
    assert found.growing
    assert found.bytes_per_second == pytest.approx(5 * PERIOD, rel=0.01)


def test_a_line_that_has_gained_and_freed_nothing_is_not_called_steady():
    assert verdict([(sampled(count), Amount()) for count in (5, 5, 5, 6, 6, 6)]).growing is None
    assert verdict([(sampled(5), Amount())] * 6).growing is False


def test_too_few_levels_give_no_verdict():
    assert verdict(leak(polled.FEWEST_POLLS - 1, each=100)).growing is None
    assert verdict(leak(polled.FEWEST_POLLS, each=100)).growing


@pytest.mark.parametrize(("readings", "lifetime"), [(5, 1), (8, 4), (20, 2), (20, 30)])
def test_a_full_cache_is_seldom_called_growing(readings, lifetime):
    generator, alarms = random.Random(readings + lifetime), 0
    for _ in range(200):
        born = (
            generator.uniform(-lifetime, readings) for _ in range(40 * readings // lifetime + 40)
        )
        births = list(born)
        levels = [
            (
                sampled(sum(n - lifetime < t <= n for t in births)),
                sampled(sum(t <= n - lifetime for t in births)),
            )
            for n in range(readings)
        ]
        alarms += bool(verdict(levels).growing)
    assert alarms <= 2


def test_after_an_attach_growth_needs_rss_to_confirm_it():
    assert verdict(leak(8), late=True).growing is None
    assert verdict(leak(8), late=True, resident=lambda n: 10 * PERIOD * n).growing


def test_goroutines_are_judged_by_their_number_and_not_their_stacks():
    def some(count, size):
        return Amount(count, count * size, count * size, 0, count), Amount()

    assert verdict([some(500, 2048 * n) for n in range(1, 21)], GOROUTINES).growing is False
    assert not verdict([some(5 + n // 4, 2048) for n in range(20)], GOROUTINES).growing
    shrinking = [some(1000 + 20 * n, 8192 if n % 2 else 2048) for n in range(21)]
    assert verdict(shrinking, GOROUTINES).bytes_per_second == pytest.approx(20 * 2048, rel=0.1)


def test_a_long_watch_keeps_few_polls_over_the_whole_time():
    times = [poll.time for poll in polls_of(leak(2000)).kept]
    assert len(times) < 100
    assert (times[0], times[-1]) == (0, 1999)
    assert max(b - a for a, b in pairwise(times)) < 100
