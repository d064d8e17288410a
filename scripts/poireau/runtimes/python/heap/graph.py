"""The graph of a process's objects, in about 15 bytes an object and 4 a reference.

A place is an address in 32 bits. A node is an object's rank in order of address.
"""

import mmap
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from poireau.runtimes.python.heap import blocks
from poireau.runtimes.python.heap.classes import Class, Classes, UnreadableError
from poireau.runtimes.python.heap.reader import PIECE, Array, Piece, Reader, among, expand
from poireau.runtimes.python.heap.references import Contents, Objects, Shapes, Spans, objects_in
from poireau.target.memory import PAGE
from poireau.units import GIB

_WINDOW_BITS, _GRAIN_BITS = 24, 4
_PLACE_BITS = _WINDOW_BITS - _GRAIN_BITS
_MOST_WINDOWS = 2 ** (32 - _PLACE_BITS) - 1
_BATCH = 2**17
_WORK = 16  # words that may be read for each one that is resident
_FACTORS = np.random.default_rng(0).integers(2**62, size=PIECE // 8) | 1


class Places:
    def __init__(self, pages: Array) -> None:
        """Leaves room on both sides of what is resident, since the heap may be growing."""
        used = np.unique(pages * PAGE >> _WINDOW_BITS)
        widened = (np.unique(used[:, None] + np.arange(-n, n + 1)) for n in (4, 1, 0))
        windows = next((each for each in widened if len(each) <= _MOST_WINDOWS), None)
        if windows is None:
            most = ((_MOST_WINDOWS + 1) << _WINDOW_BITS) // GIB
            raise UnreadableError(f"its memory is spread over more than {most} GiB")
        self._windows = windows
        self.count = len(windows) << _PLACE_BITS

    def of(self, words: Array) -> tuple[Array, Array]:
        """The indexes of the words that have a place, and those places. Low bits may be tags."""
        is_inside, at = among(words >> _WINDOW_BITS, self._windows)
        which = np.flatnonzero(is_inside)
        within = words[which] >> _GRAIN_BITS & (1 << _PLACE_BITS) - 1
        return which, (at[which] << _PLACE_BITS | within).astype(np.uint32)

    def addresses(self, places: Array) -> Array:
        """Rounded down to 16."""
        places = places.astype(np.int64)
        within = (places & (1 << _PLACE_BITS) - 1) << _GRAIN_BITS
        return np.asarray(self._windows[places >> _PLACE_BITS] << _WINDOW_BITS | within)


class _Part(NamedTuple):
    """The objects of one piece, in order, and the places that each refers to."""

    places: Array
    types: Array  # twice the index, plus one if its address is not a multiple of 16
    degrees: Array
    targets: Array

    @staticmethod
    def of(*columns: Array) -> "_Part":
        """In a mapping of its own, so that its memory goes back as soon as it is dropped."""
        ends = np.cumsum([len(column) for column in columns])
        whole = np.frombuffer(mmap.mmap(-1, 4 * int(ends[-1]) + 4, mmap.MAP_PRIVATE), np.uint32)
        np.concatenate(columns, out=whole[:-1], casting="unsafe")
        return _Part(*np.split(whole, ends)[:-1])

    @property
    def pairs(self) -> Array:
        sources = np.repeat(self.places, self.degrees).astype(np.uint64)
        return np.asarray(sources << 32 | self.targets)

    def after(self, old: "_Part") -> tuple["_Part", Array]:
        """With the objects that only an earlier reading had; and the pairs that only that had."""
        is_there, at = among(old.places, self.places)
        stays = ~is_there
        stays[is_there] = self.types[at[is_there]] == old.types[is_there]
        before = old.pairs[np.repeat(stays, old.degrees)]
        before = before[~among(before, np.sort(self.pairs))[0]]
        gone = np.flatnonzero(~is_there)
        at = np.searchsorted(self.places, old.places[gone])
        columns = (old.places[gone], old.types[gone], np.zeros_like(gone))
        merged = (np.insert(new, at, more) for new, more in zip(self, columns, strict=False))
        return _Part.of(*merged, self.targets), np.stack([before >> 32, before]).astype(np.uint32)


def batches(spans: list[Spans]) -> Iterator[tuple[Array, Array]]:
    """Owners and addresses, in order of owner, a bounded number at a time."""
    owners, starts, counts = (np.concatenate([each[n] for each in spans]) for n in range(3))
    steps = np.repeat([each.step for each in spans], [len(each.owners) for each in spans])
    order = np.argsort(owners, kind="stable")
    owners, starts, counts, steps = owners[order], starts[order], counts[order], steps[order]
    ends = np.cumsum(counts)
    for low in range(0, int(ends[-1]) if len(ends) else 0, _BATCH):
        part = slice(np.searchsorted(ends, low, "right"), np.searchsorted(ends, low + _BATCH) + 1)
        begins = ends[part] - counts[part]
        skipped = (low - begins).clip(min=0)
        taken = np.minimum(ends[part], low + _BATCH) - begins - skipped
        which, addresses = expand(starts[part] + skipped * steps[part], taken, steps[part])
        yield owners[part][which], addresses


class Builder:
    """Reads the process once, or twice if it is running.

    In one reading, a pointer may lead to an object that was made after its own piece was read, and
    a long chain breaks there. All such objects exist by the second reading, and the pointers that
    only the first had are kept apart. So whatever stays linked throughout is reached.
    """

    def __init__(self, reader: Reader, found: Classes, samples: blocks.Samples) -> None:
        self.places, self.samples = Places(reader.pages), samples
        self.shapes = Shapes(reader, found)
        self.parts: dict[int, _Part] = {}
        self.loose: list[Array] = []  # pairs of places, through the blocks of extensions
        self.former: list[Array] = []  # likewise, that only the first reading had
        self._digests: dict[int, int] = {}

    def read(self, reader: Reader, progress: Callable[[float], None]) -> None:
        self._allowance = _WORK * len(reader.pages) * PAGE // 8
        owned = blocks.Owned(reader, self.shapes, self.samples)
        for piece in reader.pieces():
            digest = int(np.dot(piece.words[: piece.size], _FACTORS[: piece.size]))
            if self._digests.get(piece.address) != digest:
                self._digests[piece.address] = digest
                self._read_piece(reader, piece, owned)
            progress(np.searchsorted(reader.pages, piece.address // PAGE) / len(reader.pages))

    def _read_piece(self, reader: Reader, piece: Piece, owned: blocks.Owned) -> None:
        objects = objects_in(piece, reader, self.shapes)
        which, places = self.places.of(objects.addresses)
        if not len(which):
            return
        objects = Objects(objects.addresses[which], objects.types[which])
        contents = Contents(objects, reader, self.shapes)
        self.samples.note(contents)
        self._allowance -= sum(int(span.counts.sum()) for span in contents.spans)
        if self._allowance < 0:
            raise UnreadableError("its objects claim far more memory than it has")
        degrees, targets = np.zeros(len(places), np.int64), []
        for owners, addresses in batches(contents.spans):
            which, found = self.places.of(reader.words(addresses))
            degrees += np.bincount(owners[which], minlength=len(places))
            targets.append(found)
        edges = np.concatenate(targets or [places[:0]])
        for spans in owned.spans(contents):
            for owners, addresses in batches([spans]):
                words = reader.words(addresses)
                owned.note(owners, words)
                which, found = self.places.of(words)
                self.loose.append(np.stack([places[owners[which]], found]))
        if (has_moved := contents.moved()).any():
            edges, degrees = edges[np.repeat(~has_moved, degrees)], degrees * ~has_moved
        types = 2 * objects.types + (objects.addresses >> 3 & 1)
        part = _Part.of(places, types, degrees, edges)
        if old := self.parts.get(piece.address):
            part, former = part.after(old)
            self.former.append(former)
        self.parts[piece.address] = part


class Graph:
    def __init__(self, builder: Builder) -> None:
        """Empties the builder as it goes."""
        self.shapes, self._space, parts = builder.shapes, builder.places, builder.parts
        self._bits = np.zeros(self._space.count // 64, np.uint64)
        for part in parts.values():
            np.bitwise_or.at(self._bits, part.places >> 6, np.uint64(1) << (part.places & 63))
        self._ranks = np.zeros(len(self._bits) + 1, np.uint32)
        np.cumsum(np.bitwise_count(self._bits), dtype=np.uint32, out=self._ranks[1:])
        self.count = int(self._ranks[-1])
        most = sum(len(part.targets) for part in parts.values())
        if most >= 2**32 - 1 or self.count >= 2**31:
            raise UnreadableError("it has over four billion references")
        self._places = np.zeros(self.count, np.uint32)
        self._types = np.zeros(self.count, np.min_scalar_type(2 * len(self.shapes.kind)))
        self.offsets, self.edges = np.zeros(self.count + 1, np.uint32), np.zeros(most, np.uint32)
        node = edge = 0
        for key in sorted(parts):
            part = parts.pop(key)
            nodes = slice(node, node := node + len(part.places))
            self._places[nodes], self._types[nodes] = part.places, part.types
            is_node, targets = self._nodes(part.targets)
            kept = np.concatenate([[edge], edge + np.cumsum(is_node)])
            self.offsets[1:][nodes] = kept[np.cumsum(part.degrees)]
            self.edges[edge : (edge := int(kept[-1]))] = targets[is_node]
        self.former, self.loose = self._linked(builder.former), self._linked(builder.loose)

    def _linked(self, pairs: list[Array]) -> Array:
        """Rows of sources, in order, and of targets."""
        found = [np.zeros((2, 0), np.uint32)]
        while pairs:
            is_node, ends = self._nodes(pairs.pop())
            found.append(ends[:, is_node.all(0)])
        whole = np.concatenate(found, axis=1)
        return np.ascontiguousarray(whole[:, np.argsort(whole[0], kind="stable")])

    def _nodes(self, places: Array) -> tuple[Array, Array]:
        bits, bit = self._bits[places >> 6], np.uint64(1) << (places & 63)
        return bits & bit != 0, self._ranks[places >> 6] + np.bitwise_count(bits & (bit - 1))

    def nodes_at(self, addresses: Array) -> Array:
        """-1 where there is no object."""
        found = np.full(len(addresses), -1)
        which, places = self._space.of(addresses)
        is_node, nodes = self._nodes(places)
        found[which[is_node]] = nodes[is_node]
        return found

    def nodes_before(self, addresses: Array) -> Array:
        """The last object at or before each address, or -1."""
        found = np.full(len(addresses), -1)
        which, places = self._space.of(addresses)
        is_node, nodes = self._nodes(places)
        found[which] = nodes.astype(np.int64) - ~is_node
        return found

    def addresses(self, nodes: Array) -> Array:
        return self._space.addresses(self._places[nodes]) + 8 * (self._types[nodes] & 1)

    def address(self, node: int) -> int:
        return int(self.addresses(np.array([node]))[0])

    def types(self, nodes: Array | slice) -> Array:
        return np.asarray(self._types[nodes] >> 1)

    def class_of(self, node: int) -> Class:
        return self.shapes.classes.ordered[int(self._types[node]) >> 1]

    def instances(self, is_wanted: Array) -> Array:
        """`is_wanted` has an entry for each type."""
        starts = range(0, self.count or 1, _BATCH)
        found = (n + np.flatnonzero(is_wanted[self.types(slice(n, n + _BATCH))]) for n in starts)
        return np.concatenate([each.astype(np.uint32) for each in found])

    def references(self, node: int) -> int:
        low, high = np.searchsorted(self.loose[0], np.array([node, node + 1], np.uint32))
        return int(self.offsets[node + 1] - self.offsets[node] + high - low)

    def refers_firmly(self, source: int, target: int) -> bool:
        return target in self.edges[self.offsets[source] : self.offsets[source + 1]]

    def cut(self, source: int, target: int) -> None:
        edges = self.edges[self.offsets[source] : self.offsets[source + 1]]
        edges[edges == target] = source

    def out_of(self, nodes: Array) -> Iterator[tuple[Array, Array]]:
        """The sources and targets of their edges, a bounded number at a time."""
        for low in range(0, len(nodes), _BATCH):
            some = nodes[low : low + _BATCH]
            starts = self.offsets[some].astype(np.int64)
            spans = Spans(np.arange(len(some)), starts, self.offsets[some + 1] - starts, 1)
            for owners, at in batches([spans]):
                yield some[owners], self.edges[at]
