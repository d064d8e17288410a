"""Finds the objects in a piece of memory, and the words through which each refers to others.

An object is a plausible reference count before the address of a type. That holds wherever it lies,
so no allocator need be known: a dead one has zero there, or its allocator's link.
Only the part of a table that is in use is read, since the rest is full of stale pointers.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from poireau.runtimes.python.heap import classes
from poireau.runtimes.python.heap.classes import Classes, Kind
from poireau.runtimes.python.heap.reader import HIGHEST, Array, Piece, Reader, among
from poireau.target.memory import PAGE

_NOT_A_COUNT = ~0x00FF0000FFFFFFFF  # from 3.14 there are flags above the count
_LOW = 0xFFFFFFFF
_DEQUE_BLOCK = 64
_FINISHED = 4  # from this state on, what a generator's frame has is stale
STACK_TOP = 64  # in a frame from 3.11; before that, where the pointer to the end of its locals is


class Objects(NamedTuple):
    addresses: Array
    types: Array  # indexes into Classes.ordered


class Spans(NamedTuple):
    """Runs of words that may be references. Each belongs to an object, which is given by index."""

    owners: Array
    starts: Array
    counts: Array
    step: int = 8
    outside: Array | None = None  # the bytes that each adds to its object


def is_alive(counts: Array) -> Array:
    return np.asarray((counts & _NOT_A_COUNT == 0) & (counts & _LOW != 0))


class Shapes:
    """What each type says about its instances, in columns."""

    def __init__(self, reader: Reader, found: Classes) -> None:
        self.classes, self.layout = found, found.layout
        names = ("kind", "size", "item_size", "flags", "weak_list", "kind_size", "native_size")
        columns = (np.array([getattr(c, name) for c in found.ordered], np.int64) for name in names)
        self.kind, self.size, self.item_size, self.flags, *rest = columns
        self.weak_list, self.kind_size, self.native_size = rest
        self.is_managed = (self.flags & classes.MANAGED_DICT != 0) & (self.layout.minor >= 11)
        self.before = 16 * (self.flags & classes.HAS_GC != 0) + 16 * self.is_managed
        keys = reader.words(found.addresses + found.heap_name + 24) * self.is_managed
        self.attributes = reader.words(keys + 24).clip(0, 64)  # how many its instances share
        self.tuples = found.addresses[self.kind == Kind.TUPLE]


def objects_in(piece: Piece, reader: Reader, shapes: Shapes) -> Objects:
    known, step = shapes.classes.addresses, 1 if piece.has_statics else 2
    types = piece.words[1 : piece.size + 1 : step]
    at = step * np.flatnonzero((types >= known[0]) & (types <= known[-1]))
    at = at[is_alive(piece.words[at])]
    is_known, indexes = among(piece.words[at + 1], known)
    at, indexes = at[is_known], indexes[is_known]
    counts = piece.words[at]
    # A tuple's length before its first item looks the same, and so does a low address.
    is_real = ~among(piece.words[at - 1], shapes.tuples)[0]
    high = np.flatnonzero((counts >= 2**22) & (counts < 2**30) & (counts % 8 == 0))
    is_real[high[reader.is_mapped(counts[high])]] = False
    is_real[1:] &= np.diff(at) > 1
    return Objects(piece.address + 8 * at[is_real], indexes[is_real])


class Contents:
    """Of the objects of one piece."""

    def __init__(self, objects: Objects, reader: Reader, shapes: Shapes) -> None:
        self._reader, self._shapes, self._minor = reader, shapes, shapes.layout.minor
        self.addresses, self.types = objects
        self._kinds = shapes.kind[self.types]
        self._most = len(reader.pages) * PAGE // 4  # twice the words that there are
        self._blocks_left = len(reader.pages) * PAGE // (8 * _DEQUE_BLOCK)
        self._fixed = shapes.size[self.types]
        self.sizes = self._fixed + shapes.before[self.types]
        self.lengths = np.zeros(len(self.types), np.int64)  # of containers
        self.spans: list[Spans] = []
        self._tables: list[tuple[Array, int, Array]] = []  # containers, an offset, what it had
        readers = {
            Kind.NUMBER: self._numbers,
            Kind.BYTES: self._bytes,
            Kind.STRING: self._strings,
            Kind.TUPLE: self._tuples,
            Kind.LIST: self._lists,
            Kind.DICT: self._dicts,
            Kind.SET: self._sets,
            Kind.DEQUE: self._deques,
            Kind.WEAK: self._weak_references,
            Kind.FRAME: self._frames if self._minor >= 11 else self._old_frames,
            Kind.GENERATOR: self._generators,
            Kind.TYPE: self._types,
            Kind.NATIVE: self._natives,
        }
        for kind in np.flatnonzero(np.bincount(self._kinds)).tolist():
            if read := readers.get(Kind(kind)):
                which = np.flatnonzero(self._kinds == kind)
                read(which, self.addresses[which])
        self._slots()
        self._attributes()
        self.sizes += -self.sizes % 16
        for span in self.spans:
            if span.outside is not None:
                np.add.at(self.sizes, span.owners, span.outside)

    def moved(self) -> Array:
        """The containers that no longer have the tables that were read, which may be nonsense."""
        found = np.zeros(len(self.types), bool)
        if self._tables:
            self._reader.refresh()
        for which, offset, tables in self._tables:
            counts, now = self._reader.fields(self.addresses[which], 0, offset)
            found[which] = ~is_alive(counts) | (now != tables)
        return found

    def _sane(self, counts: Array) -> Array:
        return np.where((counts > 0) & (counts < self._most), counts, 0)

    def _add(
        self, which: Array, starts: Array, counts: Array, step: int = 8, size: Array | None = None
    ) -> None:
        counts = self._sane(counts)
        keep = (starts > 0) & ((counts > 0) | (size is not None))
        outside = None if size is None else 8 * self._sane(size[keep] // 8)
        self.spans.append(Spans(which[keep], starts[keep], counts[keep], step, outside))

    def _numbers(self, which: Array, at: Array) -> None:
        digits = self._reader.words(at + 16)
        self.sizes[which] += 4 * self._sane(digits >> 3 if self._minor >= 12 else abs(digits))

    def _bytes(self, which: Array, at: Array) -> None:
        self.sizes[which] += 8 * self._sane(self._reader.words(at + 16) // 8)

    def _strings(self, which: Array, at: Array) -> None:
        length, state = self._reader.fields(at, 16, 32)
        layout = self._shapes.layout
        header = np.where(state & 0x40, layout.ascii_text, layout.other_text)
        self.sizes[which] += np.where(state & 0x20, header - self._fixed[which], 0)
        self.sizes[which] += (length.clip(0, 8 * self._most) + 1) * (state >> 2 & 7)

    def _tuples(self, which: Array, at: Array) -> None:
        self.lengths[which] = length = self._sane(self._reader.words(at + 16))
        self.sizes[which] += 8 * length
        first = self._shapes.classes.builtin("tuple").size
        # A subclass's dict follows the items.
        self._add(which, at + first, length + (self._fixed[which] - first) // 8)
        self._fixed[which] = 0

    def _lists(self, which: Array, at: Array) -> None:
        length, items, room = self._reader.fields(at, 16, 24, 32)
        self.lengths[which] = self._sane(length)
        self._tables.append((which, 24, items))
        self._add(which, items, length * (length <= room), size=8 * room)

    def _dicts(self, which: Array, at: Array) -> None:
        used, keys, values = self._reader.fields(at, 16, 32, 40)
        self.lengths[which] = self._sane(used)
        entries, width, count, room = dict_entries(self._reader, keys, self._minor)
        self._tables.append((which, 32, keys))
        size = entries - keys + width * room
        for words in (2, 3):
            of = (values == 0) & (width == 8 * words)
            first = entries[of] + 8 * (words - 2)  # after the hash, which may be an object's id
            self._add(which[of], first, count[of], 8 * words, size[of])
            self._add(which[of], first + 8, count[of], 8 * words)
        of = values != 0
        first = values[of] + 8 * (self._minor >= 13)
        self._add(which[of], first, count[of], size=8 * count[of])

    def _sets(self, which: Array, at: Array) -> None:
        used, mask, table = self._reader.fields(at, 24, 32, 40)
        self.lengths[which] = self._sane(used)
        self._tables.append((which, 40, table))
        slots = (mask + 1) * (mask & (mask + 1) == 0)
        self._add(which, table, slots, 16, np.where(mask > 7, 16 * slots, 0))

    def _blocks(self, block: int, first: int, length: int) -> Iterator[tuple[int, int]]:
        while length > 0 and 0 < block < HIGHEST and self._blocks_left:
            self._blocks_left -= 1
            count = min(length, _DEQUE_BLOCK - first)
            yield block + 8 + 8 * first, count
            block, first = self._reader.word(block + 8 + 8 * _DEQUE_BLOCK), 0
            length -= count

    def _deques(self, which: Array, at: Array) -> None:
        length, block, first = self._reader.fields(at, 16, 24, 40)
        self.lengths[which] = length = self._sane(length)
        first %= _DEQUE_BLOCK
        size, is_short = np.full(len(at), 8 * _DEQUE_BLOCK + 16), first + length <= _DEQUE_BLOCK
        self._add(which, (block + 8 + 8 * first) * is_short, length, size=size)
        for n in np.flatnonzero(~is_short).tolist():
            if blocks := list(self._blocks(int(block[n]), int(first[n]), int(length[n]))):
                starts, counts = np.array(blocks, np.int64).T
                owners = np.full(len(starts), which[n])
                self._add(owners, starts, counts, size=np.full(len(starts), size[0]))

    def _weak_references(self, which: Array, at: Array) -> None:
        self._add(which, at + 24, np.ones_like(at))  # the callback

    def _embedded(self, which: Array, frames: Array) -> None:
        """The frame that lies at the end of a generator or of a frame object."""
        layout, top = self._shapes.layout, self._reader.words(frames + STACK_TOP)
        count = (top - frames - layout.locals) // 8 if self._minor >= 14 else top & _LOW
        count = np.where((count > 0) & (count < 2**16), count, 0)
        self.sizes[which] += 8 * count
        self._add(which, frames, np.full_like(frames, layout.position // 8))
        self._add(which, frames + layout.locals, count)

    def _frames(self, which: Array, at: Array) -> None:
        frames = at + self._fixed[which] - self._shapes.layout.locals
        self._add(which, at + 16, (frames - at - 16) // 8)
        is_own = self._reader.words(at + 24) == frames
        self._embedded(which[is_own], frames[is_own])

    def _old_frames(self, which: Array, at: Array) -> None:
        room, stack, top, depth = self._reader.fields(at, 16, STACK_TOP, 72, 80)
        first = at + self._fixed[which] - 8
        depth = depth & _LOW if self._minor == 10 else (top - stack) // 8
        depth = np.where((depth > 0) & (depth < room), depth, 0)
        self.sizes[which] += 8 * self._sane(room)
        self._add(which, at + 24, np.full_like(at, 5))
        self._add(which, first, np.minimum((stack - first) // 8 + depth, room))

    def _generators(self, which: Array, at: Array) -> None:
        end = self._fixed[which] - self._shapes.layout.locals
        self._between(which, 16, end)
        if self._minor >= 11:
            is_live = (self._reader.words(at + end - 8) >> 24).astype(np.int8) < _FINISHED
            self._embedded(which[is_live], (at + end)[is_live])

    def _types(self, which: Array, at: Array) -> None:
        is_static = self._reader.words(at + 168) & classes.HEAP_TYPE == 0
        self._fixed[which[is_static]] = classes.STATIC_TYPE_SIZE
        self.sizes[which[is_static]] = 0
        self._between(which, 24, self._fixed[which])
        self._fixed[which] = 0

    def _natives(self, which: Array, at: Array) -> None:
        item = self._shapes.item_size[self.types[which]]
        which, at, item = which[item > 0], at[item > 0], item[item > 0]
        count = self._reader.words(at + 16)
        count = np.where((count > 0) & (count < 2**16), count, 0)
        self.sizes[which] += count * item
        self._add(which, at + self._fixed[which], count * (item == 8))

    def _between(self, which: Array, first: Array | int, end: Array) -> None:
        """The words between two offsets, but for the head of the list of weak references."""
        at, weak = self.addresses[which], self._shapes.weak_list[self.types[which]]
        weak = np.where((weak >= first) & (weak < end), weak, end)
        self._add(which, at + first, (weak - first) // 8)
        self._add(which, at + weak + 8, (end - weak) // 8 - 1)

    def _slots(self) -> None:
        first = self._shapes.kind_size[self.types]
        which = np.flatnonzero((self._fixed > first) & (self._kinds != Kind.NUMBER))
        which = which[self._kinds[which] != Kind.BYTES]
        self._between(which, first[which], self._fixed[which])
        which = np.flatnonzero(self._shapes.flags[self.types] & classes.HEAP_TYPE)
        self._add(which, self.addresses[which] + 8, np.ones_like(which))

    def _attributes(self) -> None:
        """From 3.11, an instance's dict lies before it, and its values may do without one."""
        which = np.flatnonzero(self._shapes.is_managed[self.types])
        at, types = self.addresses[which], self.types[which]
        self._add(which, at - 24, np.ones_like(at))
        if self._minor >= 13:
            is_inline = self._shapes.flags[types] & classes.INLINE_VALUES != 0
            which, values = which[is_inline], (at + self._shapes.size[types])[is_inline]
            head = self._reader.words(values)
            self.sizes[which] += 8 + 9 * (head & 0xFF)
            self._add(which, values + 8, (head & 0xFF) * (head >> 24 & 1))
        else:
            count = self._shapes.attributes[types]
            values = attribute_values(self._reader.fields(at, -32, -24), self._minor)
            self._add(which, values, count, size=8 * count + 16)


def attribute_values(before: Array, minor: int) -> Array:
    """In 3.11 and 3.12, from the two words that begin an instance's block. Zero if it has none."""
    return np.asarray(before[0] if minor == 11 else (before[1] + 1) * (before[1] & 1))


def dict_entries(reader: Reader, keys: Array, minor: int) -> tuple[Array, Array, Array, Array]:
    """Where the entries of dicts' keys begin, their size, how many are taken, and how many fit."""
    if minor >= 11:
        shape, free, count = reader.fields(keys, 8, 16, 24)
        slots, size = 1 << (shape & 0xFF).clip(0, 40), np.where(shape >> 16 & 0xFF, 16, 24)
        first = keys + 32 + (1 << (shape >> 8 & 0xFF).clip(0, 40))
    else:
        slots, free, count = reader.fields(keys, 8, 24, 32)
        width = np.select([slots <= 0xFF, slots <= 0xFFFF, slots <= _LOW], [1, 2, 4], 8)
        first, size = keys + 40 + slots * width, np.full_like(keys, 24)
    is_sound = (count >= 0) & (free >= 0) & (count + free <= slots) & (slots & (slots - 1) == 0)
    return first, size, count * is_sound, (count + free) * is_sound
