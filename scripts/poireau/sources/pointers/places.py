"""A word of a heap is known by its place: its number among the words of all the heaps."""

from collections.abc import Sequence

import numpy as np

from poireau.messages import PoireauError
from poireau.sources.pointers.areas import Area, Kind
from poireau.sources.pointers.pieces import Array, Piece

MOST_PLACES = 2**32 - 64
TOO_LARGE = "the heap spans more than the 32 GiB that `why` can scan. Use `poireau snapshot`."


class Places:
    """Turns words into the places that they point to."""

    def __init__(self, heaps: Sequence[Area], digit_bits: int) -> None:
        """`digit_bits` is that of a runtime's integers, which keep two digits to a word; or 0."""
        self._bits, self._digit = np.uint64(digit_bits), np.uint64(2**digit_bits - 1)
        self._starts = np.array([0, *(area.start for area in heaps)], np.uint64)
        self._lengths = np.array([0, *(area.end - area.start for area in heaps)], np.uint64)
        # One place does for all of a mapped block.
        counts = [1 if area.kind == Kind.BLOCK else (area.end - area.start) // 8 for area in heaps]
        self.count = sum(counts)
        if self.count > MOST_PLACES:
            raise PoireauError(TOO_LARGE)
        self._firsts = np.cumsum([0, 0, *counts[:-1]], dtype=np.uint32)
        self._lasts = np.array([0, *(count - 1 for count in counts)], np.uint64)
        low, high = (heaps[0].start, heaps[-1].end) if heaps else (0, 0)
        self._low, self._span = np.uint64(low), np.uint64(high - low)
        self._address_mask = np.uint64(2 ** max(high.bit_length(), 47) - 1)
        # Nearly any bytes that come before zeroes look like an address below 1 TiB.
        tops = {top for area in heaps for top in range(area.start >> 40, (area.end >> 40) + 1)}
        self._top_bytes = sorted(top for top in tops if 0 < top < 256)

    def of(self, words: Array) -> tuple[Array, Array]:
        """The indexes of the words that point into a heap, and their places."""
        indexes = np.flatnonzero(words - self._low < self._span)
        offsets = words.take(indexes)
        heaps = self._starts.searchsorted(offsets, "right") - 1
        offsets -= self._starts.take(heaps)
        if not (inside := offsets < self._lengths.take(heaps)).all():
            indexes, heaps, offsets = indexes[inside], heaps[inside], offsets[inside]
        places = np.minimum(offsets >> np.uint64(3), self._lasts.take(heaps)).astype(np.uint32)
        return indexes, places + self._firsts.take(heaps)

    def of_loose(self, words: Sequence[int]) -> Array:
        """The places of a few words, tagged or not."""
        return self.of(np.array(words, np.uint64) & self._address_mask)[1]

    def disguised(self, piece: Piece) -> tuple[Array, Array]:
        """The same for pointers with a tag on top, in packed structs, or in integers' digits."""
        tagged, content = np.flatnonzero(piece.words > self._address_mask), piece.content
        is_packed = np.zeros(len(content) - 8, bool)
        for top in self._top_bytes:
            is_packed |= content[5:-3] == top
        is_packed &= content[6:-2] | content[7:-1] == 0
        is_packed[::8] = False
        packed = np.flatnonzero(is_packed)
        at_each_byte: Array = np.ndarray(len(is_packed), np.uint64, content.data, strides=(1,))
        words = piece.words
        where = [tagged, packed >> 3]
        values = [words.take(tagged) & self._address_mask, at_each_byte[packed]]
        if self._bits:
            digits = words & self._digit | words >> np.uint64(32) << self._bits
            digits[words & (np.uint64(2**32 - 1) ^ self._digit) != 0] = 0
            where.append(integers := np.flatnonzero(digits - self._low < self._span))
            values.append(digits.take(integers))
        if self._bits and self._low <= self._digit:  # one digit, beside whatever was there before
            halves = words & np.uint64(2**32 - 1)
            where.append(short := np.flatnonzero((halves <= self._digit) & (halves != words)))
            values.append(halves.take(short))
        found, places = self.of(np.concatenate(values))
        return np.concatenate(where)[found], places
