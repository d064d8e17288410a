"""A table that stands in for a process's samples, until something needs them one at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence, ValuesView
from itertools import chain
from operator import attrgetter
from typing import Any, overload

from poireau.model.estimates import Amount
from poireau.model.process import Process, Sample
from poireau.model.stacks import Stack
from poireau.model.table import Columns, SampleTable


class PackedStack(Sequence[Sample]):
    """The samples of one stack, each made as it is asked for."""

    def __init__(self, process: Process, stack: Stack, columns: Columns) -> None:
        self._process, self._stack, self.columns = process, stack, columns
        self.amount: Amount | None = None  # their sum, once it has been taken

    def __len__(self) -> int:
        return len(self.columns.ids)

    def __iter__(self) -> Iterator[Sample]:
        return map(Sample._make, self.columns.rows(self._stack, self._process))

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Sample]: ...
    def __getitem__(self, index: int | slice) -> Sample | Sequence[Sample]:
        if isinstance(index, slice):
            return list(self)[index]
        *before, period = (column[index] for column in self.columns)
        return Sample._make((self._process, *before, self._stack, period))


class Packed(MutableMapping[int, Sample]):
    """The first look-up or change puts a dict in its place."""

    def __init__(self, process: Process, table: SampleTable) -> None:
        self._process = process
        self.by_stack = {s: PackedStack(process, s, c) for s, c in table.by_stack.items()}

    def __len__(self) -> int:
        return sum(map(len, self.by_stack.values()))

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(samples.columns.ids for samples in self.by_stack.values())

    def values(self) -> ValuesView[Sample]:
        return _Values(self)

    def _unpacked(self) -> MutableMapping[int, Sample]:
        if self._process.live is self:
            self._process.live = {sample.id: sample for sample in self.values()}
        return self._process.live

    def __getitem__(self, key: int) -> Sample:
        return self._unpacked()[key]

    def __setitem__(self, key: int, sample: Sample) -> None:
        self._unpacked()[key] = sample

    def __delitem__(self, key: int) -> None:
        del self._unpacked()[key]

    def clear(self) -> None:
        self._process.live = {}


class _Values(ValuesView[Sample]):
    def __init__(self, packed: Packed) -> None:
        super().__init__(packed)
        self.by_stack = packed.by_stack

    def __iter__(self) -> Iterator[Sample]:
        return chain.from_iterable(self.by_stack.values())


def by_stack(samples: Iterable[Sample]) -> Mapping[Stack, Sequence[Sample]]:
    if isinstance(samples, _Values):
        return samples.by_stack
    found = defaultdict(list)
    for sample in samples:
        found[sample.stack].append(sample)
    return found


def column(samples: Sequence[Sample], name: str) -> Sequence[Any]:
    """The size, weight or time of each."""
    if isinstance(samples, PackedStack):
        return getattr(samples.columns, f"{name}s")  # type: ignore[no-any-return]
    return list(map(attrgetter(name), samples))
