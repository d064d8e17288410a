"""The samples of any number of processes. Its memory follows what is live, not history.

Events, and so the level and the peak, are of malloc's heap.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from poireau.model.estimates import weigh
from poireau.model.events import (
    MAX_FAULTS,
    Birth,
    Decline,
    Ending,
    Event,
    Fault,
    Moment,
    Release,
    State,
    Turnover,
)
from poireau.model.heaps import MALLOC
from poireau.model.history import Followed
from poireau.model.process import Process
from poireau.model.samples import HeapState, Packed, Sample, SampleTable
from poireau.model.stacks import NO_STACK, Stack, StackTable

HISTORY_POINTS = 256
MOST_RETIRED_STACKS = 100_000
_new = tuple.__new__  # skips NamedTuple's constructor, which is written in Python


class Point(NamedTuple):
    time: float
    bytes: float
    anonymous: int | None  # of the largest process, since forked ones share their pages


class Unseen(NamedTuple):
    """A process that should have been seen, and the kind of blind spot that it is."""

    kind: str
    pid: int | None
    name: str | None


def _followed(process: Process, sample: Sample) -> Followed | None:
    """The history that events must keep, because no ledger does."""
    if process.source.is_complete or sample.time is None:
        return None
    if sample.stack not in process.malloc.histories:
        process.malloc.histories[sample.stack] = [Followed(sample.time)]
    history = process.malloc.histories[sample.stack][0]
    return history if isinstance(history, Followed) else None


class Store:
    def __init__(self, *, keeps_retired_stacks: bool = True) -> None:
        self.keeps_retired_stacks = keeps_retired_stacks  # else only their sum
        self.processes: dict[Hashable, Process] = {}
        self.unseen: dict[int, Unseen] = {}  # by pid
        self.unread_files: set[str] = set()
        self.stacks = StackTable()
        self.retired: defaultdict[Stack, Turnover] = defaultdict(Turnover)
        self.since: float | None = None  # when events began to be seen
        self.now: float | None = None
        self.events = 0
        self.lost_events = 0
        self.unrepaired_losses = 0
        self.unparsed_lines = 0
        self.unmatched_frees = 0
        self.level = 0.0
        self.peak_level = 0.0
        self.peak_time: float | None = None
        self.highest_known = 0.0  # a ledger knows of peaks that passed between two looks
        self.history: list[Point] = []
        self._history_step = 0.001
        # What was live at the peak is what is live now, less the one and plus the other.
        self._born_since_peak: set[int] = set()
        self._freed_since_peak: list[Sample] = []

    def process(
        self, key: Hashable, pid: int | None, name: str | None, period: int, state: State
    ) -> Process:
        if key not in self.processes:
            self.processes[key] = Process(key, pid, name, period, state)
        return self.processes[key]

    def apply(self, events: Iterable[tuple[Process, Event]]) -> None:
        """Applying an event twice in a row changes nothing, since perf repeats a few."""
        for process, event in events:
            if type(event) is Birth:
                self._add(process, event)
            elif type(event) is Release:
                self._release(process, event)
            elif isinstance(event, Fault):
                self._fault(process, event)
            elif isinstance(event, Decline):
                process.declined += 1
            elif isinstance(event, Ending):
                self.end(process, *event)

    def end(self, process: Process, state: State, time: float | None) -> None:
        """Its samples stay, but add to the level no more."""
        if not process.is_over:
            for sample in process.malloc.live.values():
                self._drop(sample)
            process.state, process.ended, process.is_over = state, time, True

    def _add(self, process: Process, birth: Birth) -> None:
        if birth.id in process.malloc.live:
            return
        process.malloc.live[birth.id] = sample = _new(Sample, (process, *birth))
        if history := _followed(process, sample):
            history.add(sample.time or 0, sample.weight)
        if process.is_over:
            return
        self.level += sample.weight
        if self.level > self.peak_level + 0.5:  # not by rounding alone
            self._mark_peak(sample.time)
        else:
            self._born_since_peak.add(id(sample))

    def _mark_peak(self, time: float | None) -> None:
        self.peak_level, self.peak_time = self.level, time
        self._born_since_peak.clear()
        self._freed_since_peak.clear()

    def _drop(self, sample: Sample) -> None:
        if sample.process.is_over:
            return
        self.level -= sample.weight
        try:
            self._born_since_peak.remove(id(sample))
        except KeyError:
            self._freed_since_peak.append(sample)

    def _release(self, process: Process, release: Release) -> None:
        sample = process.malloc.live.pop(release.id, None)
        if sample:
            self._drop(sample)
            turnover = process.malloc.turnover[sample.stack]
            turnover.freed.add(sample.size, sample.weight)
            if release.time is not None and sample.time is not None:
                turnover.lifetime += release.time - sample.time
                if history := _followed(process, sample):
                    history.remove(release.time, sample.weight, release.time - sample.time)
        elif any(release.id == earlier.id for _, earlier in process.recent):
            return
        elif not process.source.is_complete:
            self.unmatched_frees += 1
            process.unmatched_bytes += weigh(release.size, process.period)
        process.recent.append((sample, release))

    def _fault(self, process: Process, fault: Fault) -> None:
        """perf reports the access alone. Its birth and death are looked up here."""
        if len(process.faults) >= MAX_FAULTS or any(
            (known.kind, known.address) == (fault.kind, fault.address) for known in process.faults
        ):
            return
        sample = process.malloc.live.get(fault.id or 0)
        for earlier, release in process.recent:
            if release.id == fault.id:
                sample = earlier
                fault = fault._replace(freed=Moment(release.time, release.thread, release.stack))
        if sample:
            fault = fault._replace(allocated=Moment(sample.time, sample.thread, sample.stack))
        process.faults.append(fault)

    def restate(self, process: Process, table: SampleTable) -> None:
        """Makes a process's live samples exactly these, keeping those that it already has."""
        level = self.level + table.total_weight()
        # A single look never changes, so its columns need not be taken apart.
        if not process.malloc.live and (process.is_over or level > self.peak_level + 0.5):
            process.malloc.live = Packed(process, process.malloc, table)
            if not process.is_over:
                self.level = level
                self._mark_peak(table.latest_time())
            return
        for identifier in process.malloc.live.keys() - table.ids():
            self._drop(process.malloc.live.pop(identifier))
        for birth in table.births():
            self._add(process, birth)

    def lend_stack(self, process: Process, birth: Birth) -> None:
        """Gives this birth's stack to the stored sample, which has none."""
        twin = process.malloc.live.get(birth.id)
        if twin:
            process.malloc.live[birth.id] = named = twin._replace(stack=birth.stack)
            if id(twin) in self._born_since_peak:
                self._born_since_peak.remove(id(twin))
                self._born_since_peak.add(id(named))

    def retire(self, process: Process) -> None:
        """Forgets a process, except for what it adds to the allocated view."""
        keeps = self.keeps_retired_stacks
        for sample in process.malloc.live.values():
            self._drop(sample)
            self.retired[sample.stack if keeps else NO_STACK].freed.add(sample.size, sample.weight)
        for stack, turnover in process.malloc.turnover.items():
            self.retired[stack if keeps else NO_STACK].freed.merge(turnover.freed)
        process.malloc.live.clear()  # its columns are in a cycle, which would wait for a collection
        process.malloc = HeapState()
        process.heaps = {MALLOC.kind: process.malloc}
        process.recent.clear()
        self.processes.pop(process.key, None)
        if len(self.retired) > MOST_RETIRED_STACKS:
            ranked = sorted(self.retired, key=lambda stack: -self.retired[stack].freed.bytes)
            for stack in ranked[MOST_RETIRED_STACKS // 2 :]:
                freed = self.retired.pop(stack).freed
                self.retired[NO_STACK].freed.merge(freed)

    def discard(self, process: Process) -> None:
        """Forgets a process altogether."""
        self.restate(process, SampleTable())
        self._freed_since_peak = [s for s in self._freed_since_peak if s.process is not process]
        del self.processes[process.key]

    def at_peak(self) -> list[Sample]:
        live = (
            sample
            for p in self.processes.values()
            if not p.is_over
            for sample in p.malloc.live.values()
        )
        return [s for s in live if id(s) not in self._born_since_peak] + self._freed_since_peak

    def advance(self, time: float) -> None:
        """Moves the clock, and keeps a history that thins out as it lengthens."""
        self.since = time if self.since is None else min(self.since, time)
        self.now = time if self.now is None else max(self.now, time)
        if self.history and self.now < self.history[-1].time + self._history_step:
            return
        running = [process for process in self.processes.values() if not process.is_over]
        if self.processes and not running:
            return
        sizes = [process.memory.anonymous for process in running if process.memory]
        self.history.append(Point(self.now, max(self.level, 0.0), max(sizes, default=None)))
        if len(self.history) > HISTORY_POINTS:
            self._history_step = 2 * (self.now - self.history[0].time) / HISTORY_POINTS
            del self.history[1::2]
