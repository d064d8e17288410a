"""Live samples as columns of numbers, which take a fifth of the memory that objects would."""

from array import array
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, compress, repeat
from typing import Any, NamedTuple

from poireau.model.events import Birth
from poireau.model.stacks import Stack


class Columns(NamedTuple):
    """The samples of one stack. The fields are those of a Birth, in its order."""

    ids: "array[int]"
    addresses: "array[int]"
    sizes: "array[int]"
    weights: "array[float]"
    times: "array[float]"
    threads: "array[int]"
    periods: "array[int]"

    @property
    def each(self) -> "tuple[array[Any], ...]":
        return self

    def rows(self, stack: Stack, *before: object) -> Iterator[tuple[Any, ...]]:
        """The fields of each Birth, after any others."""
        fixed = map(repeat, before)
        return zip(*fixed, *self.each[:-1], repeat(stack), self.periods, strict=False)

    @staticmethod
    def empty() -> "Columns":
        return Columns(
            array("Q"), array("Q"), array("Q"), array("d"), array("d"), array("Q"), array("Q")
        )


class SampleTable:
    def __init__(self, births: Iterable[Birth] = ()) -> None:
        self.by_stack: dict[Stack, Columns] = {}
        for birth in births:
            self.add(birth)

    def __len__(self) -> int:
        return sum(len(columns.ids) for columns in self.by_stack.values())

    def add(self, birth: Birth) -> None:
        columns = self.by_stack.get(birth.stack) or Columns.empty()
        self.by_stack[birth.stack] = columns
        columns.ids.append(birth.id)
        columns.addresses.append(birth.address)
        columns.sizes.append(birth.size)
        columns.weights.append(birth.weight)
        columns.times.append(birth.time or 0.0)
        columns.threads.append(birth.thread or 0)
        columns.periods.append(birth.period)

    def extend(self, stack: Stack, more: Columns) -> None:
        if (columns := self.by_stack.setdefault(stack, more)) is not more:
            for column, rest in zip(columns.each, more.each, strict=True):
                column.extend(rest)

    def discard(self, ids: Collection[int]) -> None:
        unwanted = set(ids)
        for stack, columns in list(self.by_stack.items()) if unwanted else ():
            if unwanted.isdisjoint(columns.ids):
                continue
            kept = [identifier not in unwanted for identifier in columns.ids]
            for column in columns.each:
                column[:] = array(column.typecode, compress(column, kept))
            if not columns.ids:
                del self.by_stack[stack]

    def ids(self) -> set[int]:
        return set(chain.from_iterable(columns.ids for columns in self.by_stack.values()))

    def births(self) -> Iterator[Birth]:
        for stack, columns in self.by_stack.items():
            yield from map(Birth._make, columns.rows(stack))

    def total_weight(self) -> float:
        return sum(sum(columns.weights) for columns in self.by_stack.values())

    def latest_time(self) -> float | None:
        return max((max(columns.times) for columns in self.by_stack.values()), default=None)
