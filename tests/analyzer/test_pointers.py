"""The vectorised steps of `why`, each against the plain way of doing it."""

import random

import numpy as np
import pytest

from poireau.allocators.glibc.chunks import Chunks
from poireau.model.events import Birth
from poireau.model.stacks import NO_STACK
from poireau.sources.pointers import registers, search
from poireau.sources.pointers.graph import FREE, LEAF, SAMPLED, SEEN, Graph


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
def test_the_search_is_exact(shape, monkeypatch):
    monkeypatch.setattr(search, "BATCH", 64)  # so that it leaps early
    monkeypatch.setattr(search, "_NARROW", 100)
    rng = random.Random(1)
    graph = graph_of(targets := shaped(shape, rng))
    free = set(rng.sample(range(1, len(targets)), 300 if shape == "random" else 0))
    graph.flags[list(free)] |= FREE
    graph.flags[7::50] |= SAMPLED
    searcher = search.Search(graph, lambda share: None)
    searcher.spread(np.zeros(1, np.uint32), np.zeros(1, np.uint32))
    reached = closure(targets, 0, free)
    assert set(np.flatnonzero(graph.flags & SEEN)) == reached
    assert set(searcher.holders) == {node for node in reached if node % 50 == 7}
    for node in list(searcher.holders)[-3:]:
        assert node in closure(targets, searcher.holders[node], free)


def held_in_registers(targets, sampled, period=32, threads=1):
    samples = {n: Birth(n, 0, 32, period, None, None, NO_STACK, period) for n in sampled}
    return {sample.id for sample in registers.may_hold(graph_of(targets), samples, threads)}


def test_only_what_a_few_registers_cannot_hold_is_lost():
    alone, chain = [[] for _ in range(100)], [[n + 1] for n in range(100, 3000)] + [[]]
    tree = [[n for n in (2 * k + 1, 2 * k + 2) if n < 4000] for k in range(4000)]
    assert held_in_registers(alone, range(100)) == set()
    assert held_in_registers(alone, range(100), threads=8) == set(range(100))
    assert held_in_registers(alone, range(3), period=2**20, threads=8) == set()
    assert held_in_registers(alone, range(2), period=2**20) == {0, 1}
    assert held_in_registers(tree, range(3000, 3100), period=2**20) == set(range(3000, 3100))
    # Lost blocks point into a list, which a register may hold. That does not make them one.
    pointing = [[1500 + 10 * n] for n in range(100)]
    in_chain = set(range(150, 3000, 50))
    assert held_in_registers(pointing + chain, {*range(100), *in_chain}) == in_chain
    # Each of three registers may hold a table, of which one entry was sampled.
    tables = [list(range(3 + 2000 * n, 2003 + 2000 * n)) for n in range(3)] + [[]] * 6000
    assert held_in_registers(tables, [5, 2500, 5000], period=64000) == {5, 2500, 5000}


@pytest.mark.parametrize("is_torn", [False, True])
def test_chunks_are_told_from_contents_that_look_like_them(is_torn):
    rng, base, words, starts = random.Random(2), 2**40, [], []
    while len(words) < 40000:
        size = rng.choice([32, 48, 64, 400, 1024])
        starts.append(base + 8 * len(words) + 16)
        words += [0, size | 1, *rng.choices([0, 33, 48, 65, 2**50], k=size // 8 - 2)]
    if is_torn:
        words[(starts[100] - base) // 8 - 1] = 2**60
    chunks = Chunks(base, base + 8 * len(words))
    found, unbounded = [], []
    for n in range(0, len(words), 8192):
        blocks = chunks(base + 8 * n, np.array(words[n : n + 8192], np.uint64))
        found += blocks.starts.tolist()
        unbounded += blocks.starts[blocks.unbounded].tolist()
    assert unbounded == [starts[100]] * is_torn
    assert found[:100] == starts[:100]
    assert set(found) <= set(starts)
    assert len(found) >= len(starts) - 30 * is_torn
