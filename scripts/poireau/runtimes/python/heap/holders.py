"""Names what holds each sample of a running process."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from poireau.model import retention
from poireau.model.heaps import MAPPINGS
from poireau.model.retention import Retention
from poireau.model.samples import Sample
from poireau.model.stacks import Frames
from poireau.runtimes.base import Author, Inquiry, Progress
from poireau.runtimes.python.heap import blocks, unreached
from poireau.runtimes.python.heap.classes import Classes
from poireau.runtimes.python.heap.containers import Chooser, Container
from poireau.runtimes.python.heap.graph import Builder, Graph, batches
from poireau.runtimes.python.heap.objects import Inspector
from poireau.runtimes.python.heap.reader import HIGHEST, Reader
from poireau.runtimes.python.heap.references import Contents, Objects
from poireau.runtimes.python.heap.roots import Roots
from poireau.runtimes.python.heap.search import DEEPEST
from poireau.runtimes.python.heap.unreached import Fate

_SMALLEST_TABLE = 4096
_LARGEST_SMALL, _DRAWS = 512, 16
_SEARCHES = 3
_CHECKED = 0.01  # of the weight, on one link
_MOST_CHECKED = 2**16  # references of one object
_FEWEST_ENTRIES = 8  # in a container that only native code holds, for it to be worth naming
_FATES = {
    Fate.LEAKED_REFERENCE: retention.lost(
        "nothing points to them, but their reference counts are above zero, so an extension has "
        "leaked references"
    ),
    Fate.HIDDEN_CYCLE: retention.lost(
        "they are in a cycle through an extension's type, which Python's collector cannot see into"
    ),
    Fate.GARBAGE: retention.unknown(
        "they are garbage that waits for Python's collector, which is no leak unless that is off"
    ),
}


class ObjectHeap:
    """The objects of a process, and the paths to them."""

    def __init__(self, reader: Reader, graph: Graph, author: Callable[[str], Author]) -> None:
        self.reader, self.graph = reader, graph
        self.roots = Roots(graph, Inspector(reader, graph.shapes.classes), author)
        self.search = self.roots.search()

    def contents(self, nodes: Sequence[int]) -> Contents:
        """As they are now."""
        graph, at = self.graph, np.array(nodes, np.int64)
        return Contents(Objects(graph.addresses(at), graph.types(at)), self.reader, graph.shapes)

    def _is_stale(self, parent: int, child: int) -> bool:
        """A pointer to a passing object may have been read before another took its address."""
        graph = self.graph
        if not graph.refers_firmly(parent, child):
            return False
        contents = self.contents([parent])
        if sum(int(span.counts.sum()) for span in contents.spans) > _MOST_CHECKED:
            return False
        words = (self.reader.words(at) & ~7 for _, at in batches(contents.spans))
        wanted = graph.class_of(child).address  # or one like it, as at the head of a chain
        return not any((self.reader.words(each + 8) == wanted).any() for each in words)

    def settle(self, weights: Mapping[int, float]) -> None:
        """Searches again without the links that much hangs from, if they are there no longer."""
        for _ in range(_SEARCHES - 1):
            links: Counter[tuple[int, int]] = Counter()
            for node, weight in weights.items():
                links.update(
                    dict.fromkeys(pairwise(self.search.path(node)[:DEEPEST]), round(weight))
                )
            least = _CHECKED * sum(weights.values())
            heavy = (link for link, weight in links.most_common(1000) if weight >= least)
            if not (stale := [link for link in heavy if self._is_stale(*link)]):
                return
            for link in stale:
                self.graph.cut(*link)
            del self.search
            self.search = self.roots.search()

    def containers(self, weights: Mapping[int, float]) -> dict[int, Container]:
        return self.chooser().choose(weights)

    def chooser(self) -> Chooser:
        return Chooser(self.graph, self.search, self.roots.labeller, self.roots.labels)


@contextlib.contextmanager
def read(
    pid: int, samples: blocks.Samples, author: Callable[[str], Author], progress: Progress
) -> Iterator[ObjectHeap]:
    """Raises OSError and UnreadableError."""
    with contextlib.closing(Reader(pid)) as reader:
        builder = Builder(reader, Classes(reader), samples)
        builder.read(reader, partial(progress, "reading its objects"))
    with contextlib.closing(Reader(pid)) as reader:
        builder.read(reader, partial(progress, "reading those that changed"))
        yield ObjectHeap(reader, Graph(builder), author)


def _retention(container: Container, *, is_table: bool) -> Retention:
    _, name, of, length, is_chain = container
    return retention.held(name, of, length, is_chain=is_chain, is_table=is_table)


def _placed(samples: Iterable[Sample]) -> tuple[list[Sample], blocks.Samples]:
    ordered = sorted(
        (s for s in samples if 0 < s.address < HIGHEST > s.size), key=lambda s: s.address
    )
    return ordered, blocks.Samples([(sample.address, sample.size) for sample in ordered])


def _tables(
    heap: ObjectHeap, containers: Iterable[Container], samples: Iterable[Sample]
) -> dict[Frames, Container]:
    """The stacks that allocated the tables which the containers have now."""
    ordered, owned = _placed(samples)
    by_address = {heap.graph.address(each.node): each for each in containers}
    owned.note(heap.contents([each.node for each in by_address.values()]))
    found = zip(ordered, owned.owners[1:].tolist(), owned.how[1:], strict=True)
    return {s.stack.frames: by_address[at] for s, at, how in found if how == blocks.AS_TABLE}


def _in_arenas(graph: Graph, mappings: Iterable[Sample]) -> list[tuple[Sample, int]]:
    """Where small objects are not sampled, their arenas are. One at random stands for each."""
    found = []
    for sample in (each for each in mappings if 0 < each.address < HIGHEST > each.size > 0):
        drawn = sample.address + np.random.default_rng(sample.id).integers(sample.size, size=_DRAWS)
        nodes = graph.nodes_before(drawn)
        near = nodes[(nodes >= 0) & (drawn - graph.addresses(nodes) < _LARGEST_SMALL)]
        if 2 * len(near) > _DRAWS:
            found.append((sample, int(near[0])))
    return found


def _judge(heap: ObjectHeap, weights: Mapping[int, float]) -> dict[int, Container | Fate]:
    heap.settle(weights)
    left = {node: weight for node, weight in weights.items() if not heap.search.path(node)}
    fates = unreached.explain(heap.graph, heap.search, heap.reader, left) if left else {}
    held = heap.containers({node: w for node, w in weights.items() if node not in fates})
    return fates | {
        node: container
        for node, container in held.items()
        if node not in left or (container.length or 0) >= _FEWEST_ENTRIES
    }


def name(inquiry: Inquiry, author: Callable[[str], Author]) -> dict[int, Retention]:
    """By the ids of samples, without those that belong to no object."""
    samples, owned = _placed(inquiry.process.malloc.live.values())
    with read(inquiry.process.pid or 0, owned, author, inquiry.progress) as heap:
        nodes = heap.graph.nodes_at(owned.owners[1:]).tolist()
        weights: defaultdict[int, float] = defaultdict(float)
        for sample, node in zip(samples, nodes, strict=True):
            weights[node] += sample.weight
        mappings = inquiry.process.heaps.get(MAPPINGS.kind)
        arenas = _in_arenas(heap.graph, mappings.live.values() if mappings else ())
        for sample, node in arenas:
            weights[node] += sample.weight
        weights.pop(-1, None)
        answers = _judge(heap, weights)
        later = list(inquiry.read_again().malloc.live.values())
        tables = _tables(heap, (a for a in answers.values() if isinstance(a, Container)), later)
    found, live, class_of = {}, {sample.id for sample in later}, heap.graph.class_of
    for sample, node, how in zip(samples, nodes, owned.how[1:].tolist(), strict=True):
        answer = answers.get(node)
        if sample.id not in live:  # so another block may have been read at its address
            heir = tables.get(sample.stack.frames) if sample.size > _SMALLEST_TABLE else None
            freed = retention.unknown(retention.FREED)
            found[sample.id] = _retention(heir, is_table=True) if heir else freed
        elif isinstance(answer, Fate):
            found[sample.id] = _FATES[answer]
        elif answer and answer.is_chain:
            found[sample.id] = _retention(answer, is_table=class_of(node) is class_of(answer.node))
        elif answer:
            is_table = answer.node == node and how != blocks.AS_BODY
            found[sample.id] = _retention(answer, is_table=is_table)
    for sample, node in arenas:
        if isinstance(answer := answers.get(node), Container):
            found.setdefault(sample.id, _retention(answer, is_table=False))
    return found
