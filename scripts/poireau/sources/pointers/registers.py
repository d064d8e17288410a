"""Finds the unreached samples that registers, which only a pause can read, could be holding.

A register holds one block and what that leads to. Samples with no ancestor in common need a
register each, so a stack with more of those than there are registers has really lost them.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from poireau.model.events import Birth
from poireau.model.stacks import Stack
from poireau.sources.pointers.graph import BATCH, FREE, LEAF, SEEN, WANTED, Graph

_REGISTERS = 16  # of a thread, that may hold the only pointer to something for long
_FEWEST = 3  # independent samples
_MOST_RELATIVES = 1024  # beyond which a sample is just part of something large
_MOST_WORK, _MOST_EDGES = 50_000_000, 1_000_000


def _closure(nodes: Iterable[int], onward: Callable[[int], Iterable[int] | None]) -> set[int]:
    """Empty if it is too large, or has a node for which `onward` has no answer."""
    found = set(queue := list(nodes))
    for node in queue:
        if (more := onward(node)) is None or len(found) > _MOST_RELATIVES:
            return set()
        queue += (new := set(more) - found)
        found |= new
    return found


def _edges_into(graph: Graph, wanted: set[int]) -> tuple[dict[int, list[int]], int]:
    """From unreached nodes, and the work that it took. A node with too many is left out."""
    found: dict[int, list[int]] = {node: [] for node in wanted}
    graph.flags[list(wanted)] |= WANTED
    work, kept = len(graph.flags) // 64 + 4096, 0
    for first in range(0, len(graph.flags), BATCH):
        flags = graph.flags[first : first + BATCH]
        nodes = first + np.flatnonzero(flags & (SEEN | FREE | LEAF) == 0)
        for sources, targets in graph.out_of(nodes):
            hits = np.flatnonzero(graph.flags.take(targets) & WANTED != 0)
            work, kept = work + len(targets) + 50 * len(hits), kept + len(hits)
            pairs = zip(nodes[sources[hits]].tolist(), targets[hits].tolist(), strict=True)
            for source, target in pairs:
                found[target].append(source)
                if len(found[target]) > _MOST_RELATIVES or kept > _MOST_EDGES:
                    graph.flags[target] &= ~np.uint8(WANTED)
    whole = {node: each for node, each in found.items() if graph.flags[node] & WANTED}
    graph.flags[list(wanted)] &= ~np.uint8(WANTED)
    return whole, work


def parents_of(graph: Graph, nodes: Iterable[int]) -> dict[int, list[int]]:
    """And of their ancestors, a generation to each sweep of the graph, within a budget."""
    parents: dict[int, list[int]] = {}
    asked, wanted, work = set[int](), set(nodes), 0
    for generation in range(_MOST_RELATIVES):
        if not wanted or (work > _MOST_WORK and generation > 1):
            break
        found, more = _edges_into(graph, wanted)
        parents |= found
        asked |= wanted
        wanted, work = {node for each in found.values() for node in each} - asked, work + more
    return parents


def _stands_for(graph: Graph, sample: Birth, ancestors: set[int]) -> float:
    """How many separate structures: one that is small is seldom sampled."""

    def children(node: int) -> Iterable[int]:
        targets = graph.edges[graph.offsets[node] : graph.offsets[node + 1]]
        unreached = targets[graph.flags[targets] & (SEEN | FREE) == 0]
        return list(unreached[: 2 * _MOST_RELATIVES].tolist())

    relatives = len(_closure(ancestors, children)) if len(ancestors) > 1 else 1
    return max(sample.weight / max(sample.size, 1) / relatives, 1) if relatives else 1


def _beyond_registers(
    graph: Graph, samples: Mapping[int, Birth], parents: dict[int, list[int]], registers: int
) -> Iterator[int]:
    """The nodes of those samples, all of one stack, that are surely lost."""
    ancestry = {node: found for node in samples if (found := _closure([node], parents.get))}
    beneath = Counter(node for found in ancestry.values() for node in found)
    # The most of them that a register could hold along with each.
    company = {node: max(map(beneath.__getitem__, found)) for node, found in ancestry.items()}
    needed = sum(1 / count for count in company.values())
    if needed < _FEWEST:
        return
    for node in (node for node, count in company.items() if count == 1):
        if needed <= registers:
            needed += _stands_for(graph, samples[node], ancestry[node]) - 1
    if needed > registers:
        most = max(len(samples) // _REGISTERS, 2)
        yield from (node for node, count in company.items() if count <= most)


def may_hold(graph: Graph, samples: Mapping[int, Birth], threads: int) -> list[Birth]:
    """`samples` are unreached, and are given by their nodes."""
    by_stack: defaultdict[Stack, dict[int, Birth]] = defaultdict(dict)
    for node, sample in samples.items():
        by_stack[sample.stack][node] = sample
    parents, lost = parents_of(graph, samples), set[int]()
    for each in by_stack.values():
        lost.update(_beyond_registers(graph, each, parents, _REGISTERS * threads))
    return [sample for node, sample in samples.items() if node not in lost]
