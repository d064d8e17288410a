"""The past of one stack's live bytes, and how long its freed blocks had lived.

The library keeps one in the ledger (libpoireau/ledger/history.h). Without a ledger, the same is
built here from events.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from poireau.model.polls import Held, Polls
from poireau.model.stacks import Stack

TICK = 2**27 / 1e9
_TIERS, _CELLS, _CHILDREN = 12, 16, 4
# The shortest lifetime of each class, in seconds.
LIFETIMES = (0.0, *((2 + n % 2) * 2 ** (n // 2) * TICK for n in range(45)))
_FREED_UNIT = 64
_LAYOUT = struct.Struct(f"<5Q{len(LIFETIMES)}I{_TIERS * _CELLS}IQ")
SIZE = _LAYOUT.size


class Span(NamedTuple):
    """The levels from `start` to the start of the next span."""

    start: float
    low: float
    mean: float
    high: float


def _expand(code: int, bits: int) -> int:
    shift = max((code >> bits) - 1, 0)
    return (code - (shift << bits)) << shift


@lru_cache(maxsize=4096)
def _unpack(cell: int) -> tuple[float, float, float]:
    mean = _expand(cell & 0xFFFF, 11)
    return mean * (cell >> 16 & 0xFF) / 255, mean, mean + 256 * _expand(cell >> 24, 3)


def _cells_before(updated: int, closing: int) -> Iterator[tuple[int, int]]:
    """The tier and number of the finest whole cells that tile the time before a tick."""
    edge = updated
    for tier in range(_TIERS):
        oldest = max((closing >> 2 * tier) - _CELLS, 0)
        if tier < _TIERS - 1:  # stop where a cell of the next tier ends
            oldest += -oldest % _CHILDREN
        for number in reversed(range(oldest, edge)):
            yield tier, number
        edge = min(oldest, edge) // _CHILDREN


class Recorded:
    """A ledger's history. Most are never looked at, so the cells are unpacked on demand."""

    __slots__ = ("_data", "_offset")

    def __init__(self, data: bytes, offset: float) -> None:
        self._data, self._offset = data, offset

    @property
    def freed(self) -> list[float]:
        """Bytes, for each class of lifetime."""
        return [_FREED_UNIT * n for n in struct.unpack_from(f"<{len(LIFETIMES)}I", self._data, 40)]

    def spans(self) -> list[Span]:
        """Oldest first. The last one lasts until now."""
        updated, level, area, low, high, *words, closing = _LAYOUT.unpack(self._data)
        cells, tick = words[len(LIFETIMES) :], updated >> 27
        spans = [Span(updated / 1e9 - self._offset, level, level, level)]
        if (beats := updated % 2**27 >> 7) and closing <= updated:
            mean = min(max(area / beats, low), high)
            spans.append(Span(tick * TICK - self._offset, low, mean, high))
        for tier, number in _cells_before(tick, max(closing, updated) >> 27):
            levels = _unpack(cells[tier * _CELLS + number % _CELLS])
            if levels[0] == levels[2] and levels == spans[-1][1:]:
                spans.pop()
            spans.append(Span((number << 2 * tier) * TICK - self._offset, *levels))
        return spans[::-1]


def decode(data: bytes, clock_offset: float = 0.0) -> Recorded:
    """From the SIZE bytes of a `struct history`, whatever they hold."""
    return Recorded(data, clock_offset)


class Followed:
    """A history that is built from events."""

    __slots__ = ("_closed", "_open", "_room", "_updated", "freed", "level")

    def __init__(self, since: float) -> None:
        self.level = 0.0
        self.freed: list[float] = []  # as long as the longest lifetime needs
        self._updated = since
        self._closed: list[Span] = []
        self._room = _CELLS
        self._open = [since, 0.0, 0.0, 0.0]  # start, low, area, high

    def add(self, now: float, weight: float) -> None:
        """A negative weight takes away. This runs for each event, so it calls no min or max."""
        held, span, updated = self.level, self._open, self._updated
        now = now if now > updated else updated
        if now - span[0] >= TICK:
            self._closed += self._latest()
            if len(self._closed) > self._room:
                self._thin(now)
            span = self._open = [now, held, 0.0, held]
        else:
            span[2] += held * (now - updated)
        self.level = level = held + weight if held > -weight else 0.0
        if level < span[1]:
            span[1] = level
        elif level > span[3]:
            span[3] = level
        self._updated = now

    def remove(self, now: float, weight: float, lifetime: float) -> None:
        self.add(now, -weight)
        index = bisect_right(LIFETIMES, lifetime, 1) - 1
        if index >= len(self.freed):
            self.freed += [0.0] * (index + 1 - len(self.freed))
        self.freed[index] += weight

    def _thin(self, now: float) -> None:
        """Joins neighbours that together span little of their age."""
        kept = self._closed[:1]
        for span, after in zip(self._closed[1:], self._closed[2:], strict=False):
            last = kept[-1]
            whole = after.start - last.start
            if 0 < whole < (now - after.start) / 6:
                mean = last.mean + (span.mean - last.mean) * (after.start - span.start) / whole
                kept[-1] = Span(
                    last.start, min(last.low, span.low), mean, max(last.high, span.high)
                )
            else:
                kept.append(span)
        self._closed = [*kept, self._closed[-1]]
        self._room = 2 * len(kept) + _CELLS

    def _latest(self) -> list[Span]:
        start, low, area, high = self._open
        seconds, level = self._updated - start, self.level
        recent = [Span(start, low, area / seconds, high)] if seconds > 0 else []
        return [*recent, Span(self._updated, level, level, level)]

    def spans(self) -> list[Span]:
        """Oldest first. The last one lasts until now."""
        return self._closed + self._latest()


class Scaled(NamedTuple):
    """Another history, with every size multiplied."""

    history: "History"
    factor: float

    @property
    def freed(self) -> list[float]:
        return [size * self.factor for size in self.history.freed]

    def spans(self) -> list[Span]:
        spans = self.history.spans()
        return [Span(span.start, *(size * self.factor for size in span[1:])) for span in spans]


class Polled(NamedTuple):
    """One stack's part of a heap's polls. Lifetimes are not known."""

    polls: Polls
    stack: Stack

    @property
    def freed(self) -> list[float]:
        return []

    def spans(self) -> list[Span]:
        """Each level stands for the time nearest to it."""
        kept = self.polls.kept
        levels = (poll.held.get(self.stack, Held()).bytes for poll in kept)
        starts = [kept[0].time, *((a.time + b.time) / 2 for a, b in pairwise(kept))]
        return [Span(start, size, size, size) for start, size in zip(starts, levels, strict=True)]


History = Recorded | Followed | Scaled | Polled
