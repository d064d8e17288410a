"""What is known of how some stacks' live bytes came to be, on one axis of time."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, islice, pairwise, zip_longest
from math import exp, inf
from operator import le, mul, sub
from typing import NamedTuple

from poireau.analysis.growth.constants import Rules
from poireau.model.events import Turnover
from poireau.model.history import LIFETIMES, History
from poireau.model.process import Process
from poireau.model.samples import Sample, column

_MOST_STEPS = 256


class Window(NamedTuple):
    """The time for which a process was observed."""

    end: float
    seconds: float


class Births(NamedTuple):
    """Live samples, oldest first."""

    times: Sequence[float]
    weights: Sequence[float]
    variances: Sequence[float]

    @staticmethod
    def of(samples: Sequence[Sample]) -> "Births":
        if None in (times := column(samples, "time")):
            return Births.of([sample for sample in samples if sample.time is not None])
        weights, sizes = column(samples, "weight"), column(samples, "size")
        return _in_order(times, weights, array("d", map(mul, weights, map(sub, weights, sizes))))


def _doubles(values: Sequence[float]) -> Sequence[float]:
    return values if type(values) is array else array("d", values)


def _in_order(times: Sequence[float], *others: Sequence[float]) -> Births:
    if len(times) < 2 or all(map(le, times, islice(times, 1, None))):
        return Births(_doubles(times), *map(_doubles, others))
    order = array("L", sorted(range(len(times)), key=times.__getitem__))
    return Births(*(array("d", [each[at] for at in order]) for each in (times, *others)))


class Track(NamedTuple):
    """One stack in one process."""

    process: Process
    window: Window
    births: Births
    turnover: Turnover
    histories: Sequence[History]
    misses_frees: bool = False  # so some of its births may be of blocks that are gone
    is_collected: bool = False  # so its histories include garbage


class _Steps:
    """A function of time that starts at 0, from its changes."""

    def __init__(self, changes: list[tuple[float, float]]) -> None:
        changes = [(0.0, 0.0), *sorted(changes)]
        self._times = [time for time, _ in changes]
        self._values = list(accumulate(change for _, change in changes))
        widths = map(sub, self._times[1:], self._times)
        self._areas = list(accumulate(map(mul, self._values, widths), initial=0.0))

    def _area(self, time: float) -> float:
        index = max(bisect_right(self._times, time) - 1, 0)
        return self._areas[index] + self._values[index] * (time - self._times[index])

    def mean(self, start: float, end: float) -> float:
        return (self._area(end) - self._area(start)) / (end - start)

    def highest(self, start: float, end: float) -> float:
        first, last = bisect_right(self._times, start) - 1, bisect_left(self._times, end)
        return max(self._values[max(first, 0) : last], default=0.0)


class LiveSeries:
    """Time runs from 0 to `seconds`, which is now.

    Shorter lives are stretched to the longest, or each new worker's start-up would be a step up.
    """

    def __init__(self, tracks: Sequence[Track], *, stretched: bool = True) -> None:
        self.tracks, self._is_stretched = tracks, stretched
        self.seconds = max(track.window.seconds for track in tracks)
        self.stretch = self.seconds / min(track.window.seconds for track in tracks)
        times, weights, variances = array("d"), array("d"), array("d")
        holders = [track for track in tracks if track.births.times]
        for track in holders:
            times.extend(self._on_axis(track.window, track.births.times))
            weights.extend(track.births.weights)
            variances.extend(track.births.variances)
        self.times, self.weights, self.variances = _in_order(times, weights, variances)
        self._bytes = array("d", accumulate(self.weights, initial=0.0))
        self._variances = array("d", accumulate(self.variances, initial=0.0))
        self.period = max(track.process.period for track in tracks)
        self.held = self._bytes[-1]
        self.variance = max(sum(variances), 0.0)
        self.turnover = Turnover()
        for track in tracks:
            if track.turnover.freed.samples:
                self.turnover.merge(track.turnover)

    def _on_axis(self, window: Window, times: Iterable[float]) -> Sequence[float]:
        end, seconds = window.end, self.seconds
        scale = seconds / window.seconds if self._is_stretched else 1
        return array("d", [seconds - (end - time) * scale for time in times])

    def index(self, time: float) -> int:
        """The number of survivors born before then."""
        return bisect_left(self.times, time)

    def bytes_of(self, first: int, end: int) -> float:
        return self._bytes[end] - self._bytes[first]

    def oldest(self, count: int) -> tuple[float, float]:
        """The bytes of that many survivors, and their variance."""
        return self._bytes[count], self._variances[count]

    @cached_property
    def is_collected(self) -> bool:
        return any(track.is_collected for track in self.tracks)

    def in_lifetimes(self, seconds: float) -> float:
        """As a multiple of the freed blocks' mean lifetime. With none freed, that is 1."""
        freed, lifetimes = self.turnover.freed.samples, self.turnover.lifetime
        return seconds * freed / lifetimes if lifetimes else inf if freed else 1

    @cached_property
    def freed(self) -> list[float]:
        """The bytes that histories have seen freed, for each class of LIFETIMES."""
        each = (history.freed for track in self.tracks for history in track.histories)
        return [sum(sizes) for sizes in zip_longest([0.0] * len(LIFETIMES), *each, fillvalue=0.0)]

    @cached_property
    def freed_beyond(self) -> list[tuple[float, float]]:
        """Ages, each with the freed bytes that had lived at least that long.

        Where only the mean lifetime is known, they are taken to be exponential.
        """
        beyond = list(accumulate(reversed(self.freed)))[::-1]
        beyond[0] = max(beyond[0], self.turnover.freed.bytes)
        unsorted = Turnover()
        for track in self.tracks:
            if not track.histories and track.turnover.freed.samples:
                unsorted.merge(track.turnover)
        if unsorted.lifetime > 0 and unsorted.freed.samples:
            mean = unsorted.lifetime / unsorted.freed.samples
            for n in range(1, len(beyond)):
                beyond[n] += unsorted.freed.bytes * exp(-LIFETIMES[n] / mean)
        ages = list(LIFETIMES)
        if self.turnover.freed.samples and not any(self.freed[1:]):  # that class is wide for a job
            usual = self.turnover.lifetime / self.turnover.freed.samples
            ages[1] = min(ages[1], Rules.longest_lifetime * usual)
        return list(zip(ages, beyond, strict=True))

    @cached_property
    def variance_per_byte(self) -> float:
        """The variance that sampling adds for each byte that came and went."""
        freed = self.turnover.freed
        return max(self.variance / (self.held or 1), freed.variance / (freed.bytes or 1))

    def _changes(self, field: str) -> list[tuple[float, float]]:
        changes: list[tuple[float, float]] = []
        for track in self.tracks:
            if not track.histories:
                born, weights, _ = track.births
                step = len(born) // _MOST_STEPS + 1
                sums = (sum(weights[i : i + step]) for i in range(0, len(born), step))
                changes += zip(self._on_axis(track.window, born[::step]), sums, strict=True)
            for history in track.histories:
                spans = history.spans()
                times = self._on_axis(track.window, (span.start for span in spans))
                values = [getattr(span, field) for span in spans]
                first = bisect_right(times, 0.0) - 1
                if field == "mean" and 0 <= first < len(times) - 1:  # it began before the process
                    values[first] *= 1 - times[first] / times[first + 1]
                changes += zip(times, map(sub, values, [0.0, *values]), strict=True)
        return [(max(time, 0.0), change) for time, change in changes]

    @cached_property
    def level(self) -> _Steps:
        return _Steps(self._changes("mean"))

    @cached_property
    def ceiling(self) -> _Steps:
        return _Steps(self._changes("high"))

    def means(self, start: float, parts: int) -> list[float]:
        """The mean level in equal parts of the time since `start`."""
        edges = (start + (self.seconds - start) * n / parts for n in range(parts + 1))
        return [self.level.mean(*pair) for pair in pairwise(edges)]

    def gain(self, start: float, width: float) -> tuple[float, float]:
        """From the `width` seconds after `start` to the latest ones; and its sampling variance.

        Blocks that were there all along add no noise, and brief ones average out.
        """
        before = self.level.mean(start, start + width)
        gain = self.level.mean(self.seconds - width, self.seconds) - before
        first, end = self.index(start + width / 2), len(self.times)
        replaced = max(before - self.bytes_of(0, first), 0.0)
        born = max(gain + replaced, 0.0)
        age = self.seconds - self.times[first + (end - first) // 4] if first < end else width
        return gain, self.variance_per_byte * (born + replaced) * min(1.5 * age / width, 1.0)
