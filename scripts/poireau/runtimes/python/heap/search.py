"""A breadth-first search, which leaves each object with the one that led to it."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from poireau.runtimes.python.heap.graph import Graph
from poireau.runtimes.python.heap.reader import Array

UNSEEN = 2**32 - 1
DEEPEST = 64  # below this, a node's parent is its ancestor at this depth, so that paths stay short
_NARROW, _WIDE = 64, 1024  # with fewer nodes and edges than these, a loop is quicker than numpy
_MOST_LOOSE_STEPS = 64


class Search:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.parents = np.full(graph.count, UNSEEN, np.uint32)  # a root is its own
        self._views = self.parents.data, graph.offsets.data, graph.edges.data

    def reserve(self, nodes: Array) -> Array:
        """Makes roots of those that have not been seen, and returns them."""
        nodes = np.unique(nodes[self.parents[nodes] == UNSEEN]).astype(np.uint32)
        self.parents[nodes] = nodes
        return nodes

    def _wide(self, front: Array, is_deep: bool) -> Array:
        found, offsets = [front[:0]], self._graph.offsets
        for sources, targets in self._graph.out_of(front):
            is_new = self.parents[targets] == UNSEEN
            new, firsts = np.unique(targets[is_new], return_index=True)
            above = sources[is_new][firsts]
            self.parents[new] = self.parents[above] if is_deep else above
            found.append(new[offsets[new + 1] > offsets[new]])
        return np.concatenate(found)

    def _narrow(self, nodes: Array) -> Array:
        """Follows a chain for as long as it stays narrow."""
        parents, offsets, edges = self._views
        queue = deque(nodes.tolist())
        while 0 < len(queue) < _NARROW:
            node = queue.popleft()
            start, end, parent = offsets[node], offsets[node + 1], parents[node]
            if end - start > _WIDE:
                queue.append(node)
                break
            for target in edges[start:end]:
                if parents[target] == UNSEEN:
                    parents[target] = parent
                    if offsets[target] != offsets[target + 1]:
                        queue.append(target)
        return np.array(queue, np.uint32)

    def spread(self, *starts: tuple[int, Array]) -> None:
        """From nodes that have been seen. Each set of them joins in after so many steps."""
        front, depth = np.zeros(0, np.uint32), 0
        while len(front) or any(delay >= depth for delay, _ in starts):
            front = np.concatenate([front, *(nodes for delay, nodes in starts if delay == depth)])
            if depth > DEEPEST:
                front = self._narrow(front)
            front, depth = self._wide(front, depth > DEEPEST), depth + 1

    def _cross(self, pairs: Array) -> bool:
        sources, targets = pairs
        is_seen = self.parents[sources] < self._graph.count  # a caller may have ruled some out
        is_open = is_seen & (self.parents[targets] == UNSEEN)
        front, firsts = np.unique(targets[is_open], return_index=True)
        self.parents[front] = sources[is_open][firsts]
        self.spread((0, front))
        return bool(len(front))

    def spread_loosely(self) -> None:
        """Over references that were there a moment ago, and only then over what may be none."""
        for _ in range(_MOST_LOOSE_STEPS):
            if not (self._cross(self._graph.former) or self._cross(self._graph.loose)):
                return

    def _ancestors(self, node: int) -> Iterator[int]:
        parents = self._views[0]
        yield node
        while parents[node] != node:
            yield (node := parents[node])

    def path(self, node: int) -> list[int]:
        """From a root. Empty if the node has not been seen."""
        path = [] if self._views[0][node] == UNSEEN else list(self._ancestors(node))[::-1]
        return path if len(path) <= 2 * DEEPEST else [*path[: 2 * DEEPEST], node]
