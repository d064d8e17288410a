"""The one test for growth: a leak is a floor that keeps rising, at some time scale, up to now.

The floor at a moment is the lowest reading from then on, so it is a staircase. Over one window:

1. It rose by more than noise. The noise is that of sampling, or the deepest fall that the readings
   have shown, whichever is larger.
2. It kept rising. Its three largest steps count for little more than the fourth, so a start-up and
   a load or two count for nothing. Its first and last quarters have fair shares; it is not fading.
3. Up to now. The next step is not overdue. The usual wait is that seen from a random moment,
   sum(gap²) / sum(gap). That is twice the mean gap for random samples, one gap for regular bursts,
   and a third of the next gap for anything that doubles. So one multiple of it serves all three.

Windows end now, and shrink from the whole time to the shortest. A normal tail falls as exp(-z²/2),
so n verdicts together are as safe as one if z² is raised by 2 ln n (Bonferroni).
docs/verdicts.md has the measured error rates.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from math import inf, log, sqrt
from operator import attrgetter, mul, sub
from typing import NamedTuple

from poireau.analysis.growth.constants import Rules


class Reading(NamedTuple):
    time: float
    bytes: float  # or a count of anything else
    variance: float = 0.0  # from sampling or rounding; how it wanders is seen from the readings
    lasting: float = 0.0  # the part of the variance that all later readings share


class Rise(NamedTuple):
    """What the floor did over one window."""

    start: float
    bytes_per_second: float
    steps: int
    score: float  # in standard errors
    lateness: float  # the next step is overdue above 1
    first_share: float  # of the gain, in the first quarter of the rise
    last_share: float
    is_fading: bool  # as a table's gain does when it fills

    def is_growth(self, needed: float) -> bool:
        is_spread = self.first_share <= Rules.first_share and self.last_share >= Rules.last_share
        return self.score >= needed and is_spread and self.lateness <= 1


def needed_score(comparisons: int) -> float:
    return sqrt(Rules.score**2 + 2 * log(comparisons))


def shortest_growth(uptime: float) -> float:
    """Anything briefer is more likely one piece of work: 1 s in 16 s, 21 minutes in a month."""
    return float(min(Rules.shortest_factor * uptime**Rules.shortest_power, uptime / 2))


def lengths(longest: float, shortest: float) -> Iterator[float]:
    """Of the windows."""
    while longest > shortest > 0:
        yield longest
        longest *= Rules.shrink
    yield shortest


def _deepest_fall(levels: Sequence[float]) -> float:
    return float(max(map(sub, accumulate(levels, max), levels)))


def _noise(readings: Sequence[Reading], peak: float = 0.0, share: float = 1.0) -> float:
    """The standard error of a share of the gain from the first reading to the last."""
    first, last = readings[0], readings[-1]
    variance = max(first.variance + last.variance - 2 * first.lasting, 0)
    fall = _deepest_fall([peak, *(reading.bytes for reading in readings)])
    return max(sqrt(share * variance), Rules.fall * fall)


def may_have_risen(first: Reading, last: Reading) -> bool:
    """Cheap, so that the readings between need not be made."""
    return last.bytes - first.bytes > Rules.doubtful_score * _noise([first, last])


def measure(readings: Sequence[Reading], end: float, peak: float = 0.0) -> Rise | None:
    """For one window. `peak` is the highest level before it."""
    levels = [reading.bytes for reading in readings]
    floor = list(accumulate(reversed(levels), min))[::-1]
    rose = [n for n in range(1, len(floor)) if floor[n] > floor[n - 1]]
    times, heights = [readings[n].time for n in rose], [floor[0], *(floor[n] for n in rose)]
    if len(times) < Rules.steps or (span := times[-1] - times[0]) <= 0:
        return None
    edges = [0]  # rises that come close together are one step
    while edges[-1] < len(times):
        edges.append(bisect_left(times, times[edges[-1]] + Rules.step_width * span, edges[-1] + 1))
    steps = sorted((heights[b] - heights[a] for a, b in pairwise(edges)), reverse=True)
    if len(steps) < Rules.steps:
        return None
    gain = heights[-1] - heights[0]
    kept = sum(min(step, Rules.largest_step * steps[Rules.steps - 1]) for step in steps)
    if kept < Rules.least_kept * gain:
        return None
    noise = _noise(readings, peak, kept / gain)
    gaps = list(map(sub, times[1:], times))
    wait = sum(map(mul, gaps, gaps)) / span

    def share_before(part: float) -> float:
        return (heights[bisect_left(times, times[0] + part * span)] - heights[0]) / gain

    fifths = [b - a for a, b in pairwise([0, *(share_before(n / 5) for n in range(1, 5)), 1])]
    return Rise(
        times[0],
        gain / max(end - times[0], span + wait),
        len(steps),
        kept / noise if noise > 0 else inf,
        (end - times[-1]) / max(Rules.patience * wait, Rules.pause * span),
        share_before(1 / 4),
        1 - share_before(3 / 4) - Rules.end_bias * _deepest_fall(levels) / gain,
        all(earlier > Rules.fading * later for earlier, later in pairwise(fifths)),
    )


def growth_among(rises: Iterable[Rise | None], comparisons: int) -> Rise | None:
    """The longest window that shows growth and begins like the rest; or else the shortest."""
    needed, found = needed_score(comparisons), None
    for rise in filter(None, rises):
        if rise.is_fading:  # a shorter window would pass by chance
            break
        if rise.is_growth(needed):
            found = rise
            if Rules.even[0] <= rise.first_share <= Rules.even[1]:
                break
    return found


def _lows(readings: Sequence[Reading], length: float) -> list[Reading]:
    """The lowest in each part of a window, since what is in flight only ever adds."""
    end = readings[-1].time
    parts = groupby(readings, lambda reading: (end - reading.time) * Rules.parts // length)
    return [min(part, key=attrgetter("bytes")) for _, part in parts]


def find_growth(readings: Sequence[Reading], comparisons: int = 1) -> Rise | None:
    """For a source that has only levels at moments, oldest first. It takes five or more.

    `comparisons` is how many verdicts are being given at once.
    """
    if len(readings) <= Rules.steps or (seconds := readings[-1].time - readings[0].time) <= 0:
        return None
    # The process may be far older than the readings, so a brief rise in them says little.
    end, shortest = readings[-1].time, Rules.shortest_watched * seconds

    def over(length: float) -> Rise | None:
        first = bisect_left(readings, end - length, key=attrgetter("time")) * (length < seconds)
        peak = max(reading.bytes for reading in _lows(readings[: first + 1], length))
        rise = measure(_lows(readings[first:], length), end, peak)
        return rise if rise and end - rise.start >= shortest else None

    return growth_among(map(over, lengths(seconds, shortest)), comparisons)


def slowest_visible(readings: Sequence[Reading], comparisons: int = 1) -> float:
    """The smallest steady gain a second that `find_growth` could have told from their noise."""
    if len(readings) <= Rules.steps or (seconds := readings[-1].time - readings[0].time) <= 0:
        return inf
    return needed_score(comparisons) * _noise(_lows(readings, seconds)) / seconds
