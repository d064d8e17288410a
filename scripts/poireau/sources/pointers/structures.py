"""Groups unreached blocks into structures: sets that no pointer joins, in either direction."""

from collections.abc import Iterator

import numpy as np

from poireau.sources.pointers.graph import BATCH, FREE, LEAF, SEEN, Graph
from poireau.sources.pointers.pieces import Array


class _Sets:
    def __init__(self, count: int) -> None:
        self._steps = np.zeros(count, np.uint32)  # down to another of the set; 0 for its leader

    def leaders(self, nodes: Array) -> Array:
        """Shortens every path as it goes, so a long chain halves at each turn."""
        found = nodes - self._steps[nodes]
        moving = np.flatnonzero(found != nodes)
        while len(moving):
            steps = self._steps[found[moving]]
            moving, steps = moving[steps != 0], steps[steps != 0]
            found[moving] -= steps
            self._steps[nodes[moving]] = nodes[moving] - found[moving]
        return np.asarray(found)

    def join(self, ones: Array, others: Array) -> None:
        while len(ones):
            ones, others = self.leaders(ones), self.leaders(others)
            differ = ones != others
            ones, others = np.maximum(ones, others)[differ], np.minimum(ones, others)[differ]
            self._steps[ones] = ones - others


def _without(graph: Graph, flags: int) -> Iterator[Array]:
    for first in range(0, len(graph.flags), BATCH):
        if len(nodes := np.flatnonzero(graph.flags[first : first + BATCH] & flags == 0)):
            yield nodes + first


def of(graph: Graph, nodes: Array) -> list[tuple[int, int]]:
    """For each of these unreached nodes, a number for its structure, and that one's blocks."""
    sets = _Sets(len(graph.flags))
    for some in _without(graph, SEEN | FREE | LEAF):
        for sources, targets in graph.out_of(some):
            unreached = graph.flags[targets] & (SEEN | FREE) == 0
            sets.join(some[sources[unreached]], targets[unreached].astype(np.int64))
    leaders, numbers = np.unique(sets.leaders(nodes), return_inverse=True)
    sizes = np.zeros(len(leaders), np.int64)
    for some in _without(graph, SEEN | FREE):
        theirs = sets.leaders(some)
        places = np.minimum(np.searchsorted(leaders, theirs), len(leaders) - 1)
        sizes += np.bincount(places[leaders[places] == theirs], minlength=len(leaders))
    return list(zip(numbers.tolist(), sizes[numbers].tolist(), strict=True))
