"""The past of many stacks' live bytes, summed for drawing. Verdicts do not depend on it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from math import ceil, copysign, sqrt

from poireau.analysis.growth.polled import is_polled
from poireau.analysis.growth.series import Track, Window
from poireau.model.history import History, Span
from poireau.model.profile import HeapLevel

_HEAP_PARTS = 120
# Reading a history takes time. A stack that has freed little is as well known by its survivors.
_MOST_HISTORIES = 200


def _within(history: History, window: Window) -> list[Span]:
    began = window.end - window.seconds
    spans = [span for span in history.spans() if span.start < window.end]
    del spans[: max(bisect_right([span.start for span in spans], began) - 1, 0)]
    if spans[1:] and spans[0].start < began < spans[1].start:  # its mean counts time before then
        start, low, mean, high = spans[0]
        mean *= (spans[1].start - start) / (spans[1].start - began)
        spans[0] = Span(began, low, min(mean, high), high)
    return spans


def _sloped(spans: list[Span], end: float, width: float) -> Iterator[tuple[float, ...]]:
    """Pieces with a start, an end, a mean and a high, whose area is that of the spans.

    Old spans are long, and would make stairs of a steady rise. So one whose neighbours both point
    the same way slopes, in steps of `width`, as far as its own low and high allow.
    """
    ends = [*(span.start for span in spans[1:]), end]
    middles = [((s.start + until) / 2, s.mean) for s, until in zip(spans, ends, strict=False)]
    slopes = [(b[1] - a[1]) / (b[0] - a[0]) if b[0] > a[0] else 0 for a, b in pairwise(middles)]
    sides = pairwise([slopes[0] if slopes else 0, *slopes, 0])
    for (start, low, mean, high), until, (left, right) in zip(spans, ends, sides, strict=False):
        if not high or (seconds := until - start) <= 0:
            continue
        room = 2 * min(high - mean, mean - low)
        rise = min(min(abs(left), abs(right)) * seconds, room) * (left * right > 0)
        count = min(ceil(seconds / width), _HEAP_PARTS) if rise else 1
        for n in range(count):
            shift = copysign(rise, left) * ((n + 0.5) / count - 0.5)
            edges = start + seconds * n / count, start + seconds * (n + 1) / count
            yield *edges, mean + shift, high + shift - rise / 2 * (1 - 1 / count)


class _Timeline:
    """Sums levels over equal parts of the last `seconds` before `end`, or each track's own end."""

    def __init__(
        self, tracks: Sequence[Track], seconds: float, parts: int, end: float | None = None
    ) -> None:
        self._parts, self.width = parts, seconds / parts
        self._steps = [0.0] * (parts + 2)  # from one part's mean to the next
        self.excess = [0.0] * parts  # of stacks' highs over their means, squared and summed
        for rank, track in enumerate(sorted(tracks, key=lambda each: -each.turnover.freed.bytes)):
            start = (track.window.end if end is None else end) - seconds
            has_churn = rank < _MOST_HISTORIES and track.turnover.freed.samples
            if track.histories and (has_churn or is_polled([track])):
                self._add_histories(track, start)
            else:
                self._add_survivors(track, start)

    @property
    def means(self) -> list[float]:
        return [max(mean, 0.0) for mean in accumulate(self._steps[: self._parts])]

    def _position(self, seconds: float) -> float:
        return min(max(seconds / self.width, 0.0), self._parts)

    def _step(self, steps: list[float], seconds: float, change: float) -> None:
        part, share = divmod(self._position(seconds), 1)
        steps[int(part)] += change * (1 - share)
        steps[int(part) + 1] += change * share

    def _add_survivors(self, track: Track, start: float) -> None:
        times, weights, _ = track.births
        first = 0
        while first < len(times):
            end = bisect_left(times, times[first] + self.width / 4, first + 1)
            middle = min((times[first] + times[end - 1]) / 2, track.window.end)
            self._step(self._steps, middle - start, sum(weights[first:end]))
            first = end
        self._step(self._steps, track.window.end - start, -sum(weights))

    def _add_histories(self, track: Track, start: float) -> None:
        for history in track.histories:
            steps, highs = [0.0] * len(self._steps), [0.0] * self._parts
            spans = _within(history, track.window)
            for since, until, mean, high in _sloped(spans, track.window.end, self.width):
                self._step(steps, since - start, mean)
                self._step(steps, until - start, -mean)
                first, last = (int(self._position(time - start)) for time in (since, until))
                for n in range(first, min(last + 1, self._parts)):
                    highs[n] = max(highs[n], high)
            for n, (high, mean) in enumerate(zip(highs, accumulate(steps), strict=False)):
                self._steps[n] += steps[n]
                self.excess[n] += max(high - mean, 0.0) ** 2


def means(tracks: Sequence[Track], seconds: float, parts: int) -> list[float]:
    """The mean level in equal parts of each track's last `seconds`."""
    return _Timeline(tracks, seconds, parts).means


def levels(tracks: Sequence[Track], peak: float | None) -> list[HeapLevel]:
    """Of a whole heap, oldest first. Empty if a process has freed blocks and kept no history."""
    if not tracks or any(not t.process.source.has_history and t.process.recent for t in tracks):
        return []
    end = max(track.window.end for track in tracks)
    seconds = max(end - track.window.end + track.window.seconds for track in tracks)
    timeline, found = _Timeline(tracks, seconds, _HEAP_PARTS, end), []
    for n, (mean, excess) in enumerate(zip(timeline.means, timeline.excess, strict=True)):
        # Stacks seldom have their highs at one instant, so those add up as noise does.
        high = max(min(mean + sqrt(excess), peak or float("inf")), mean)
        found.append(HeapLevel(seconds - (n + 0.5) * timeline.width, round(mean), round(high)))
    return found
