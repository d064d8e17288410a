"""Gathers the samples of one heap by stack, across processes."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from math import inf

from poireau.analysis import sites
from poireau.analysis.sites import Group, Windows
from poireau.model import periods
from poireau.model.estimates import Amount
from poireau.model.process import Process
from poireau.model.samples import HeapState, Sample, by_stack, column, owner
from poireau.model.stacks import Frame, Namer, Stack
from poireau.units import DEFAULT_PERIOD


@dataclass(frozen=True)
class Selection:
    view: str = "live"
    min_age: float = 0.0
    comm: re.Pattern[str] | None = None
    processes: Collection[Process] | None = None
    hidden: Callable[[Sample], bool] | None = None
    ignored: Sequence[re.Pattern[str]] = ()
    with_blocks: bool = True
    with_frees: bool = False
    with_emptied: bool = False
    with_levels: bool = True
    with_ages: bool = True
    period: int = DEFAULT_PERIOD  # for when no process says


class _Identities(dict[Frame, int]):
    """A number for each frame's identity, which is far quicker to hash."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def __missing__(self, frame: Frame) -> int:
        self[frame] = number = self._numbers.setdefault(frame.identity, len(self._numbers))
        return number


class Groups:
    """Collects by stack, then merges the stacks that turn out to have the same names."""

    def __init__(self, selection: Selection, windows: Windows) -> None:
        self._selection, self._windows = selection, windows
        self.by_stack: dict[Stack, Group] = {}
        self.by_process: defaultdict[Process, Amount] = defaultdict(Amount)
        self.periods: dict[Process, Sequence[periods.PeriodUse]] = {}

    def longest_period(self, last_share: float = inf) -> int:
        """In force in any process, within that share of its time; 0 if none is known."""
        found = 0
        for process, uses in self.periods.items():
            window = self._windows[process]
            since = window.end - last_share * window.seconds if window and window.seconds else -inf
            found = max(found, periods.longest(uses, since=since))
        return found

    def of(self, stack: Stack) -> Group:
        return self.by_stack.get(stack) or self.by_stack.setdefault(stack, Group(stack))

    def _shows(self, sample: Sample) -> bool:
        if self._selection.hidden and self._selection.hidden(sample):
            return False
        seconds = sites.age(sample, self._windows) if self._selection.min_age else None
        return seconds is None or seconds >= self._selection.min_age

    def add(self, process: Process, state: HeapState, held: Iterable[Sample] | None = None) -> None:
        """`held` stands in for what is live."""
        selection = self._selection
        uses = self.periods[process] = state.periods()
        self.by_process[process].allow_for(periods.longest(uses))
        is_whole = not selection.hidden and not selection.min_age
        longest = cache(lambda size: periods.longest(uses, size=size))
        for stack, samples in by_stack(state.live.values() if held is None else held).items():
            group, sizes = self.of(stack), column(samples, "size")
            self._add_samples(
                group, samples, samples if is_whole else [*filter(self._shows, samples)]
            )
            group.amount.allow_for(longest(max(sizes)), min(sizes))
        for stack, amount in state.sums.items():
            self.add_sum(process, stack, amount)
            self.of(stack).live.merge(amount)
            self.of(stack).summed_in |= {process}
        if selection.view == "live":
            for stack, track in sites.tracks(process, self._windows[process], state).items():
                self.of(stack).tracks.append(track)

    def add_freed(self, process: Process, state: HeapState) -> None:
        """For after all processes have been added."""
        everything = self._selection.view == "allocated"
        for stack, turnover in state.turnover.items():
            if everything or self._selection.with_emptied or stack in self.by_stack:
                self.of(stack).add_freed(turnover)
            if everything:
                self.add_sum(process, stack, turnover.freed)

    def _add_samples(
        self, group: Group, samples: Sequence[Sample], shown: Sequence[Sample]
    ) -> None:
        amount = sites.sum_of(samples)
        group.live.merge(amount)
        if shown:
            amount = amount if shown is samples else sites.sum_of(shown)
            group.shown.append(shown)
            group.amount.merge(amount)
            self.by_process[owner(shown)].merge(amount)

    def add_sum(self, process: Process | None, stack: Stack, amount: Amount) -> None:
        self.of(stack).amount.merge(amount)
        self.of(stack).is_summed |= amount.samples > 0
        if process:
            self.by_process[process].merge(amount)

    def merged(self, name: Namer) -> list[Group]:
        named = name(self.by_stack.keys())
        merged: dict[Hashable, Group] = {}
        number = _Identities().__getitem__
        for stack, group in self.by_stack.items():
            group.stack = named[stack]
            first = merged.setdefault(tuple(map(number, group.stack.frames)), group)
            if first is not group:
                first.merge(group)
        return list(merged.values())
