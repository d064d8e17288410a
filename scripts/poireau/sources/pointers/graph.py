"""Every block of a process and every pointer to one, from one pass over its memory.

Blocks and roots are nodes, numbered in the order read. It takes five bytes a node and four a
pointer.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from poireau.allocators.blocks import Blocks
from poireau.messages import PoireauError
from poireau.model.events import Birth
from poireau.sources.pointers import bounds, origins
from poireau.sources.pointers.areas import Area, Kind
from poireau.sources.pointers.origins import GLOBAL, THREAD, Origin
from poireau.sources.pointers.pieces import Array, Piece, Reader
from poireau.sources.pointers.places import MOST_PLACES, TOO_LARGE, Places
from poireau.units import MIB

# A node's flags. A free one holds nothing, and a leaf has no pointers.
SEEN, SAMPLED, LEAF, FREE, WAYPOINT, WANTED = 1, 2, 4, 8, 16, 32
BATCH = 1 << 16


class Roots(NamedTuple):
    """Nodes in a row, with one origin."""

    first: int
    origin: Origin
    words: Array = np.zeros(1, np.uint32)  # for each global, its distance from the origin's address


class Graph:
    def __init__(self, areas: Sequence[Area], resident: int, digit_bits: int = 0) -> None:
        self._heaps = [area for area in areas if area.has_blocks]
        self._others = [area for area in areas if not area.has_blocks]
        self.places = Places(self._heaps, digit_bits)
        # Room that is never written takes no memory.
        room = min(resident // 4 + 16 * MIB, MOST_PLACES)
        self.offsets = np.zeros(room // 2, np.uint32)  # where each node's edges begin
        self.flags = np.zeros(room // 2, np.uint8)
        self.edges = np.zeros(room, np.uint32)  # places, until the pass is over; then nodes
        self._node_count = self._edge_count = self._first_block = 0
        # For each 32 places: how many nodes come before, above a bit for each that begins one.
        self._index = np.zeros(self.places.count // 32 + 1, np.uint64)
        self._disguised: list[tuple[Array, Array]] = []
        # Whether the allocator has caches of free blocks, and none has been recognised.
        self.lacks_caches = any(area.has_caches for area in areas)
        self.roots: list[Roots] = []  # in order
        self.vacant: list[int] = []  # the stretches of the tracked heap between its samples
        self.digests: dict[int, int] = {}  # of each piece, by its address
        self.spans: dict[int, tuple[int, int]] = {}  # of its edges, likewise

    def nodes_at(self, places: Array) -> Array:
        entries = self._index.take(places >> 5)
        before = entries.astype(np.uint32) << (31 - (places & 31))
        return np.asarray(
            (entries >> np.uint64(32)).astype(np.uint32) + np.bitwise_count(before) - 1
        )

    def begins_node(self, places: Array) -> Array:
        return np.asarray(self._index[places >> 5].astype(np.uint32) >> (places & 31) & 1 != 0)

    def _add_nodes(self, edges_before: Array) -> int:
        """Returns the number of the first."""
        first, self._node_count = self._node_count, self._node_count + len(edges_before)
        if self._node_count >= len(self.offsets):
            raise PoireauError(TOO_LARGE)
        self.offsets[first : self._node_count] = self._edge_count + edges_before
        return first

    def _add_edges(self, places: Array) -> None:
        first, self._edge_count = self._edge_count, self._edge_count + len(places)
        if self._edge_count > len(self.edges):
            raise PoireauError(TOO_LARGE)
        self.edges[first : self._edge_count] = places

    def _add_blocks(self, places: Array, edges_before: Array) -> int:
        if len(places):
            entries, bits = places >> 5, np.uint64(1) << (places & 31).astype(np.uint64)
            firsts = np.flatnonzero(np.diff(entries, prepend=-1))
            self._index[entries[firsts]] |= np.bitwise_or.reduceat(bits, firsts)
        return self._add_nodes(edges_before)

    def _add_piece(self, piece: Piece, places: Array, starts: Array, first: int) -> None:
        """`starts` are the words at which nodes begin, and `first` is the first one's number."""
        self.digests[piece.address] = piece.digest
        self.spans[piece.address] = (self._edge_count, self._edge_count + len(places))
        self._add_edges(places)
        indexes, hidden = self.places.disguised(piece)
        if len(hidden):
            sources = np.searchsorted(starts, indexes, "right") + (first - 1)
            self._disguised.append((sources.astype(np.uint32), hidden))

    def _read_heap(self, area: Area, pieces: Iterator[Piece], samples: Sequence[Birth]) -> None:
        base = int(self.places.of(np.array([area.start], np.uint64))[1][0])
        known = (
            bounds.slots(area, samples)
            if area.kind == Kind.SLOTS
            else Blocks(np.array([area.start]))
        )
        end = area.end - area.slack
        chunks = area.allocator.bounds(area.start, end) if area.allocator else None
        if area.origin:
            nodes = (known.unbounded + self._node_count).tolist()
            self.roots += (Roots(node, area.origin) for node in nodes)
        else:
            self.vacant += (known.unbounded + self._node_count).tolist()
        waiting = known.starts
        for piece in pieces:
            found = chunks(piece.address, piece.words) if chunks else Blocks()
            indexes, places = self.places.of(piece.words)
            cut = np.searchsorted(waiting, piece.address + 8 * len(piece.words))
            starts = np.concatenate((waiting[:cut], found.starts[found.starts < area.end]))
            words = (starts - piece.address) >> 3
            first = self._add_blocks(base + ((starts - area.start) >> 3), _ranks(indexes, words))
            self._add_piece(piece, places, words, first)
            self.flags[first + cut + found.free] |= FREE
            self.lacks_caches &= not found.caches
            torn = (first + cut + found.unbounded).tolist()
            self.roots += (Roots(node, origins.TORN) for node in torn if node < self._node_count)
            waiting = waiting[cut:]
        self._add_blocks(base + ((waiting - area.start) >> 3), np.zeros(len(waiting), np.int64))

    def _read_root(self, origin: Origin, piece: Piece) -> None:
        """Each pointer among the globals is a node of its own, since each may have its own name."""
        indexes, places = self.places.of(piece.words)
        each = indexes.astype(np.uint32) if origin.kind == GLOBAL else np.zeros(1, np.uint32)
        first = self._add_nodes(np.append(0, np.arange(len(each))))
        self.roots.append(Roots(first + 1, origin._replace(address=piece.address), each))
        self._add_piece(piece, places, np.zeros(1), first)

    def _read_roots(self, reader: Reader, kinds: Sequence[str]) -> None:
        for area in self._others:
            if area.origin and area.origin.kind in kinds:
                for piece in reader.pieces(area):
                    self._read_root(area.origin, piece)

    def origin_of(self, node: int) -> Origin | None:
        first, origin, words = self.roots[bisect_right(self.roots, node, key=itemgetter(0)) - 1]
        if not first <= node < first + len(words):
            return None
        if origin.kind != GLOBAL:
            return origin._replace(address=0)
        return origin._replace(address=origin.address + 8 * int(words[node - first]))

    def _add_root(self, origin: Origin, places: Array) -> None:
        self.roots.append(Roots(self._add_nodes(np.zeros(1, np.int64)), origin))
        self._add_edges(places)

    def read(
        self,
        reader: Reader,
        samples: Sequence[Birth],
        outside: Sequence[tuple[Origin, Sequence[int]]],
    ) -> None:
        """`samples` are in order of address. `outside` has the roots that are not in memory."""
        addresses = [sample.address for sample in samples]
        # Read early, a root leads into a list that gains heads; read late, one that loses them.
        self._read_roots(reader, (GLOBAL, THREAD))
        self._first_block = self._node_count
        for area in self._heaps:
            own = samples[bisect_left(addresses, area.start) : bisect_left(addresses, area.end)]
            self._read_heap(area, reader.pieces(area), own)
        self._read_roots(reader, origins.KINDS)
        for origin, words in outside:
            self._add_root(origin, self.places.of_loose(words))

    def edges_to_starts(self, most_size: int) -> Array | None:
        """Before linking, and unless it is larger: whether each edge is to a block's start."""
        is_small = self._node_count + self._edge_count <= most_size
        return self.begins_node(self.edges[: self._edge_count]) if is_small else None

    def link(self) -> None:
        """Completes the graph, and needs the process no more."""
        hidden = [places[self.flags[sources] & FREE == 0] for sources, places in self._disguised]
        self._add_root(
            origins.DISGUISED, np.unique(np.concatenate([np.zeros(0, np.uint32), *hidden]))
        )
        self._disguised.clear()
        self.offsets[self._node_count] = self._edge_count
        self.offsets = self.offsets[: self._node_count + 1]
        self.flags, self.edges = self.flags[: self._node_count], self.edges[: self._edge_count]
        total = self._first_block
        for entries in _batches(self._index):
            counts = np.bitwise_count(entries)
            ends = np.cumsum(counts, dtype=np.uint64) + np.uint64(total)
            entries[:] |= (ends - counts) << np.uint64(32)
            total = int(ends[-1])
        for edges in _batches(self.edges):
            edges[:] = self.nodes_at(edges)
        columns: list[Array] = [self.flags, self.offsets[:-1], self.offsets[1:]]
        for flags, starts, ends in zip(*map(_batches, columns), strict=True):
            flags[:] |= (starts == ends) * np.uint8(LEAF)

    def out_of(self, nodes: Array) -> Iterator[tuple[Array, Array]]:
        """Their edges, in batches: for each, its source's index in `nodes`, and its target."""
        starts = self.offsets.take(nodes).astype(np.int64)
        counts = self.offsets[1:].take(nodes) - starts
        ends = np.cumsum(counts)
        shifts, total = starts - (ends - counts), int(counts.sum())
        for low in range(0, total, BATCH):
            high = min(low + BATCH, total)
            some = counts if high - low == total else np.diff(np.clip(ends, low, high), prepend=low)
            sources = np.repeat(np.arange(len(nodes)), some)
            yield sources, self.edges.take(shifts.take(sources) + np.arange(low, high))


def _batches(array: Array) -> Iterator[Array]:
    return (array[start : start + BATCH] for start in range(0, len(array), BATCH))


def _ranks(indexes: Array, words: Array) -> Array:
    """For each of `words`, how many of `indexes` are less. Both are in order."""
    if len(words) < 2048:
        return np.searchsorted(indexes, words)
    counts = np.zeros(int(words[-1]) + 1, np.int32)
    counts[indexes[: np.searchsorted(indexes, words[-1])] + 1] = 1
    return np.asarray(np.cumsum(counts, dtype=np.int32)[np.maximum(words, 0)], np.int64)
