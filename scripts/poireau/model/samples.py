"""The store of one heap's samples in one process.

A ledger's samples come as columns of numbers, which take a fifth of the memory that objects would.
They stay so until an event needs one of them by its id.
"""

from array import array
from collections import defaultdict
from collections.abc import (
    Collection,
    Iterable,
    Iterator,
    Mapping,
    MutableMapping,
    Sequence,
    ValuesView,
)
from dataclasses import dataclass, field
from itertools import chain, compress, repeat
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from poireau.model.estimates import Amount
from poireau.model.events import Birth, Turnover
from poireau.model.history import History
from poireau.model.periods import PeriodUse
from poireau.model.polls import Polls
from poireau.model.stacks import Stack

if TYPE_CHECKING:
    from poireau.model.process import Process


class Sample(NamedTuple):
    """A process, then the fields of a Birth."""

    process: "Process"
    id: int
    address: int
    size: int
    weight: float
    time: float | None
    thread: int | None
    stack: Stack
    period: int


@dataclass(eq=False)
class HeapState:
    live: MutableMapping[int, Sample] = field(default_factory=dict)
    sums: dict[Stack, Amount] = field(default_factory=dict)  # what is live, if it has no births
    turnover: defaultdict[Stack, Turnover] = field(default_factory=lambda: defaultdict(Turnover))
    # Several stacks of a ledger may read as one.
    histories: dict[Stack, list[History]] = field(default_factory=dict)
    # As the library saw it, which no lost event can spoil.
    peak: dict[Stack, Amount] = field(default_factory=dict)
    # Stacks with a sample that was freed behind the library's back, so that others may have been.
    missed_frees: set[Stack] = field(default_factory=set)
    period: int | None = None  # if it is not the process's
    polls: Polls | None = None  # its past, if its runtime keeps the sums
    past_periods: tuple[PeriodUse, ...] = ()  # with the present ones, if its source keeps them
    collections: int = 0  # full ones, of a collected heap
    settled: float | None = None  # when the last began; what was born later may be garbage
    since: float | None = None  # when an agent began to sample it
    exhausted: float | None = None  # when it was last full
    limit: int | None = None  # at which its runtime gives up

    def periods(self) -> Sequence[PeriodUse]:
        """Where no record is kept, the live samples show some of them."""
        if self.past_periods:
            return self.past_periods
        latest: defaultdict[int, float] = defaultdict(float)
        for samples in by_stack(self.live.values()).values():
            periods, times = column(samples, "period"), column(samples, "time")
            for period in set(periods):
                born = filter(None, compress(times, map(period.__eq__, periods)))
                latest[period] = max(latest[period], max(born, default=0.0))
        return [PeriodUse(period, until=time) for period, time in latest.items()]

    def take_totals(self, other: "HeapState") -> None:
        self.turnover, self.histories = other.turnover, other.histories
        self.peak, self.missed_frees = other.peak, other.missed_frees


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


class PackedStack(Sequence[Sample]):
    """The samples of one stack, each made as it is asked for."""

    __slots__ = ("_stack", "amount", "columns", "process")

    def __init__(self, process: "Process", stack: Stack, columns: Columns) -> None:
        self.process, self._stack, self.columns = process, stack, columns
        self.amount: Amount | None = None  # their sum, once it has been taken

    def __len__(self) -> int:
        return len(self.columns.ids)

    def __iter__(self) -> Iterator[Sample]:
        return map(Sample._make, self.columns.rows(self._stack, self.process))

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Sample]: ...
    def __getitem__(self, index: int | slice) -> Sample | Sequence[Sample]:
        if isinstance(index, slice):
            return list(self)[index]
        *before, period = map(itemgetter(index), self.columns.each)
        return Sample._make((self.process, *before, self._stack, period))


class Packed(MutableMapping[int, Sample]):
    """The first look-up or change puts a dict in its place."""

    def __init__(self, process: "Process", state: "HeapState", table: SampleTable) -> None:
        self._state = state
        self.by_stack = {s: PackedStack(process, s, c) for s, c in table.by_stack.items()}

    def __len__(self) -> int:
        return sum(map(len, self.by_stack.values()))

    def __bool__(self) -> bool:
        return any(self.by_stack.values())

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(samples.columns.ids for samples in self.by_stack.values())

    def values(self) -> ValuesView[Sample]:
        return _Values(self)

    def _unpacked(self) -> MutableMapping[int, Sample]:
        if self._state.live is self:
            self._state.live = {sample.id: sample for sample in self.values()}
        return self._state.live

    def __getitem__(self, key: int) -> Sample:
        return self._unpacked()[key]

    def __setitem__(self, key: int, sample: Sample) -> None:
        self._unpacked()[key] = sample

    def __delitem__(self, key: int) -> None:
        del self._unpacked()[key]

    def clear(self) -> None:
        self._state.live = {}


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


def owner(samples: Sequence[Sample]) -> "Process":
    """Of some samples of one process."""
    return samples.process if type(samples) is PackedStack else samples[0].process


_COLUMNS = {name.removesuffix("s"): index for index, name in enumerate(Columns._fields)}


def column(samples: Sequence[Sample], name: str) -> Sequence[Any]:
    """The id, size, weight, time or period of each. The caller must not change it."""
    if type(samples) is PackedStack:
        return samples.columns[_COLUMNS[name]]
    return list(map(attrgetter(name), samples))
