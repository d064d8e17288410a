"""Searches from modules, and then from the locals of threads."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from poireau.runtimes.base import Author
from poireau.runtimes.python.heap.classes import Kind, UnreadableError
from poireau.runtimes.python.heap.graph import Graph
from poireau.runtimes.python.heap.labels import Label, Labeller, Role, module_name
from poireau.runtimes.python.heap.objects import LARGEST_NAMESPACE, Inspector
from poireau.runtimes.python.heap.reader import Array
from poireau.runtimes.python.heap.search import Search

# A path from a package's module must be this much shorter, to be preferred to one from the user's.
_DELAYS = {Author.USER: 0, Author.PACKAGE: 2}
_LONGEST_DELAY = 4
_SYS_NAMES = range(64, 400)  # how many the module `sys` may have
_STATE = 12  # in a frame before 3.11, from its position


class Roots:
    def __init__(self, graph: Graph, inspector: Inspector, author: Callable[[str], Author]) -> None:
        """`author` takes the path of a source file. Raises UnreadableError."""
        self._graph, self._inspector, self._author = graph, inspector, author
        self._names: dict[int, str] = {}  # by the addresses of modules' dicts
        self.labeller = Labeller(graph, inspector, lambda address: self._names.get(address, ""))
        self.labels: dict[int, Label] = {}
        self._modules: defaultdict[int, list[int]] = defaultdict(list)  # nodes, by their delay
        self._locals: defaultdict[int, list[int]] = defaultdict(list)
        for name, module, namespace in self._imported():
            self._add_module(name, module, namespace)
        if not self._names:
            raise UnreadableError("its modules could not be found")
        for frame in self._running():
            self._add_frame(frame)

    def _add(self, turn: list[int], labels: dict[int, Label]) -> None:
        nodes = self._graph.nodes_at(np.array(list(labels), np.int64)).tolist()
        for node, label in zip(nodes, labels.values(), strict=True):
            if node >= 0 and node not in self.labels:
                self.labels[node] = label
                turn.append(node)

    def _delay(self, file: str) -> int:
        return _DELAYS.get(self._author(file), _LONGEST_DELAY)

    def _imported(self) -> Iterator[tuple[str, int, int]]:
        """Only what `sys.modules` has, since any other module is held by something."""
        graph, inspector = self._graph, self._inspector
        module = inspector.classes.builtin("module")
        modules = graph.addresses(graph.instances(inspector.classes.addresses == module.address))
        namespaces = inspector.reader.words(modules + module.dict_offset)
        sizes = inspector.reader.words(namespaces + 16)
        likely = namespaces[(sizes >= _SYS_NAMES.start) & (sizes < _SYS_NAMES.stop)]
        for namespace in likely[:LARGEST_NAMESPACE].tolist():
            if inspector.text(inspector.lookup(namespace, "__name__")) == "sys":
                for key, value in inspector.entries(inspector.lookup(namespace, "modules")):
                    if (of := inspector.class_at(value)) and module in of.lineage:
                        yield inspector.text(key), value, inspector.namespace(value, of)

    def _add_module(self, key: str, module: int, namespace: int) -> None:
        inspector = self._inspector
        file = inspector.text(inspector.lookup(namespace, "__file__"))
        name = module_name(inspector.text(inspector.lookup(namespace, "__name__")) or key)
        delay = self._delay(file)
        if name == "__main__":
            script = os.path.basename(file).removesuffix(".py")
            name = self.labeller.main = script if script.isidentifier() else name
            delay = delay if file else 0
        self._names[namespace] = name
        labels = {namespace: Label(name, role=Role.GLOBALS), module: Label(name)}
        self._add(self._modules[delay], labels)

    def _running(self) -> list[int]:
        graph, inspector, layout = self._graph, self._inspector, self._inspector.layout
        if layout.locals:
            return inspector.thread_frames()
        frames = graph.addresses(graph.instances(graph.shapes.kind == Kind.FRAME))
        counts, states = inspector.reader.fields(frames, 0, layout.position + _STATE)
        state = states >> 8 * ((layout.position + _STATE) % 8) & 0xFF
        return list(frames[(counts > 0) & (state == (layout.minor == 9))].tolist())

    def _add_frame(self, frame: int) -> None:
        inspector, label = self._inspector, self.labeller.of_frame(frame, "running")
        file = inspector.text(
            inspector.reader.word(inspector.code_of(frame) + inspector.layout.file)
        )
        turn = self._locals[self._delay(file)]
        if inspector.layout.locals:
            self._add(turn, {at: label.then(f".<locals>.{n}") for n, at in inspector.locals(frame)})
        else:
            self._add(turn, {frame: label})

    def search(self) -> Search:
        """A thread's locals come last: most are only passing through what a module holds."""
        search = Search(self._graph)

        def reserved(turns: dict[int, list[int]]) -> list[tuple[int, Array]]:
            return [(n, search.reserve(np.array(each, np.int64))) for n, each in turns.items()]

        # A traceback may lead to a running frame, but does not own what that has.
        frames = [] if self._inspector.layout.locals else reserved(self._locals)
        search.spread(*reserved(self._modules))
        search.spread(*frames, *reserved(self._locals))
        search.spread_loosely()
        return search
