"""Explains the objects that no module and no thread reaches, by their reference counts.

One whose count is higher than the references that were found is either held by native code, which
then has its address somewhere, or has had a reference leaked. The others are in or below cycles.
"""

from collections import Counter
from collections.abc import Collection
from enum import Enum, auto

import numpy as np

from poireau.runtimes.python.heap import classes
from poireau.runtimes.python.heap.graph import Graph
from poireau.runtimes.python.heap.reader import Array, Reader, among
from poireau.runtimes.python.heap.references import is_alive
from poireau.runtimes.python.heap.search import UNSEEN, Search

_BATCH = 2**17
_IMMORTAL = 2**29
_MOST_ROUNDS = 8
_FEWEST = 3  # samples below leaked objects of one type. One or two may be in a register


class Fate(Enum):
    LEAKED_REFERENCE = auto()
    HIDDEN_CYCLE = auto()
    GARBAGE = auto()


def _counts(graph: Graph, reader: Reader, nodes: Array) -> Array:
    """As they are now. Zero for an object that has gone."""
    found = np.zeros(len(nodes), np.uint32)
    for low in range(0, len(nodes), _BATCH):
        some = nodes[low : low + _BATCH]
        counts, types = reader.fields(graph.addresses(some), 0, 8)
        is_same = types == graph.shapes.classes.addresses[graph.types(some)]
        found[low : low + _BATCH] = counts * (is_alive(counts) & is_same) & 0xFFFFFFFF
    return found


def _unseen(search: Search) -> Array:
    starts = range(0, len(search.parents), _BATCH)
    found = (n + np.flatnonzero(search.parents[n : n + _BATCH] == UNSEEN) for n in starts)
    return np.concatenate([each.astype(np.uint32) for each in found])


def _incoming(graph: Graph, nodes: Array) -> Array:
    """How many references these have to each other."""
    found = np.zeros(len(nodes), np.uint32)
    sources, loose = graph.loose
    np.add.at(found, _indexes(loose[among(sources, nodes)[0]], nodes), 1)
    for _, targets in graph.out_of(nodes):
        np.add.at(found, _indexes(targets, nodes), 1)
    return found


def _indexes(values: Array, ordered: Array) -> Array:
    is_there, at = among(values, ordered)
    return at[is_there]


def _pointers_to(addresses: Array, reader: Reader) -> Array:
    """In all of the memory, with any tag. The addresses are in order."""
    found, grains = np.zeros(len(addresses), np.int64), addresses >> 3
    for piece in reader.pieces():
        words = piece.words[: piece.size] >> 3
        words = words[(words >= grains[0]) & (words <= grains[-1])]
        np.add.at(found, _indexes(words, grains), 1)
    return found


def _beyond_the_collector(graph: Graph, nodes: Array) -> Array:
    """The collector takes a reference from an object that it cannot look into for a root.

    Such an object may only hang from a cycle, and go with it. Those that stay are in one.
    """
    opaque = nodes[graph.shapes.flags[graph.types(nodes)] & classes.HAS_GC == 0]
    search = Search(graph)
    for _ in range(_MOST_ROUNDS):
        search.parents.fill(graph.count)
        search.parents[nodes] = UNSEEN
        sources, loose = graph.loose
        targets = [loose[among(sources, opaque)[0]], *(to for _, to in graph.out_of(opaque))]
        search.spread((0, search.reserve(np.concatenate(targets))))
        search.spread_loosely()
        kept = nodes[search.parents[nodes] != UNSEEN]
        if (stays := among(opaque, kept)[0]).all():
            return np.asarray(kept)
        opaque = opaque[stays]
    return nodes[:0]


def explain(
    graph: Graph, search: Search, reader: Reader, wanted: Collection[int]
) -> dict[int, Fate]:
    """Searches on from what native code holds, and returns the fates of other wanted nodes."""
    nodes = _unseen(search)
    counts = _counts(graph, reader, nodes)
    nodes, counts = nodes[counts > 0], counts[counts > 0]
    incoming = _incoming(graph, nodes)
    is_mortal = counts < _IMMORTAL
    for heads in (nodes[(counts > incoming) & is_mortal], nodes[~is_mortal]):
        search.spread((0, search.reserve(heads)))
        search.spread_loosely()
    tops = {node: path[0] for node in wanted if (path := search.path(node))}
    at = np.unique(_indexes(np.array(list(tops.values()), np.uint32), nodes))
    at = at[is_mortal[at] & reader.is_whole]
    fates: dict[int, Fate] = {}
    for _ in range(2):  # since a pointer can move past one reading
        if len(at):
            at = at[_pointers_to(graph.addresses(nodes[at]), reader) <= incoming[at]]
    leaked = set(nodes[at[_counts(graph, reader, nodes[at]) == counts[at]]].tolist())
    lost = {node: graph.class_of(top) for node, top in tops.items() if top in leaked}
    tally = Counter(lost.values())
    fates |= {node: Fate.LEAKED_REFERENCE for node, of in lost.items() if tally[of] >= _FEWEST}
    rest = nodes[search.parents[nodes] == UNSEEN]
    cyclic = rest[_indexes(np.array(list(wanted), np.uint32), rest)]
    if len(cyclic) and reader.is_whole:
        is_hidden = among(cyclic, _beyond_the_collector(graph, rest))[0].tolist()
        kinds = (Fate.HIDDEN_CYCLE if each else Fate.GARBAGE for each in is_hidden)
        fates |= zip(cyclic.tolist(), kinds, strict=True)
    return fates
