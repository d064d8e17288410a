"""One scan of a process: its graph, what the roots reach, and what has moved since."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from poireau.model.events import Birth
from poireau.model.retention import MOST_HOLDERS
from poireau.sources.pointers import areas, origins, registers, rivals, shared
from poireau.sources.pointers.graph import FREE, LEAF, SAMPLED, SEEN, Graph
from poireau.sources.pointers.origins import DOUBT, GLOBAL, MAPPING, THREAD, Origin
from poireau.sources.pointers.pieces import Array, Piece, Reader
from poireau.sources.pointers.search import Search
from poireau.target import pause, procfs
from poireau.target.memory import ProcessMemory
from poireau.target.pause import Thread

Progress = Callable[[str, float], None]  # takes what is being done, and about what share of it is


class Path(NamedTuple):
    origin: Origin
    through: tuple[Birth, ...] = ()  # the first sample of each stack on the way
    rival: Origin | None = None  # another root that reaches it too


def _outside(pid: int, threads: Sequence[Thread]) -> Iterator[tuple[Origin, Sequence[int]]]:
    yield origins.EPOLL, procfs.epoll_data(pid)
    for thread in threads:
        yield Origin(THREAD, f"a register of thread {thread.name}"), thread.registers


class Scan:
    def __init__(
        self, pid: int, samples: Sequence[Birth], threads: Sequence[Thread], progress: Progress
    ) -> None:
        """Reads the process, which may go on as soon as this returns. Raises OSError."""
        self._pid, self._progress = pid, progress
        self._samples = sorted(samples, key=lambda sample: sample.address)
        self._addresses = [sample.address for sample in self._samples]
        self.changed: set[int] = set()  # the addresses of pieces
        with contextlib.closing(ProcessMemory(pid)) as memory:
            found = areas.find(memory, threads, self._addresses)
            reader = Reader(memory, partial(progress, "reading its memory"))
            resident = sum(region.resident for region in memory.regions)
            present = areas.runtimes_in(memory)
            # A runtime's own blocks are only ever a rival, since they may be free.
            self._pools = next(
                (Origin(MAPPING, f"{r.pools} objects") for r in present if r.pools), None
            )
            self._is_small = resident <= rivals.MOST_RESIDENT
            digit_bits = max((runtime.digit_bits for runtime in present), default=0)
            self._graph = Graph(found, resident + shared.MOST_BYTES, digit_bits)
            self._graph.read(reader, self._samples, list(_outside(pid, threads)))
            self.gap = areas.hiding_place(memory) or reader.gap
            self.unread = reader.unread
        self._nodes: dict[int, Birth] = {}
        self._by_starts: dict[int, int] = {}
        self._rivals: dict[int, int] | None = None  # roots, by samples, if they were sought

    def _place_samples(self) -> None:
        """Leaves out a sample that is not all of one live block, or shares it with another."""
        graph, samples = self._graph, self._samples
        ends = [sample.address + max(sample.size, 1) - 1 for sample in samples]
        nodes = np.full((2, len(samples)), -1, np.int64)
        for row, addresses in zip(nodes, (self._addresses, ends), strict=True):
            indexes, places = graph.places.of(np.array(addresses, np.uint64))
            row[indexes] = graph.nodes_at(places)
        for sample, node, last in zip(samples, *nodes.tolist(), strict=True):
            is_block = node == last >= 0 and not graph.origin_of(node)
            if is_block and not graph.flags[node] & (FREE | SAMPLED):
                graph.flags[node] |= SAMPLED
                self._nodes[node] = sample

    def _nodes_at(self, addresses: Iterable[int]) -> Array:
        graph = self._graph
        return graph.nodes_at(graph.places.of_loose(list(addresses)))

    def _spread(self, turns: dict[str, Array]) -> None:
        for nodes in turns.values():
            self._search.spread(nodes, nodes)

    def _spread_with_opinions(self, turns: dict[str, Array], is_to_start: Array) -> None:
        graph = self._graph
        opinions = rivals.Opinions(graph, partial(self._progress, "looking for other holders"))
        self._spread(turns)
        is_to_start = np.append(is_to_start, np.zeros(len(graph.edges) - len(is_to_start), bool))
        self._by_starts = opinions.by_starts(is_to_start, turns.values())
        named = rivals.roots_of(self._search.holders) | rivals.roots_of(self._by_starts)
        pools = [r.first for r in graph.roots if self._pools and origins.is_unbounded(r.origin)]
        variables = turns.get(GLOBAL, np.zeros(0, np.uint32))
        others = opinions.by_others(named.values(), np.array(pools, np.uint32), variables)
        self._rivals = rivals.roots_of(others)

    def follow(self, occupied: Iterable[int] | None) -> None:
        """`occupied` has the address of each block in the tracked heap by now, if that is known."""
        graph = self._graph
        is_to_start = graph.edges_to_starts(rivals.MOST_SIZE) if self._is_small else None
        graph.link()
        self._place_samples()
        self._search = Search(graph, partial(self._progress, "following its pointers"))
        runs = defaultdict(list)
        for first, origin, words in graph.roots:
            runs[origin.kind].append(np.arange(first, first + len(words), dtype=np.uint32))
        doubts = np.concatenate(runs.pop(DOUBT))
        freed = np.array([] if occupied is None else graph.vacant, np.uint32)
        freed = np.setdiff1d(freed[graph.flags[freed] & LEAF == 0], self._nodes_at(occupied or ()))
        # What is stale in either must not pass for held, so they wait until the end.
        graph.flags[doubts] |= FREE
        graph.flags[freed] |= LEAF
        turns = {kind: np.concatenate(runs[kind]) for kind in filter(runs.get, origins.KINDS)}
        if is_to_start is not None:
            self._spread_with_opinions(turns, is_to_start)
        else:
            self._spread(turns)
        self._freed = set(freed[graph.flags[freed] & SEEN != 0].tolist())
        graph.flags[doubts] &= ~np.uint8(FREE)
        graph.flags[freed] &= ~np.uint8(LEAF | SEEN)
        for nodes in (doubts, np.array(list(self._freed), np.uint32)):
            self._search.spread(nodes, nodes)

    def unreached(self) -> dict[int, Birth]:
        """By their nodes."""
        return {n: sample for n, sample in self._nodes.items() if n not in self._search.holders}

    def perhaps_in_registers(self, ids: set[int]) -> list[Birth]:
        """Of the unreached samples with these ids."""
        samples = {node: sample for node, sample in self.unreached().items() if sample.id in ids}
        return registers.may_hold(self._graph, samples, len(procfs.threads(self._pid)) or 1)

    def _newly_reached(self, piece: Piece) -> Array:
        """Unreached nodes to which the piece has gained a pointer. A free chunk may be one."""
        graph = self._graph
        indexes, places = map(
            np.concatenate,
            zip(graph.places.of(piece.words), graph.places.disguised(piece), strict=True),
        )
        targets = graph.nodes_at(places)
        flags = graph.flags[targets] & (SEEN | FREE)
        matters = (flags == 0) | ((flags == FREE) & graph.begins_node(places))
        indexes, targets = indexes[matters], targets[matters]
        in_heap, sources = graph.places.of((piece.address + 8 * indexes).astype(np.uint64))
        start, end = graph.spans.get(piece.address, (0, 0))
        old = start + np.flatnonzero(np.isin(graph.edges[start:end], targets[in_heap]))
        owners = np.searchsorted(graph.offsets, old.astype(np.uint32), "right") - 1
        before = owners.astype(np.uint64) << np.uint64(32) | graph.edges[old]
        now = graph.nodes_at(sources).astype(np.uint64) << np.uint64(32) | targets[in_heap]
        return np.delete(targets, in_heap[np.isin(now, before)])

    def look_again(self, *, only_changed: bool) -> None:
        """What is lost can gain no pointer. Whatever does is in doubt, with all that it holds."""
        graph, threads = self._graph, pause.running_threads(self._pid)
        loose = [word for _, words in _outside(self._pid, threads) for word in words]
        found = [self._nodes_at(loose)]
        with contextlib.closing(ProcessMemory(self._pid)) as memory:
            reader = Reader(memory, partial(self._progress, "looking for pointers that moved"))
            for area in areas.find(memory, threads, self._addresses):
                for piece in reader.pieces(area, self.changed if only_changed else None):
                    if piece.digest != graph.digests.get(piece.address):
                        self.changed.add(piece.address)
                        found.append(self._newly_reached(piece))
            self.gap = self.gap or reader.gap
        nodes = np.concatenate(found)
        graph.flags[nodes] &= ~np.uint8(FREE)
        self._search.spread(nodes, np.full(len(nodes), len(graph.flags), np.uint32))

    def _traced(self, holders: dict[int, int]) -> dict[int, Path]:
        by_node: dict[int, Path] = {}
        for node, holder in holders.items():
            if holder in by_node:
                path, sample = by_node[holder], self._nodes[holder]
                is_new = all(sample.stack is not other.stack for other in path.through)
                if is_new and len(path.through) <= MOST_HOLDERS:
                    path = path._replace(through=(*path.through, sample))
                by_node[node] = path
            else:
                other = origins.FREED_SLOT if holder in self._freed else origins.MOVED
                by_node[node] = Path(self._graph.origin_of(holder) or other)
        return by_node

    def _rival(self, node: int, origin: Origin) -> Origin | None:
        if self._rivals is None:
            return self._pools
        other = self._graph.origin_of(self._rivals[node]) if node in self._rivals else None
        return self._pools if other and other.kind == DOUBT else other if other != origin else None

    def paths(self) -> dict[int, Path | None]:
        """By the ids of samples. None for one that nothing reaches."""
        by_node, by_starts = self._traced(self._search.holders), self._traced(self._by_starts)
        for node, path in by_node.items():
            if path.origin.kind != DOUBT:
                firm = by_starts.get(node, path)
                # What is left on a stack is as often stale as a pointer into a block's middle.
                best = path if firm.origin.kind == THREAD != path.origin.kind else firm
                by_node[node] = best._replace(rival=self._rival(node, best.origin))
                if self._graph.lacks_caches and best.origin.kind == THREAD:
                    by_node[node] = Path(origins.UNKNOWN_CACHE)
        found: dict[int, Path | None] = {s.id: Path(origins.UNPLACED) for s in self._samples}
        unreached = Path(self.gap) if self.gap else None
        return found | {s.id: by_node.get(node, unreached) for node, s in self._nodes.items()}
