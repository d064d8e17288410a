"""Finds growth in blocks that are replaced as they go: a vector that doubles, or a backlog."""

from bisect import bisect_left
from itertools import accumulate, pairwise
from math import sqrt
from statistics import fmean
from typing import NamedTuple

from poireau.analysis.growth.series import LiveSeries
from poireau.model.history import LIFETIMES

_PARTS = 24
_LEAST_SHARE = 0.15  # of the level; load moves it by less than that all the time


class Rise(NamedTuple):
    start: float
    bytes_per_second: float
    is_sure: bool


def _falls(series: LiveSeries, means: list[float]) -> float:
    """The bytes given back, beyond what sampling explains."""
    return sum(
        max(a - b - sqrt(series.variance_per_byte * max(a, 0)), 0) for a, b in pairwise(means)
    )


def _deepest_fall(series: LiveSeries, seconds: float) -> float:
    """How far it has been seen to wander, over some thirty such stretches."""
    means = series.means(max(series.seconds - 30 * seconds, 0), 4 * _PARTS)
    return max(top - mean for top, mean in zip(accumulate(means, max), means, strict=True))


def _was_reached(series: LiveSeries, start: float, level: float) -> bool:
    """Whether it came as high before, and fell back. Spikes that still happen are left out."""
    lately = series.seconds - (series.seconds - start) / _PARTS, series.seconds
    spikes = max(series.ceiling.mean(*lately) - series.level.mean(*lately), 0)
    return series.ceiling.highest(0, start) - spikes > level


def climb(series: LiveSeries, start: float, z: float) -> Rise | None:
    """A level that rose in every part of the time since `start`, to a new height."""
    seconds = series.seconds - start
    gain, variance = series.gain(start, seconds / 6)
    if gain <= max(2.5 * sqrt(variance), 0):
        return None
    means = series.means(start, _PARTS)
    if gain < _LEAST_SHARE * means[-1] or _was_reached(series, start, means[-1] - 0.3 * gain):
        return None
    late, late_variance = series.gain(start + 0.7 * seconds, 0.1 * seconds)
    quarters = [fmean(means[n : n + _PARTS // 4]) for n in range(0, _PARTS, _PARTS // 4)]
    least = min(b - a for a, b in pairwise(quarters))
    if least < 0.1 * gain or late < 0.05 * gain:
        return None
    # Few samples cannot prove the last rise alone. A straight line that it fits will do instead.
    noise = 1.5 * sqrt(late_variance)
    is_straight = least >= 0.14 * gain and 0.12 * gain < noise and late >= 0.24 * gain - noise
    is_sure = (
        gain >= (z - 0.5 * is_straight) * sqrt(variance)
        and (is_straight or late >= max(0.12 * gain, noise))
        and _falls(series, means) <= gain / 16
        and _deepest_fall(series, seconds) < gain / 2
    )
    return Rise(start, gain / (seconds * 5 / 6), is_sure)


def doubling(series: LiveSeries, shortest: float) -> Rise | None:
    """Large blocks that replaced ever smaller and briefer ones, and whose turn is not overdue."""
    heaviest = max(series.weights)
    if series.variances[series.weights.index(heaviest)] > (0.3 * heaviest) ** 2:
        return None  # it is heavy by chance
    blocks = [(t, w) for t, w in zip(series.times, series.weights, strict=True) if w > heaviest / 2]
    size, born = sum(weight for _, weight in blocks), blocks[len(blocks) // 2][0]
    freed = [a - b for a, b in pairwise(series.freed_beyond)]
    last = max((n for n in range(1, len(freed)) if freed[n] > size / 5), default=0)
    briefest = max(bisect_left(LIFETIMES, LIFETIMES[last] / 24), 1)
    earlier = [n for n in range(last, briefest - 1, -1) if freed[n] > size / 100][:3]
    if len(earlier) < 3 or freed[earlier[-1]] > size / 2.5:
        return None
    # Each lasted as long as it took to fill, which a buffer for the largest request does not.
    paces = [freed[n] / LIFETIMES[n] for n in earlier]
    if max(paces) > 3 * min(paces) or freed[last] > size / 1.3:
        return None
    factor = min(max(size / freed[last], 1.5), 4)
    wait = LIFETIMES[last + 1] * series.stretch
    start = max(born - fmean(LIFETIMES[last : last + 2]) * factor / (factor - 1), 0)
    lateness = (series.seconds - born) / (1.1 * factor * wait)
    if lateness > 1.5 or series.seconds - start < shortest or born <= start:
        return None
    means = series.means(start, _PARTS)
    if series.held - means[0] < size / 2 or _falls(series, means) > size / 16:
        return None
    if _was_reached(series, start, series.held - size / 8):
        return None
    return Rise(start, size / factor / (born - start), lateness <= 1)
