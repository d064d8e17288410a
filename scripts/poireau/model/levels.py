"""Finds growth in blocks that are replaced as they go: a vector that doubles, or a backlog."""

from bisect import bisect_left
from itertools import accumulate, pairwise
from math import sqrt
from statistics import fmean
from typing import NamedTuple

from poireau.model.course import Course
from poireau.model.history import LIFETIMES

_PARTS = 24
_LEAST_SHARE = 0.15  # of the level; load moves it by less than that all the time


class Rise(NamedTuple):
    start: float
    bytes_per_second: float
    is_sure: bool


def _falls(course: Course, means: list[float]) -> float:
    """The bytes given back, beyond what sampling explains."""
    return sum(max(a - b - sqrt(course.grain * max(a, 0)), 0) for a, b in pairwise(means))


def _deepest_fall(course: Course, seconds: float) -> float:
    """How far it has been seen to wander, over some thirty such stretches."""
    means = course.means(max(course.seconds - 30 * seconds, 0), 4 * _PARTS)
    return max(top - mean for top, mean in zip(accumulate(means, max), means, strict=True))


def _was_reached(course: Course, start: float, level: float) -> bool:
    """Whether it came as high before, and fell back. Spikes that still happen are left out."""
    lately = course.seconds - (course.seconds - start) / _PARTS, course.seconds
    spikes = max(course.ceiling.mean(*lately) - course.level.mean(*lately), 0)
    return course.ceiling.highest(0, start) - spikes > level


def climb(course: Course, start: float, z: float) -> Rise | None:
    """A level that rose in every part of the time since `start`, to a new height."""
    seconds = course.seconds - start
    gain, variance = course.gain(start, seconds / 6)
    if gain <= max(2.5 * sqrt(variance), 0):
        return None
    means = course.means(start, _PARTS)
    if gain < _LEAST_SHARE * means[-1] or _was_reached(course, start, means[-1] - 0.3 * gain):
        return None
    late, late_variance = course.gain(start + 0.7 * seconds, 0.1 * seconds)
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
        and _falls(course, means) <= gain / 16
        and _deepest_fall(course, seconds) < gain / 2
    )
    return Rise(start, gain / (seconds * 5 / 6), is_sure)


def doubling(course: Course, shortest: float) -> Rise | None:
    """Large blocks that replaced ever smaller and briefer ones, and whose turn is not overdue."""
    heaviest = max(course.weights)
    if course.variances[course.weights.index(heaviest)] > (0.3 * heaviest) ** 2:
        return None  # it is heavy by chance
    blocks = [(t, w) for t, w in zip(course.times, course.weights, strict=True) if w > heaviest / 2]
    size, born = sum(weight for _, weight in blocks), blocks[len(blocks) // 2][0]
    freed = [a - b for a, b in pairwise(course.freed_beyond)]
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
    wait = LIFETIMES[last + 1] * course.stretch
    start = max(born - fmean(LIFETIMES[last : last + 2]) * factor / (factor - 1), 0)
    lateness = (course.seconds - born) / (1.1 * factor * wait)
    if lateness > 1.5 or course.seconds - start < shortest or born <= start:
        return None
    means = course.means(start, _PARTS)
    if course.held - means[0] < size / 2 or _falls(course, means) > size / 16:
        return None
    if _was_reached(course, start, course.held - size / 8):
        return None
    return Rise(start, size / factor / (born - start), lateness <= 1)
