"""Finds where musl's blocks begin, in each piece of a heap in turn. Needs numpy."""

import numpy as np

from poireau.allocators.blocks import NONE, Array, Blocks
from poireau.allocators.musl.groups import UNIT, Group

# The third byte before a block, or before a slot whose block begins further in.
_FREED, _SHIFTED = 0xFF, 0xE0


def slot_starts(groups: list[Group]) -> Array:
    """In order, and with the groups' own."""
    starts, strides, counts = np.array([g[:3] for g in groups], np.int64).reshape(-1, 3).T
    numbers = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    slots = np.repeat(starts + UNIT, counts) + numbers * np.repeat(strides, counts)
    return np.unique(np.concatenate((starts, slots)))


class Slots:
    """Whether a block is free is read beside it, since the records were read earlier.

    `starts` leave out that of the extent, which its reader knows.
    """

    def __init__(self, starts: Array) -> None:
        self._starts = starts
        self._later = NONE  # blocks whose slots began in an earlier piece
        self._end = self._last_word = 0

    def __call__(self, address: int, words: Array) -> Blocks:
        end = address + 8 * len(words)
        last_word = self._last_word if address == self._end else 0
        self._end, self._last_word = end, int(words[-1])

        def headers(starts: Array) -> Array:
            before = words[(starts - address) // 8 - 1]
            before[starts == address] = last_word
            return np.asarray(before >> np.uint64(40), np.int64)

        low, high = np.searchsorted(self._starts, (address, end))
        slots = self._starts[low:high]
        found = headers(slots)
        shifted = (slots + UNIT * (found >> 8))[found & 0xFF == _SHIFTED]
        starts = np.unique(np.concatenate((self._later, slots, shifted)))
        self._later = starts[starts >= end]
        starts = starts[(address <= starts) & (starts < end)]
        return Blocks(starts, np.flatnonzero(headers(starts) & 0xFF == _FREED))
