"""Finds where glibc's chunks begin, in each piece of a heap in turn. Needs numpy."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from poireau.allocators.blocks import NONE, Array, Blocks
from poireau.target.memory import PAGE
from poireau.units import MIB

_SMALLEST, _PREVIOUS_IN_USE, _NEVER_IN_A_HEAP = 32, 1, 2 | 8
_GROWTH = 64 * MIB  # by which the last chunk may pass the end that we saw
_CONVINCING, _TRIES = 16, 64
_TORN_BINS = 2  # that may change while a cache is read


class _Cache(NamedTuple):
    """A thread's cache of free chunks: a count for each size, and then a list for each."""

    bins: int
    count_bytes: int
    counts_room: bool  # and not the chunks in the list

    @property
    def count_words(self) -> int:
        return self.bins * self.count_bytes // 8

    @property
    def least(self) -> int:
        """Its chunk's size, in units of 16 bytes."""
        return (8 * (self.count_words + self.bins) + 23) // 16

    def fits(self, sizes: Array) -> Array:
        """By chunks' size words. A remainder too small to split off stays with its chunk, and 2.43
        sometimes pads its request twice: 16 bytes each."""
        return np.asarray((sizes >> np.uint64(4)) - np.uint64(self.least) <= 1 + self.counts_room)


# From glibc 2.26, 2.30 and 2.42. From 2.43 a cache can lie anywhere in a heap.
_CACHES = (_Cache(64, 1, False), _Cache(64, 2, False), _Cache(76, 2, True))


class _Chain:
    """The words of a piece that could be sizes of chunks, each linked to the one after it."""

    def __init__(self, heads: Array, room: int, first: int) -> None:
        """Places are in units of 16 bytes. `first` is kept, though nothing here leads to it."""
        fits = (heads - np.uint64(_SMALLEST) < room) & (heads & np.uint64(_NEVER_IN_A_HEAP) == 0)
        places = np.flatnonzero(fits)
        ends = places + (heads[places] >> np.uint64(4)).astype(np.int64)
        for _ in range(2 if (ends[:-1] != places[1:]).sum() > 16 else 0):
            is_led_to = np.zeros(len(heads) + 1, bool)
            is_led_to[np.minimum(ends, len(heads))] = is_led_to[max(first, 0)] = True
            if first >= 0:
                kept = is_led_to[places]
                places, ends = places[kept], ends[kept]
        self.places = places
        # Most candidates lead to the very next one, so only the others need following.
        lasts = np.flatnonzero(ends != np.append(places[1:], -1))
        self._lasts, self._ends = lasts.tolist(), ends[lasts].tolist()
        after = np.searchsorted(places, ends[lasts])
        self._after = np.where(np.append(places, -1)[after] == ends[lasts], after, -1).tolist()

    def follow(self, place: int) -> tuple[Array, int]:
        """The chunks from that place on, and where the last of them ends."""
        index = int(np.searchsorted(self.places, place))
        if index == len(self.places) or self.places[index] != place:
            return NONE, place
        edges = np.zeros(len(self.places) + 1, np.int8)
        firsts, lasts, run = [], [], 0
        while index >= 0:
            run = bisect_left(self._lasts, index, run)
            firsts.append(index)
            lasts.append(self._lasts[run] + 1)
            index = self._after[run]
        edges[firsts] += 1
        edges[lasts] -= 1
        taken = np.cumsum(edges[:-1], dtype=np.int8).view(bool)
        return self.places[taken], self._ends[run]


def _are_caches(cache: _Cache, words: Array, starts: Array) -> Array:
    """In a cache, the counts agree with the lists."""
    length = cache.count_words + cache.bins
    fits = starts + length <= len(words)
    rows = words[np.where(fits, starts, 0)[:, None] + np.arange(length) % len(words)]
    counts = np.ascontiguousarray(rows[:, : cache.count_words]).view(f"u{cache.count_bytes}")
    lists, most = rows[:, cache.count_words :], counts.max(axis=1, keepdims=True)
    if cache.counts_room:
        wrong = ((counts == most) != (lists == 0)).sum(axis=1)
        agree = (wrong <= _TORN_BINS) & (most[:, 0] > 0) & ((lists == 0).sum(axis=1) > _TORN_BINS)
    else:
        agree = (((counts == 0) == (lists == 0)) & (counts < 256)).all(axis=1)
    # Any block can begin with zeros, and what follows them in a longer one may be pointers.
    is_telling = (words[starts - 1] >> np.uint64(4) == cache.least) | rows.any(axis=1)
    return np.asarray(fits & agree & is_telling & (lists % 16 == 0).all(axis=1))


def _may_be_cut_cache(size: Array, rest: Array) -> bool:
    """Whether the last chunk of a piece, of which `rest` is in it, begins as a cache does."""
    cache = _CACHES[-1]
    if not cache.fits(size).all() or not 0 < len(rest) < cache.count_words + cache.bins:
        return False
    counts = rest[: cache.count_words].view(np.uint16)
    return bool(counts.max() < 256 and np.count_nonzero(counts) > len(counts) // 2)


class Chunks:
    """glibc's chunks, each of which starts with its size. A busy heap can be read torn."""

    def __init__(self, start: int, end: int) -> None:
        self._end = end
        self._next: int | None = start  # None while the chain is broken

    def _resume(self, heads: Array, room: int, broken: int) -> tuple[Array, int]:
        """Only a long chain that runs through the rest of the piece is believed."""
        chain = _Chain(heads, room, -1)
        for place in chain.places[chain.places > broken][:_TRIES].tolist():
            places, end = chain.follow(place)
            if len(places) >= _CONVINCING and end >= len(heads):
                return places, end
        return NONE, 0

    def __call__(self, address: int, words: Array) -> Blocks:
        heads = words[1::2]
        room, places, torn = self._end - address + _GROWTH, NONE, NONE
        end = -1 if self._next is None else (self._next - address) // 16
        if end >= len(heads):
            return Blocks()
        if end >= 0:
            places, end = _Chain(heads, room, end).follow(end)
        after, last_end = NONE, address + 16 * end
        if end < len(heads):
            # A break that came in a piece that was absent is put at the start of this one.
            torn = np.array([max(end, -1)] if self._next is not None else [], np.int64)
            after, end = self._resume(heads, room, end)
        self._next = address + 16 * end if end >= len(heads) else None
        every = np.concatenate((places, torn, after))
        sizes = heads[every]
        sizes[len(places) : len(places) + len(torn) + bool(len(after))] = _PREVIOUS_IN_USE
        free = [np.flatnonzero(sizes & np.uint64(_PREVIOUS_IN_USE) == 0) - 1]
        caches = 0
        for cache in _CACHES:
            if len(sized := np.flatnonzero(cache.fits(sizes))):
                free.append(sized[_are_caches(cache, words, 2 * every[sized] + 2)])
                caches += len(free[-1])
        if len(places) and last_end >= self._end and not last_end % PAGE:
            free.append(np.array([len(places) - 1]))  # the top, from which new chunks are cut
        unbounded = np.arange(len(torn)) + len(places)
        if len(every) and _may_be_cut_cache(sizes[-1:], words[2 * every[-1] + 2 :]):
            unbounded = np.append(unbounded, len(every) - 1)
        return Blocks(address + 16 + 16 * every, np.concatenate(free), unbounded, caches)
