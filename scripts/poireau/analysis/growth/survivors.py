"""Finds growth in blocks that are never freed.

A survivor is evidence once it is older than nearly every block that was freed. Churn, batches and
caches at the same site set that horizon, and are otherwise invisible here. What is left must have
been born at several separate times, up to the horizon.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import exp, log
from operator import mul, sub
from statistics import fmean
from typing import NamedTuple

from poireau.analysis.growth.series import LiveSeries
from poireau.model.estimates import UNSEEN_PERIODS
from poireau.model.history import LIFETIMES

FEWEST_BURSTS = 4
DOUBTFUL = 1.5  # a lateness up to this is no proof that growth has stopped
_SURVIVORS_PER_DEATH = 7
_LONGEST_HORIZON = 0.3  # of the stretch
_BURST = 0.1  # births within this share of the stretch count as one
_PAUSE = 0.1  # load may stop for this share of it
_MOST_BIRTHS = 128  # beyond this, evenly spaced ones stand for the rest
_BINS = 12


class Stretch(NamedTuple):
    """The survivors from some birth up to the horizon."""

    start: float
    end: float
    bursts: int
    evidence: float  # samples, less those in outsize bursts and those that deaths offset
    lateness: float  # the next birth is overdue above 1
    is_even: bool  # its beginning is like the rest
    bytes_per_second: float


def horizon(series: LiveSeries, first: int) -> tuple[float, float] | None:
    """The time before which survivors from `first` on far outnumber deaths; and those deaths."""
    turnover = series.turnover
    usual = turnover.lifetime / (turnover.freed.samples or 1)
    for lifetime, freed in zip(LIFETIMES, series.freed_beyond, strict=True):
        # The first class is wide for a short job.
        age = min(lifetime, 10 * usual) if lifetime == LIFETIMES[1] and not freed else lifetime
        end = series.seconds - age * series.stretch
        last = series.index(end) if age else len(series.times)
        if last <= first:
            break
        held = series.bytes_of(first, last)
        if freed * _SURVIVORS_PER_DEATH <= held:
            return end, freed / held * (last - first)
    return None


def _bursts(times: Sequence[float], width: float) -> list[int]:
    sizes, index = [], 0
    while index < len(times):
        end = max(bisect_left(times, times[index] + width), index + 1)
        sizes.append(end - index)
        index = end
    return sorted(sizes, reverse=True)


def _share(series: LiveSeries, first: int, middle: int, last: int) -> tuple[float, float]:
    """Of the samples and of the bytes, which differ when the period has moved."""
    middle = min(max(middle, first), last)
    size = series.bytes_of(middle, last) / series.bytes_of(first, last)
    return (last - middle) / (last - first), size


def _stretch(series: LiveSeries, first: int) -> Stretch | None:
    start, found = series.times[first], horizon(series, first)
    if not found or series.seconds - found[0] > _LONGEST_HORIZON * (series.seconds - start):
        return None
    end, deaths = found
    last = len(series.times) if end == series.seconds else series.index(end)
    step = (last - first) // _MOST_BIRTHS + 1
    times = [*series.times[first : last - 1 : step], series.times[last - 1]]
    span = times[-1] - start
    if len(times) < 3 or span <= 0 or end <= start:
        return None
    sizes = _bursts(times, _BURST * span)
    largest = 2 * sizes[:FEWEST_BURSTS][-1]
    evidence = sum(min(size * step, largest * step) for size in sizes) - 3 * deaths
    # The usual wait is that seen from a random moment. One long wait sets no pattern.
    *gaps, longest = sorted(map(sub, times[1:], times))
    usual = sum(map(mul, gaps, gaps)) / (sum(gaps) or 1)
    patience = max(min(3.5 * usual, max(1.5 * longest, 6 * span / len(times))), _PAUSE * span)
    rate = series.bytes_of(first, last) / max(end - start, span + usual)
    # A stray or two do not revive what has stopped.
    lately = min(max(patience, (end - start) / 3), end - start)
    recent = _share(series, first, series.index(end - lately), last)
    lateness = max((end - times[-1]) / patience, 0.2 * lately / (end - start) / max(*recent, 1e-9))
    if rate * (end - times[-1]) < UNSEEN_PERIODS * series.period:  # it may have been raised
        lateness = min(lateness, DOUBTFUL)
    # Two or three long loads, far apart, are not many bursts.
    loads = 2 + sum(gap > span / 20 for gap in gaps)
    bursts = min(len(sizes), loads) if longest > span / 4 else len(sizes)
    later = _share(series, first, series.index(start + (end - start) / 4), last)
    is_even = any(0.55 <= share <= 0.9 for share in later)
    return Stretch(start, end, bursts, evidence, lateness, is_even, rate)


def stretches(series: LiveSeries, starts: Sequence[float], shortest: float) -> Iterator[Stretch]:
    for first in dict.fromkeys(map(series.index, starts)):
        if len(series.times) - first < 4 or series.seconds - series.times[first] < shortest:
            break
        if stretch := _stretch(series, first):
            yield stretch


def levels_off(series: LiveSeries, stretch: Stretch) -> bool:
    """Whether births die away as a table's do when it fills, rather than settle at some rate."""
    start = stretch.start + (stretch.end - stretch.start) / 8
    edges = [start + (stretch.end - start) * n / _BINS for n in range(_BINS + 1)]
    sizes = [series.bytes_of(series.index(a), series.index(b)) for a, b in pairwise(edges)]
    samples = series.index(stretch.end) - series.index(start)
    if not samples or 3 * sum(sizes[-4:]) > sum(sizes[:4]):
        return False
    # Real load is never as even as a model's, so more samples are no more convincing.
    counts = [size / sum(sizes) * min(samples, 400) for size in sizes]

    def fit(heights: list[float]) -> float:
        return sum(map(mul, counts, map(log, heights))) - sum(counts) * log(sum(heights))

    def decaying(rate: float) -> float:
        return fit([exp(-rate * n / _BINS) for n in range(_BINS)])

    def settled(at: int) -> float:
        """One rate from there on. Before it, another or any at all, at a price for each."""
        rest = [max(fmean(counts[at:]), 0.1)] * (_BINS - at)
        free = fit([max(count, 0.1) for count in counts[:at]] + rest) - 1.5 * at
        return max(free, fit([max(fmean(counts[:at]), 0.1)] * at + rest) - 1.5)

    slowing = max(*map(settled, range(1, _BINS - 2)), *map(decaying, (0, 1, 1.5, 2)))
    return max(map(decaying, (2.7, 3.3, 4, 5, 6, 8, 10, 14))) > slowing + 0.7
