"""How many garbage collections have ended, and when, from runtime.memstats."""

import struct
import time

from poireau.runtimes.go.program import Program

# The count follows the time of the last end, a total, 256 pauses, and the times of 256 ends.
_KEPT = 256
_ENDS, _LAST_END = -8 * _KEPT, -8 * (2 * _KEPT + 2)
_YEAR_2001 = 10**18  # in nanoseconds
_FORCED_SECONDS = 120.0  # after which the runtime collects, however idle


class Collector:
    def __init__(self, program: Program) -> None:
        self._image = program.image
        self._candidates = program.variables("gcMarkTermination")
        self._address: int | None = None

    def _count_at(self, address: int) -> int:
        return int(struct.unpack("<I", self._image.read(address, 4))[0])

    def _end(self, address: int, number: int) -> int:
        return self._image.word(address + _ENDS + (number - 1) % _KEPT * 8)

    def _is_count(self, address: int) -> bool:
        last, count = self._image.word(address + _LAST_END), self._count_at(address)
        return count > 0 and _YEAR_2001 < last == self._end(address, count)

    def count(self) -> int:
        """It cannot be found before the first collection, and is 0 until then."""
        self._address = self._address or next(filter(self._is_count, self._candidates), None)
        return self._count_at(self._address) if self._address else 0

    def end(self, number: int) -> float:
        """Of one of the last collections, counted from 1, in seconds since 1970."""
        return self._end(self._address or 0, number) / 1e9

    def usual_seconds(self, count: int) -> float | None:
        """Between the last few, or since the last if that is longer."""
        if not count:
            return None
        gaps = min(count - 1, 4)
        mean = (self.end(count) - self.end(count - gaps)) / gaps if gaps else 0.0
        return min(max(mean, time.time() - self.end(count), 0.0), _FORCED_SECONDS)
