"""The vectorised steps of `why`, each against the plain way of doing it."""

import random

import numpy as np
import pytest

from poireau.sources.pointers import bounds, search, structures
from poireau.sources.pointers.areas import Area, Kind
from poireau.sources.pointers.graph import FREE, LEAF, SAMPLED, SEEN, Graph
from poireau.sources.pointers.pieces import Piece


def graph_of(targets):
    graph = Graph([], 0)
    graph.offsets = np.cumsum([0, *map(len, targets)], dtype=np.uint32)
    graph.edges = np.array([target for each in targets for target in each], np.uint32)
    graph.flags = np.array([0 if each else LEAF for each in targets], np.uint8)
    return graph


def closure(targets, start, barred=()):
    found, stack = {start}, [start]
    while stack:
        new = {t for t in targets[stack.pop()] if t not in found and t not in barred}
        found |= new
        stack += new
    return found


def shaped(shape, rng, count=30000):
    """Node 0 leads to a list that is cut two thirds of the way along, or to a random graph."""
    if shape == "random":
        return [rng.choices(range(count), k=rng.randrange(4) if n else 99) for n in range(count)]
    order, targets = [0, *rng.sample(range(1, count), count - 1)], [[] for _ in range(count)]
    for n in set(range(count - 1)) - {2 * count // 3}:
        targets[order[n]].append(order[n + 1])
        if shape == "double":
            targets[order[n + 1]].append(order[n])
    return targets


@pytest.mark.parametrize("shape", ["single", "double", "random"])
def test_the_search_and_the_structures_are_exact(shape, monkeypatch):
    monkeypatch.setattr(search, "BATCH", 64)  # so that it leaps early
    monkeypatch.setattr(search, "_NARROW", 100)
    rng = random.Random(1)
    graph = graph_of(targets := shaped(shape, rng))
    free = set(rng.sample(range(1, len(targets)), 300 if shape == "random" else 0))
    graph.flags[list(free)] |= FREE
    graph.flags[7::50] |= SAMPLED
    searcher = search.Search(graph)
    searcher.spread(np.zeros(1, np.uint32), np.zeros(1, np.uint32))
    reached = closure(targets, 0, free)
    assert set(np.flatnonzero(graph.flags & SEEN)) == reached
    assert set(searcher.holders) == {node for node in reached if node % 50 == 7}
    for node in list(searcher.holders)[-3:]:
        assert node in closure(targets, searcher.holders[node], free)

    both_ways = [list(each) for each in targets]
    for node, each in enumerate(targets):
        for target in each:
            both_ways[target].append(node)
    barred = reached | free
    lost = rng.sample(sorted(set(range(len(targets))) - barred), 12)
    found = dict(zip(lost, structures.of(graph, np.array(lost)), strict=True))
    for node, (number, size) in found.items():
        members = closure(both_ways, node, barred)
        assert size == len(members)
        assert {n for n in lost if found[n][0] == number} == members & set(lost)


@pytest.mark.parametrize("is_torn", [False, True])
def test_chunks_are_told_from_contents_that_look_like_them(is_torn):
    rng, base, words, starts = random.Random(2), 2**40, [], []
    while len(words) < 40000:
        size = rng.choice([32, 48, 64, 400, 1024])
        starts.append(base + 8 * len(words) + 16)
        words += [0, size | 1, *rng.choices([0, 33, 48, 65, 2**50], k=size // 8 - 2)]
    if is_torn:
        words[(starts[100] - base) // 8 - 1] = 2**60
    chunks = bounds.Chunks(Area(base, base + 8 * len(words), Kind.CHUNKS))
    found, unbounded = [], []
    for n in range(0, len(words), 8192):
        blocks = chunks(Piece(base + 8 * n, np.array(words[n : n + 8192], np.uint64), None))
        found += blocks.starts.tolist()
        unbounded += blocks.starts[blocks.unbounded].tolist()
    assert unbounded == [starts[100]] * is_torn
    assert found[:100] == starts[:100]
    assert set(found) <= set(starts)
    assert len(found) >= len(starts) - 30 * is_torn
