"""The past of the whole heap, from that of each stack, whether or not it holds anything now."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from math import sqrt

from poireau.model.course import Track
from poireau.model.profile import HeapLevel

_SPANS = 120
# Reading a history takes time. A stack that has freed little is as well known by its survivors.
_MOST_HISTORIES = 200


class _Timeline:
    """Sums levels over equal spans of time. Positions count spans from the start."""

    def __init__(self, start: float, end: float) -> None:
        self._start, self._width = start, (end - start) / _SPANS
        self._steps = [0.0] * (_SPANS + 2)  # from one span's mean to the next
        self._excess = [0.0] * _SPANS  # of stacks' highs over their means, squared and summed

    def _position(self, time: float) -> float:
        return min(max((time - self._start) / self._width, 0.0), _SPANS)

    def _step(self, steps: list[float], time: float, change: float) -> None:
        span, part = divmod(self._position(time), 1)
        steps[int(span)] += change * (1 - part)
        steps[int(span) + 1] += change * part

    def add_survivors(self, track: Track) -> None:
        times, weights, _ = track.births
        first = 0
        while first < len(times):
            end = bisect_left(times, times[first] + self._width / 4, first + 1)
            self._step(self._steps, times[(first + end) // 2], sum(weights[first:end]))
            first = end
        self._step(self._steps, track.window.end, -sum(weights))

    def add_histories(self, track: Track) -> None:
        end, seconds = track.window
        for history in track.histories:
            steps, highs = [0.0] * len(self._steps), [0.0] * _SPANS
            spans = [span for span in history.spans() if span.start < end]
            for span, until in zip(spans, [*(s.start for s in spans[1:]), end], strict=False):
                if not span.high or (since := max(span.start, end - seconds)) >= until:
                    continue
                # The cell that the process began in has its mean over time before that too.
                mean = min(span.mean * (until - span.start) / (until - since), span.high)
                self._step(steps, since, mean)
                self._step(steps, until, -mean)
                last = min(int(self._position(until)), _SPANS - 1)
                for n in range(int(self._position(since)), last + 1):
                    highs[n] = max(highs[n], span.high)
            for n, (high, mean) in enumerate(zip(highs, accumulate(steps), strict=False)):
                self._steps[n] += steps[n]
                self._excess[n] += max(high - mean, 0.0) ** 2

    def levels(self, peak: float | None) -> list[HeapLevel]:
        """Stacks seldom have their highs at one instant, so those add up as noise does."""
        found = []
        for n, (excess, mean) in enumerate(
            zip(self._excess, accumulate(self._steps), strict=False)
        ):
            high = max(min(mean + sqrt(excess), peak or float("inf")), mean, 0)
            ago = (_SPANS - n - 0.5) * self._width
            found.append(HeapLevel(ago, max(round(mean), 0), round(high)))
        return found


def levels(tracks: Sequence[Track], peak: float | None) -> list[HeapLevel]:
    """Oldest first. Empty if a process has freed blocks and kept no history."""
    if not tracks or any(t.process.histories is None and t.process.recent for t in tracks):
        return []
    end = max(track.window.end for track in tracks)
    timeline = _Timeline(min(track.window.end - track.window.seconds for track in tracks), end)
    for rank, track in enumerate(sorted(tracks, key=lambda track: -track.turnover.freed.bytes)):
        if rank < _MOST_HISTORIES and track.histories and track.turnover.freed.samples:
            timeline.add_histories(track)
        else:
            timeline.add_survivors(track)
    return timeline.levels(peak)
