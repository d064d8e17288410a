"""Marks what the roots reach, nearest first, and notes what leads to each sample."""

from collections import deque
from collections.abc import Callable

import numpy as np

from poireau.sources.pointers.graph import BATCH, FREE, LEAF, SAMPLED, SEEN, WAYPOINT, Graph
from poireau.sources.pointers.pieces import Array

_FEW = 48  # below which a plain loop beats numpy
_NARROW = 2048
_SPACING = 251  # of waypoints; a prime, since blocks of different kinds often alternate
_LINKS = (0, -1, 1, 2)  # which of a node's pointers may be a list's link


class Search:
    """Each node in the queue has a holder: the last sample on the way to it, or else its root."""

    def __init__(self, graph: Graph, progress: Callable[[float], None]) -> None:
        self._graph, self._progress, self._done = graph, progress, 0
        # Batches of nodes, then their holders and how many nodes in a row have each.
        self._queue: deque[tuple[Array, Array, Array]] = deque()
        self._table = np.zeros(16 * BATCH, np.int32)
        self._narrow_steps = self._leaps = 0
        self.holders: dict[int, int] = {}  # of samples, each after that of its own holder
        graph.flags[::_SPACING] |= WAYPOINT

    def _distinct(self, nodes: Array) -> Array:
        """Whether each is the one chosen among its equals. Sorting them would take far longer."""
        slots, order = nodes & len(self._table) - 1, np.arange(len(nodes), dtype=np.int32)
        self._table[slots] = order
        winners = self._table.take(slots)
        is_chosen = winners == order
        losers = np.flatnonzero(~is_chosen)
        others = losers[nodes.take(winners.take(losers)) != nodes.take(losers)]
        is_chosen[others[np.unique(nodes.take(others), return_index=True)[1]]] = True
        return np.asarray(is_chosen)

    def _arrive(self, nodes: Array, holders: Array) -> None:
        flags = self._graph.flags
        new = np.flatnonzero(flags.take(nodes) & (SEEN | FREE) == 0)
        new = new[self._distinct(nodes.take(new))]
        nodes, holders = nodes.take(new).astype(np.int64), holders.take(new)
        found = flags.take(nodes)
        flags[nodes] = found | SEEN
        if len(samples := np.flatnonzero(found & SAMPLED != 0)):
            pairs = zip(nodes[samples].tolist(), holders[samples].tolist(), strict=True)
            self.holders.update(pairs)
            holders[samples] = nodes[samples]
        if len(onward := np.flatnonzero(found & LEAF == 0)):
            nodes, holders = nodes.take(onward).astype(np.uint32), holders.take(onward)
            ends = np.append(np.flatnonzero(holders[1:] != holders[:-1]), len(holders) - 1)
            self._queue.append((nodes, holders[ends], np.diff(ends, prepend=-1).astype(np.int32)))

    def _crawl(self, nodes: Array, holders: Array) -> tuple[Array, Array]:
        """One node at a time, for as long as there are few. Returns those that are left."""
        graph, queue = self._graph, deque(zip(nodes.tolist(), holders.tolist(), strict=True))
        offsets, edges, flags = graph.offsets.data, graph.edges.data, graph.flags.data
        for _ in range(_NARROW * 8):
            if not 0 < len(queue) < 2 * _FEW:
                break
            node, holder = queue[0]
            start, end = offsets[node], offsets[node + 1]
            if end - start > _FEW:
                break
            queue.popleft()
            self._narrow_steps += 1
            for target in edges[start:end]:
                if not (found := flags[target]) & (SEEN | FREE):
                    flags[target] = found | SEEN
                    if found & SAMPLED:
                        self.holders[target] = holder
                    if not found & LEAF:
                        queue.append((target, target if found & SAMPLED else holder))
        left = np.array(queue, np.uint32).reshape(-1, 2)
        return left[:, 0], left[:, 1]

    def _next_waypoints(self, starts: Array, link: int) -> dict[int, int]:
        """Follows one link from all of them at once, for as long as it leads somewhere new."""
        graph, nodes, marks = self._graph, starts, starts
        found: dict[int, int] = {}
        for step in range(1, 16 * _SPACING):
            begins, ends = graph.offsets.take(nodes), graph.offsets[1:].take(nodes) - 1
            nodes = graph.edges.take(ends if link < 0 else np.minimum(begins + link, ends))
            flags = graph.flags.take(nodes)
            stops = (flags & (SEEN | FREE | LEAF | WAYPOINT) != 0) | (nodes == marks)
            there = np.flatnonzero(flags & (SEEN | FREE | WAYPOINT) == WAYPOINT)
            found.update(zip(starts[there].tolist(), nodes[there].tolist(), strict=True))
            starts, nodes = starts[~stops], nodes[~stops]
            marks = marks[~stops] if step & (step - 1) else nodes  # to notice a ring
            if not len(nodes):
                break
        return found

    def _leap(self, nodes: Array, holders: Array) -> None:
        """Cuts long lists into many short ones, which can be searched side by side.

        A leap follows real pointers, so a wrong guess at the link only wastes time.
        """
        ahead = np.flatnonzero(self._graph.flags[::_SPACING] & (SEEN | FREE | LEAF) == 0) * _SPACING
        onward = self._next_waypoints(np.append(nodes, ahead), _LINKS[self._leaps % len(_LINKS)])
        self._narrow_steps, self._leaps = 0, self._leaps + 1
        reached, theirs = [], []
        for node, holder in zip(nodes.tolist(), holders.tolist(), strict=True):
            last = node
            while last in onward:
                reached.append(last := onward.pop(last))
                theirs.append(holder)
        self._arrive(np.array(reached, np.int64), np.array(theirs, np.uint32))

    def _take(self) -> tuple[Array, Array]:
        batches, count = [], 0
        while self._queue and count < BATCH // 2:
            batches.append(self._queue.popleft())
            count += len(batches[-1][0])
        nodes, holders, repeats = map(np.concatenate, zip(*batches, strict=True))
        return nodes, np.repeat(holders, repeats)

    def spread(self, nodes: Array, holders: Array) -> None:
        """Marks these nodes, and all that they reach which is not yet marked."""
        self._arrive(nodes, holders)
        while self._queue:
            nodes, holders = self._take()
            self._done += len(nodes)
            self._progress(self._done / len(self._graph.flags))
            if len(nodes) < _FEW:
                nodes, holders = self._crawl(nodes, holders)
            if 0 < len(nodes) < _NARROW:
                self._narrow_steps += len(nodes)
                if self._narrow_steps > (BATCH + len(self._graph.flags) // 512) << self._leaps:
                    self._leap(nodes, holders)
            for sources, targets in self._graph.out_of(nodes.astype(np.int64)):
                self._arrive(targets, holders.take(sources))
