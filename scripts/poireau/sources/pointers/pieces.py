"""Reads areas as arrays of words, a piece at a time. A page that is absent reads as zeroes."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from poireau.sources.pointers import origins, shared
from poireau.sources.pointers.areas import Area
from poireau.sources.pointers.origins import Origin
from poireau.target.memory import PAGE, ProcessMemory
from poireau.units import GIB, MIB

Array = NDArray[Any]
PIECE = MIB // 2
# The top byte of an entry in /proc/PID/pagemap.
_PRESENT, _SWAPPED, _OF_A_FILE, _GUARD = 0x80, 0x40, 0x20, 0x04
_ABSENT, _WANTED, _AWAY = range(3)
_RUN = re.compile(b"\x01+")
_FACTORS = np.random.default_rng(0).integers(2**64, size=PIECE // 8, dtype=np.uint64) | np.uint64(1)


def _page_states(*, is_shared: bool) -> bytes:
    """A private mapping's page that is still its file's was never written."""
    wanted = (bool(b & _PRESENT) and (is_shared or not b & _OF_A_FILE) for b in range(256))
    away = (b & (_PRESENT | _SWAPPED | _GUARD) == _SWAPPED for b in range(256))
    return bytes(
        _WANTED if w else _AWAY if a else _ABSENT for w, a in zip(wanted, away, strict=True)
    )


_STATES = {is_shared: _page_states(is_shared=is_shared) for is_shared in (False, True)}


class Piece(NamedTuple):
    address: int
    words: Array  # until the next piece is read
    content: Array  # the same as bytes, after the word that comes before them

    @property
    def digest(self) -> int:
        return int(np.dot(self.words, _FACTORS[: len(self.words)]))


def _fill_from_file(file: int, offset: int, into: memoryview) -> None:
    os.preadv(file, [into], offset)


class Reader:
    def __init__(self, memory: ProcessMemory, progress: Callable[[float], None]) -> None:
        self._memory, self._progress, self._done = memory, progress, 0
        self._total = sum(region.anonymous for region in memory.regions) or 1
        self._buffer = np.zeros(1 + PIECE // 8, np.uint64)
        self._end = 0
        self._last_word = 0
        self.gap: Origin | None = None  # why something that may hold pointers was not read
        self.unread = 0  # bytes of shared memory that may hold data
        self._allowance = shared.MOST_BYTES

    def _states(self, area: Area, start: int, end: int) -> bytes:
        flags = self._memory.page_flags(start - start % PAGE, end + -end % PAGE)
        return flags.translate(_STATES[area.is_shared])

    def _piece(self, start: int, end: int, fill: Callable[[memoryview], object]) -> Piece:
        buffer = self._buffer[: 1 + (end - start) // 8]
        buffer.fill(0)
        buffer[0] = self._last_word if start == self._end else 0
        fill(buffer[1:].view(np.uint8).data)
        self._progress(self._done / self._total)
        self._end, self._last_word = end, int(buffer[-1])
        return Piece(start, buffer[1:], buffer.view(np.uint8))

    def _fill(self, area: Area, start: int, into: memoryview) -> None:
        first, end = start - start % PAGE, start + len(into)
        for run in _RUN.finditer(self._states(area, start, end)):
            low, high = max(first + run.start() * PAGE, start), min(first + run.end() * PAGE, end)
            is_read = self._memory.fill(low, into[low - start : high - start])
            self._done += high - low
            if not is_read and _ABSENT not in self._states(area, low, high):  # else it was unmapped
                self.gap = origins.UNREADABLE

    def _shared_pieces(self, area: Area, only: set[int] | None) -> Iterator[Piece]:
        region = self._memory.overlapping(area.start, area.end)[0]
        with shared.opened(self._memory.pid, region) as file:
            runs = [(region.start, region.end)] if file is None else shared.data(file, region)
            absent = max(sum(end - start for start, end in runs) - region.resident, 0)
            if file is None or absent > self._allowance:
                self.unread += absent
                yield from self._resident_pieces(area, only) if region.resident else ()
                return
            self._allowance -= absent
            for low in sorted({n for a, b in runs for n in range(a - a % PIECE, b, PIECE)}):
                start, end = max(low, area.start), min(low + PIECE, area.end)
                if start < end and (only is None or start in only):
                    offset = start - region.start + region.offset
                    yield self._piece(start, end, partial(_fill_from_file, file, offset))

    def pieces(self, area: Area, only: set[int] | None = None) -> Iterator[Piece]:
        """In order, without those that are wholly absent. `only` has addresses of pieces."""
        return (self._shared_pieces if area.is_shared else self._resident_pieces)(area, only)

    def _resident_pieces(self, area: Area, only: set[int] | None) -> Iterator[Piece]:
        for stride in range(area.start - area.start % PIECE, area.end, GIB):
            low, high = max(stride, area.start), min(stride + GIB, area.end)
            states, first = self._states(area, low, high), low - low % PAGE
            if _AWAY in states and _AWAY in self._states(area, low, high):  # not just migrating
                self.gap = origins.SWAPPED
            states, end = states.replace(bytes([_AWAY]), bytes([_WANTED])), low
            while end < high and (index := states.find(_WANTED, (end - first) // PAGE)) >= 0:
                start = (first + index * PAGE) // PIECE * PIECE
                start, end = max(start, low), min(start + PIECE, high)
                if only is None or start in only:
                    yield self._piece(start, end, partial(self._fill, area, start))
