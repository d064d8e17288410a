"""Chooses the holder on the path to each object: the container in which its like pile up.

That is the first one whose weight is spread over many of its entries, or the head of a long chain.
A container with one heavy entry is only on the way to it. If the weights cannot tell, as with few
samples, it is the longest container on the path.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from poireau.runtimes.python.heap.classes import Kind
from poireau.runtimes.python.heap.graph import Graph
from poireau.runtimes.python.heap.labels import Label, Labeller, Role
from poireau.runtimes.python.heap.search import DEEPEST, Search

_HEAVY = 1 / 8  # of a container's weight, in one entry
_LINKS = 10  # of one type on a path make a chain
_WIDEST_LINK = 4
_MOST_COUNTED = 16  # chains, since each takes a pass over all objects


class Container(NamedTuple):
    node: int
    name: str
    type: str
    length: int | None = None
    is_chain: bool = False


class Chooser:
    def __init__(
        self, graph: Graph, search: Search, labeller: Labeller, labels: Mapping[int, Label]
    ) -> None:
        """`labels` has those of the roots."""
        self._graph, self._search, self._labeller = graph, search, labeller
        self._roots, self._labels = labels, dict[int, Label]()
        self._lengths: dict[int, int | None] = {}
        self._chains: dict[int, Container] = {}

    def label(self, path: list[int], depth: int) -> Label:
        if (node := path[depth]) not in self._labels:
            if depth:
                label = self._labeller.child(self.label(path, depth - 1), path[depth - 1], node)
            else:
                of = self._labeller.type_name(self._graph.class_of(node))
                label = self._roots.get(node) or Label(f"<{of}>", "held by native code")
            self._labels[node], self._lengths[node] = label, self._labeller.length(node, label)
        return self._labels[node]

    def at(self, path: list[int], depth: int) -> Container:
        node, label = path[depth], self.label(path, depth)
        of = self._labeller.type_name(self._graph.class_of(node))
        return Container(node, str(label), of, self._lengths[node])

    def _chain_head(self, path: list[int]) -> int | None:
        """The first of many nodes of one type, at short intervals. Nested awaits are none."""
        if len(path) <= _LINKS:
            return None
        types = self._graph.types(np.array(path)).tolist()
        heads = []
        for of in (of for of, count in Counter(types).items() if count >= _LINKS):
            at = [depth for depth, each in enumerate(types) if each == of]
            gaps = [n for n, (a, b) in enumerate(pairwise(at), 1) if b - a > _WIDEST_LINK]
            run, kind = at[max(gaps, default=0) :], self._graph.shapes.kind[of]
            is_common = kind in (Kind.DICT, Kind.TUPLE, Kind.LIST, Kind.GENERATOR, Kind.FRAME)
            if len(run) >= _LINKS and (not is_common or len(path) > DEEPEST):
                heads.append((is_common, run[0]))
        return path[min(heads)[1]] if heads else None

    def _links(self, head: int) -> int:
        """How many objects of its type have parents that lead to it."""
        graph, parents = self._graph, self._search.parents
        links = graph.instances(graph.shapes.classes.addresses == graph.class_of(head).address)
        links[links != head] = parents[links[links != head]]
        links, counts = np.unique(links[links < graph.count], return_counts=True)
        for _ in range(2 * DEEPEST):
            above = np.where(links == head, links, parents[links])
            if (above == links).all():
                break
            links = above
        return int(counts[links == head].sum())

    def _chain(self, path: list[int], depth: int) -> Container:
        if (head := path[depth]) not in self._chains:
            length = self._links(head) if len(self._chains) < _MOST_COUNTED else None
            self._chains[head] = self.at(path, depth)._replace(length=length, is_chain=True)
        return self._chains[head]

    def _choose(self, path: list[int], weights: Counter[int], chained: Counter[int]) -> Container:
        named = 0
        for depth, node in enumerate(path):
            label = self.label(path, depth)
            if 2 * chained[node] > weights[node] and label.role == Role.VALUE:
                return self._chain(path, depth)
            below = weights[path[depth + 1]] if depth + 1 < len(path) else weights[node]
            if (self._lengths[node] or 0) > 1 and below < _HEAVY * weights[node]:
                return self.at(path, depth)
            is_new = depth and label.path != self._labels[path[depth - 1]].path
            named = (
                depth if is_new and label.role == Role.VALUE and label.path[-1] != ">" else named
            )
            if self._graph.class_of(node).name == "code":
                path = path[: depth + 1]
                break
        lengths = [self._lengths[node] or 0 for node in path]
        longest = max(lengths, default=0)
        return self.at(path, lengths.index(longest)) if longest > 1 else self.at(path, named)

    def choose(self, weights: Mapping[int, float]) -> dict[int, Container]:
        """For each of these nodes that the search has reached."""
        paths = {node: path for node in weights if (path := self._search.path(node))}
        below: Counter[int] = Counter()
        chained: Counter[int] = Counter()
        for node, path in paths.items():
            weight = round(weights[node])
            below.update(dict.fromkeys(path, weight))
            if (head := self._chain_head(path)) is not None:
                chained[head] += weight
        return {node: self._choose(path, below, chained) for node, path in paths.items()}
