"""Three ways to read a floor from sampled stacks. Each is blind to something that another sees."""

from collections.abc import Iterator
from itertools import pairwise
from math import sqrt
from statistics import fmean, median

from poireau.analysis.growth import floor
from poireau.analysis.growth.constants import Rules
from poireau.analysis.growth.floor import Reading, Rise
from poireau.analysis.growth.series import LiveSeries
from poireau.model.history import LIFETIMES


def horizon(series: LiveSeries, first: int) -> float | None:
    """The time before which the survivors from `first` on far outweigh equally old deaths."""
    for age, freed in series.freed_beyond:
        end = series.seconds - age * series.stretch
        last = series.index(end) if age else len(series.times)
        if last <= first:
            break
        if freed * Rules.survivors_per_death <= series.bytes_of(first, last):
            return end
    return None


def _without_outliers(series: LiveSeries, first: int, last: int, end: float, rise: Rise) -> Rise:
    """A sample from a spell of long periods adds more noise than bytes. Scaled down to the usual
    noise it still gives a lower bound, so the better score of the two counts."""
    errors = [sqrt(max(each, 0)) for each in series.variances[first:last][: Rules.most_births + 1]]
    if len(errors) > Rules.most_births or max(errors) <= Rules.outlier * (usual := median(errors)):
        return rise
    found = [Reading(series.times[first], 0)]
    for index, error in enumerate(errors, first):
        size = found[-1].bytes + series.weights[index] * (usual / error if error > usual else 1)
        variance = found[-1].variance + min(error, usual) ** 2
        found.append(Reading(series.times[index], size, variance, variance))
    other = floor.measure(found, end)
    is_better = other and other.score > rise.score
    return other._replace(bytes_per_second=rise.bytes_per_second) if other and is_better else rise


def survivors(series: LiveSeries, shortest: float) -> Iterator[Rise | None]:
    """The bytes born by each moment that still live. Churn and batches only shorten the horizon."""
    starts = (series.seconds - length for length in floor.lengths(series.seconds, shortest))
    for first in dict.fromkeys(map(series.index, starts)):
        if len(series.times) - first < Rules.steps:
            break
        start, end = series.times[first], horizon(series, first)
        if end is None or series.seconds - end > Rules.longest_horizon * (series.seconds - start):
            continue
        last = len(series.times) if end == series.seconds else series.index(end)
        counts = [*range(first, last, (last - first) // Rules.most_births + 1), last]
        times = [start, *(series.times[count - 1] for count in counts[1:])]
        held = map(series.oldest, counts)
        rise = floor.measure(
            [Reading(t, b, v, v) for t, (b, v) in zip(times, held, strict=True)], end
        )
        yield rise and _without_outliers(series, first, last, end, rise)


def _level(series: LiveSeries, start: float, end: float) -> Reading:
    mean, middle = series.level.mean(start, end), (start + end) / 2
    kept, lasting = series.oldest(series.index(middle))
    replaced = max(mean - kept, 0.0)
    variance = lasting + series.variance_per_byte * replaced + (Rules.load * replaced) ** 2
    return Reading(end, mean, variance, lasting)


def _peak(series: LiveSeries, start: float, width: float) -> float:
    """The highest level before `start`, less the spikes that still happen."""
    lately = series.seconds - width, series.seconds
    spikes = max(series.ceiling.mean(*lately) - series.level.mean(*lately), 0)
    return series.ceiling.highest(0, start) - spikes


def _turns_over(series: LiveSeries) -> bool:
    """A full cache's blocks are half as old as its dead were. A backlog's are as old.

    The median is not moved by a few blocks from the start-up.
    """
    if len(series.times) < Rules.fewest_samples:
        return False
    return series.in_lifetimes(series.seconds - median(series.times)) < Rules.turning


def outlives_garbage(series: LiveSeries) -> bool:
    """A collector tells of deaths late, so they can hide survivors that are far older."""
    age = series.seconds - fmean(series.times)
    return series.is_collected and series.in_lifetimes(age) > Rules.outliving


def levels(series: LiveSeries, shortest: float) -> Iterator[Rise | None]:
    """The history's level. It sees a backlog, whose blocks are all freed, but ever later."""
    if _turns_over(series):
        return
    for length in floor.lengths(series.seconds, shortest):
        start, width = series.seconds - length, length / Rules.parts
        parts = list(pairwise(start + n * width for n in range(Rules.parts + 1)))
        first, last = (_level(series, *parts[n]) for n in (0, -1))
        if series.is_collected:  # garbage piles up too, but only survivors are left at the end
            last = last._replace(bytes=min(last.bytes, series.held))
        if floor.may_have_risen(first, last):
            between = (Reading(part[1], series.level.mean(*part)) for part in parts[1:-1])
            readings = [first, *between, last]
            rise = floor.measure(readings, series.seconds, _peak(series, start, width))
            yield rise if rise and rise.steps >= Rules.level_steps else None


def forerunners(series: LiveSeries, shortest: float) -> Iterator[Rise | None]:
    """The sizes that a vector has had, which an old history is too coarse to show.

    Each block was born as the one before it died, so their lifetimes date them.
    """
    heaviest = max(series.weights)
    blocks = [n for n, weight in enumerate(series.weights) if weight > heaviest / 2]
    size, variance = (sum(of[n] for n in blocks) for of in (series.weights, series.variances))
    readings = [Reading(born := series.times[blocks[len(blocks) // 2]], size, variance)]
    for lifetime, freed in reversed(list(zip(LIFETIMES[1:], series.freed, strict=False))):
        if freed:
            born -= lifetime * series.stretch
            variance = series.variance_per_byte * freed + (Rules.load * freed) ** 2
            readings.insert(0, Reading(born, freed, variance))
    if len(readings) > Rules.steps:
        yield floor.measure(readings, series.seconds)
