"""Puts the path to an object into the program's words.

A dict is looked into only where it is the namespace of a module, a class or an instance. Any other
container adds `[...]`, so no key is ever read.
"""

from collections.abc import Callable
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from poireau.runtimes.python.heap.classes import Class, Kind
from poireau.runtimes.python.heap.graph import Graph
from poireau.runtimes.python.heap.objects import LARGEST_NAMESPACE, Inspector, dotted
from poireau.runtimes.python.heap.reader import among

_MOST_ATTRIBUTES = 256  # an instance with more is being used as a dict
_LARGE_NATIVE = 32  # an extension's object with this many references is a container
_LENGTHS = {Kind.TUPLE: 16, Kind.LIST: 16, Kind.DICT: 16, Kind.DEQUE: 16, Kind.SET: 24}
_GENERATORS = {"coroutine": "coroutine", "async_generator": "async generator"}
_UNSPOKEN = {"__func__", "fget", "cell_contents"}


class Role(Enum):
    VALUE = auto()
    GLOBALS = auto()  # the dict of a module or a class
    ATTRIBUTES = auto()  # of an instance
    CLOSURE = auto()  # a function's tuple of cells
    OWN_FRAME = auto()  # a frame object whose locals are named after its function


class Label(NamedTuple):
    path: str
    note: str = ""
    role: Role = Role.VALUE
    function: int = 0  # of a closure

    def __str__(self) -> str:
        return f"{self.path} ({self.note})" if self.note else self.path

    def then(self, step: str, role: Role = Role.VALUE) -> "Label":
        return Label(self.path + step, self.note, role)


class Labeller:
    def __init__(self, graph: Graph, inspector: Inspector, module_of: Callable[[int], str]) -> None:
        """`module_of` takes the address of a module's dict."""
        self._graph, self._inspector, self._module_of = graph, inspector, module_of
        self._word = inspector.reader.word
        self._slots = lru_cache(maxsize=256)(self._read_slots)
        self.main = "__main__"

    @cached_property
    def _code_names(self) -> np.ndarray:
        """The nodes in the tuples of all code objects, which has every name that the code uses."""
        graph, code = self._graph, self._inspector.classes.builtin("code")
        nodes = graph.instances(graph.shapes.classes.addresses == code.address)
        for is_last in (False, True):
            nodes = np.unique(np.concatenate([nodes[:0], *(to for _, to in graph.out_of(nodes))]))
            nodes = nodes if is_last else nodes[graph.shapes.kind[graph.types(nodes)] == Kind.TUPLE]
        return nodes

    def type_name(self, of: Class) -> str:
        name = self._inspector.class_name(of)
        return self.main + name.removeprefix("__main__") if name.startswith("__main__.") else name

    def length(self, node: int, label: Label) -> int | None:
        """None unless it is a container."""
        of = self._graph.class_of(node)
        if label.role != Role.VALUE:
            return None
        if of.kind in _LENGTHS:
            return max(self._word(self._graph.address(node) + _LENGTHS[of.kind]), 0)
        references = self._graph.references(node) if of.kind == Kind.NATIVE else 0
        return references if references >= _LARGE_NATIVE else None

    def _named(self, entries: list[tuple[int, int]], *, is_open: bool) -> dict[int, str]:
        """An instance's attribute may have been named by data, so the code must use that name."""
        keys = self._graph.nodes_at(np.array([key for key, _ in entries], np.int64))
        is_used = np.ones(len(keys), bool) if is_open else among(keys, self._code_names)[0]
        found = {}
        for (key, value), is_word in zip(reversed(entries), is_used[::-1], strict=True):
            name = self._inspector.text(key) if is_word else ""
            found[value] = f".{name}" if name.isidentifier() else ".<attribute>"
        return found

    def _read_slots(self, address: int, of: Class, role: Role) -> dict[int, str]:
        """The step to each object that this one has a name for."""
        inspector = self._inspector
        if role in (Role.GLOBALS, Role.ATTRIBUTES):
            return self._named(inspector.entries(address), is_open=role == Role.GLOBALS)
        found = self._named(inspector.attributes(address, of), is_open=False)
        for offset, name in inspector.members(of).items():
            found[self._word(address + offset)] = "" if name in _UNSPOKEN else f".{name}"
        if frame := self._frame(address, of):
            found |= {value: f".<locals>.{name}" for name, value in inspector.locals(frame)}
        return found

    def _frame(self, address: int, of: Class) -> int:
        layout = self._inspector.layout
        if of.kind == Kind.FRAME or (of.kind == Kind.GENERATOR and layout.locals):
            return address + (of.size - layout.locals if layout.locals else 0)
        return 0

    def of_frame(self, frame: int, note: str) -> Label:
        module = self._module_of(self._inspector.globals(frame))
        name = self._inspector.function_name(frame)
        return Label(f"{module}.{name}" if module else name, note, Role.OWN_FRAME)

    def _step(self, label: Label, parent: int, child: int) -> str | None:
        address, of = self._graph.address(parent), self._graph.class_of(parent)
        slots = self._slots(address, of, label.role)
        if (step := slots.get(self._graph.address(child))) is not None:
            return step
        if self._inspector.reader.word(address + 8) != of.address or of.kind == Kind.TYPE:
            return None
        # It may since have been given another object of the kind, as the head of a chain is.
        wanted = self._graph.class_of(child)
        alike = [s for value, s in slots.items() if self._inspector.class_at(value) is wanted]
        is_gone = of.kind not in _LENGTHS or label.role != Role.VALUE
        return alike[0] if len(alike) == 1 and is_gone and wanted.kind not in _LENGTHS else None

    def _of_namespace(self, label: Label, of: Class, address: int, namespace: int) -> Label:
        is_open = of.kind == Kind.TYPE or any(base.name == "module" for base in of.lineage)
        if of.kind == Kind.TYPE and (named := self._inspector.classes.by_address.get(address)):
            label = Label(self.type_name(named))
        if self._word(namespace + 16) > (LARGEST_NAMESPACE // 2 if is_open else _MOST_ATTRIBUTES):
            return label.then(".__dict__")
        return label.then("", Role.GLOBALS if is_open else Role.ATTRIBUTES)

    def _of_cell(self, label: Label, closure: int, cell: int) -> Label:
        inspector = self._inspector
        cells = inspector.items(closure)
        code = next(filter(inspector.is_code, inspector.reader.row(label.function + 16, 8)), 0)
        names = inspector.local_names(code)[-len(cells) :] if code else []
        return label.then(f".<closure>.{dict(zip(cells, names, strict=False)).get(cell, '?')}")

    def _unnamed(self, label: Label, of: Class, child: Class) -> Label:
        """A reference that no table of the interpreter's names."""
        if of.name == "functools._lru_cache_wrapper":
            return Label(label.path, "lru_cache")
        if of.name == "cell":
            return label.then("")
        if of.name == "function" and child.kind in (Kind.TUPLE, Kind.DICT):
            return label.then(".__defaults__" if child.kind == Kind.TUPLE else ".__kwdefaults__")
        if child.name == "traceback":
            return label.then(".tb_next" if of.name == "traceback" else ".__traceback__")
        if child.kind == Kind.TYPE:
            return label.then(".__class__")
        if all(any(b.name == "BaseException" for b in each.lineage) for each in (of, child)):
            return label.then(".__context__")
        return label.then(f".<{child.name}>")

    def child(self, label: Label, parent: int, child: int) -> Label:
        graph = self._graph
        of, address, target = graph.class_of(parent), graph.address(parent), graph.address(child)
        if label.role == Role.CLOSURE:
            return self._of_cell(label, address, target)
        if target == self._inspector.namespace(address, of):
            return self._of_namespace(label, of, address, target)
        step = self._step(label, parent, child)
        if of.kind == Kind.GENERATOR:
            note = f"suspended {_GENERATORS.get(of.name, 'generator')}"
            if graph.class_of(child).kind == Kind.FRAME and not self._inspector.layout.locals:
                return self.of_frame(target, note)
            if step and step.startswith(".<locals>"):
                return self.of_frame(self._frame(address, of), note).then(step)
        if step == ".__closure__":
            return label._replace(role=Role.CLOSURE, function=address)
        if step is not None:
            return label.then(step)
        if label.role in (Role.GLOBALS, Role.ATTRIBUTES):
            return label.then(".<attribute>")
        if self.length(parent, label) is not None:
            return label.then("[...]")
        return self._unnamed(label, of, graph.class_of(child))


def module_name(text: str) -> str:
    return dotted(text) or "<module>"
