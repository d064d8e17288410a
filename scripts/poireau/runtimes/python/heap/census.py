"""Counts objects by type and notes the lengths of containers, and compares two such looks."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from poireau.model.profile import Gain
from poireau.runtimes.base import Author
from poireau.runtimes.python.heap import blocks, holders
from poireau.runtimes.python.heap.classes import Classes, UnreadableError
from poireau.runtimes.python.heap.containers import Container
from poireau.runtimes.python.heap.reader import Array, Reader, among
from poireau.runtimes.python.heap.references import Contents, Shapes, objects_in

_SHORTEST = 8  # container that is noted
_LEAST_GAIN = 8
_MOST_GAINS = 8  # of each sort
_DRAWN = 200  # instances of a type that grew, whose holders are named


class Census(NamedTuple):
    time: float
    types: Array  # addresses, in order
    counts: Array
    sizes: Array
    containers: Array  # rows of addresses (in order), their types' addresses, and lengths


def take(pid: int) -> Census:
    """Raises OSError and UnreadableError."""
    with contextlib.closing(Reader(pid)) as reader:
        shapes = Shapes(reader, Classes(reader))
        types, began = shapes.classes.addresses, time.monotonic()
        counts, sizes = np.zeros((2, len(types)), np.int64)
        containers = [np.zeros((3, 0), np.int64)]
        for piece in reader.pieces():
            found = Contents(objects_in(piece, reader, shapes), reader, shapes)
            np.add.at(counts, found.types, 1)
            np.add.at(sizes, found.types, found.sizes)
            rows = np.stack([found.addresses, types[found.types], found.lengths])
            containers.append(rows[:, found.lengths >= _SHORTEST])
    when = (began + time.monotonic()) / 2
    return Census(when, types, counts, sizes, np.concatenate(containers, axis=1))


def _largest(gains: Array, worth: Array, most: int) -> Array:
    which = np.flatnonzero(gains >= _LEAST_GAIN)
    return which[np.argsort(-worth[which], kind="stable")[:most]]


def _longer(heap: holders.ObjectHeap, old: Census, new: Census) -> Iterator[tuple[Container, int]]:
    addresses, types, lengths = new.containers
    was_there, at = among(addresses, old.containers[0])
    gains = np.zeros(len(addresses), np.int64)
    before = old.containers[:, at[was_there]]
    gains[was_there] = (lengths[was_there] - before[2]) * (types[was_there] == before[1])
    which, chooser = _largest(gains, gains, 50 * _MOST_GAINS), heap.chooser()
    for n, node in zip(which, heap.graph.nodes_at(addresses[which]).tolist(), strict=True):
        if node >= 0 and (path := heap.search.path(node)):
            yield chooser.at(path, len(path) - 1)._replace(length=int(lengths[n])), int(gains[n])


def _chains(heap: holders.ObjectHeap, of: int, gained: int) -> Iterator[tuple[Container, int]]:
    """A chain has no length to compare. One that has most of a type has that type's gain."""
    instances = heap.graph.instances(heap.graph.shapes.classes.addresses == of)
    weights = dict.fromkeys(instances[:: len(instances) // _DRAWN + 1].tolist(), 1.0)
    heap.settle(weights)
    for found in set(heap.containers(weights).values()):
        is_of_type = heap.graph.class_of(found.node).address == of
        if found.is_chain and is_of_type and len(instances) - (found.length or 0) < gained:
            yield found, gained


def compare(pid: int, old: Census, author: Callable[[str], Author]) -> list[Gain]:
    """Containers and then types, each with the largest gain first."""
    new = take(pid)
    was_there, at = among(new.types, old.types)
    gains, worth = new.counts - old.counts[at] * was_there, new.sizes - old.sizes[at] * was_there
    seconds, named, kinds = new.time - old.time, dict[str, Gain](), []
    with holders.read(pid, blocks.Samples([]), author, lambda *_: None) as heap:
        grown = list(_longer(heap, old, new))
        for n in _largest(gains, worth, _MOST_GAINS).tolist():
            if of := heap.graph.shapes.classes.by_address.get(int(new.types[n])):
                name = heap.roots.labeller.type_name(of)
                kinds.append(Gain(name, False, int(new.counts[n]), int(gains[n]), seconds))
                grown += _chains(heap, of.address, int(gains[n]))
    for container, gained in grown:
        gain = named.setdefault(container.name, Gain(container.name, True, seconds=seconds))
        gain.count += container.length or 0
        gain.gained += gained
    return sorted(named.values(), key=lambda gain: -gain.gained)[:_MOST_GAINS] + kinds


def watch(pid: int, author: Callable[[str], Author]) -> Callable[[], list[Gain]] | None:
    """A process that cannot be read, or that ends, has nothing to add to what its RSS says."""

    def again() -> list[Gain]:
        with contextlib.suppress(OSError, UnreadableError):
            return compare(pid, first, author)
        return []

    with contextlib.suppress(OSError, UnreadableError):
        first = take(pid)
        return again
    return None
