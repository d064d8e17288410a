"""Second opinions on which root holds a sample, since the nearest may have only a stale pointer.

An uninitialised block often keeps one of malloc's old links, which points into its neighbour.
"""

import copy
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from poireau.sources.pointers.graph import FREE, Graph
from poireau.sources.pointers.pieces import Array
from poireau.sources.pointers.search import Search
from poireau.units import GIB

MOST_SIZE = 2_000_000  # blocks and pointers; each opinion takes a search of its own
MOST_RESIDENT = GIB
_MOST_SUSPECTS = 16


def roots_of(holders: dict[int, int]) -> dict[int, int]:
    roots: dict[int, int] = {}
    for node, holder in holders.items():
        roots[node] = roots.get(holder, holder)
    return roots


class Opinions:
    """Each returns the holders of samples, as a Search has them."""

    def __init__(self, graph: Graph, progress: Callable[[float], None]) -> None:
        """The graph has not been searched yet."""
        self._graph, self._flags, self._progress = graph, graph.flags.copy(), progress

    def _holders(self, edges: Array, turns: Iterable[Array]) -> dict[int, int]:
        graph = copy.copy(self._graph)
        graph.flags, graph.edges = self._flags.copy(), edges
        search = Search(graph, self._progress)
        for nodes in turns:
            graph.flags[nodes] &= ~np.uint8(FREE)
            search.spread(nodes, nodes)
        return search.holders

    def by_starts(self, is_to_start: Array, turns: Iterable[Array]) -> dict[int, int]:
        """Without the pointers into the middle of a block."""
        barred = np.uint32(len(self._flags) - 1)  # the last node is a doubt
        return self._holders(np.where(is_to_start, self._graph.edges, barred), turns)

    def by_others(self, named: Iterable[int], pools: Array, variables: Array) -> dict[int, int]:
        """The globals that were named go last, and the one that was named most goes last of all."""
        counts = Counter(named)
        suspects = variables[np.isin(variables, list(counts))].tolist()
        suspects = sorted(suspects, key=counts.__getitem__)
        last = ([node] for node in suspects[-_MOST_SUSPECTS:])
        turns = (pools, np.setdiff1d(variables, suspects), suspects[:-_MOST_SUSPECTS], *last)
        return self._holders(self._graph.edges, (np.array(each, np.uint32) for each in turns))
