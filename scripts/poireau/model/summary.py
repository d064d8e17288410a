"""From a heap to a profile."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, replace

from poireau.model import incidents, notes, sites
from poireau.model.estimates import UNSEEN_PERIODS, Amount, total
from poireau.model.heap import Heap
from poireau.model.process import Process, Sample
from poireau.model.profile import HistoryPoint, ProcessSummary, Profile, Site
from poireau.model.sites import Group, Window, Windows
from poireau.model.stacks import Namer, Stack
from poireau.units import DEFAULT_PERIOD

_LONGEST_EXEC = 2.0


@dataclass(frozen=True)
class Selection:
    view: str = "live"
    min_age: float = 0.0
    comm: re.Pattern[str] | None = None
    processes: Collection[Process] | None = None
    hidden: Callable[[Sample], bool] | None = None
    with_frees: bool = False
    with_emptied: bool = False
    period: int = DEFAULT_PERIOD  # for when no process says


def chosen_processes(heap: Heap, selection: Selection) -> list[Process]:
    processes = heap.processes.values() if selection.processes is None else selection.processes
    return [p for p in processes if not selection.comm or selection.comm.search(p.name or "")]


def _window(heap: Heap, process: Process, end: float | None) -> Window | None:
    if end is None:
        end = process.ended if process.ended is not None else process.as_of or heap.now
    start = heap.since if process.started is None else process.started
    return None if start is None or end is None else Window(end, max(end - start, 0.0))


def _without_replaced(processes: list[Process]) -> list[Process]:
    """What an image held when it called exec is no leak."""
    starts = defaultdict(list)
    for process in processes:
        first = next(iter(process.live.values()), None)
        start = first.time if process.started is None and first else process.started
        if process.pid and start is not None:
            starts[process.pid].append(start)

    def replaced(process: Process) -> bool:
        ended = process.ended if process.state == "exited" else None
        later = starts.get(process.pid or 0, [])
        return ended is not None and any(0 < start - ended < _LONGEST_EXEC for start in later)

    return [process for process in processes if not replaced(process)]


def _ledger_peak(processes: list[Process]) -> tuple[float, list[Process]]:
    """The heaviest set of processes that ran together, each at its own peak."""
    edges = []
    for index, process in enumerate(processes):
        if process.peak and process.started is not None:
            weight = total(process.peak.values()).bytes
            edges.append((process.started, index, weight))
            if process.is_over and process.ended is not None:
                edges.append((max(process.ended, process.started + 1e-6), index, -weight))
    level, best = 0.0, 0.0
    running: set[int] = set()
    heaviest: list[int] = []
    for _, index, change in sorted(edges):
        level += change
        running ^= {index}
        if level > best:
            best, heaviest = level, sorted(running)
    return best, [processes[index] for index in heaviest]


class _Groups:
    """Collects by stack, then merges the stacks that turn out to have the same names."""

    def __init__(self) -> None:
        self.by_stack: dict[Stack, Group] = {}
        self.by_process: defaultdict[Process, Amount] = defaultdict(Amount)

    def of(self, stack: Stack) -> Group:
        return self.by_stack.get(stack) or self.by_stack.setdefault(stack, Group(stack))

    def add_samples(self, samples: Iterable[Sample], shows: Callable[[Sample], bool]) -> None:
        for sample in samples:
            group = self.of(sample.stack)
            group.samples.append(sample)
            if shows(sample):
                group.shown.append(sample)
                self.by_process[sample.process].add(sample.size, sample.weight)

    def add_sum(self, process: Process | None, stack: Stack, amount: Amount) -> None:
        self.of(stack).summed.merge(amount)
        if process:
            self.by_process[process].merge(amount)

    def merged(self, name: Namer) -> list[Group]:
        named = name(self.by_stack.keys())
        merged: dict[Hashable, Group] = {}
        for stack, group in self.by_stack.items():
            group.stack = named[stack]
            first = merged.setdefault(tuple(f.identity for f in group.stack.frames), group)
            if first is not group:
                first.samples += group.samples
                first.shown += group.shown
                first.summed.merge(group.summed)
                first.turnover.merge(group.turnover)
        return list(merged.values())


def _collect(heap: Heap, selection: Selection, processes: list[Process]) -> tuple[_Groups, Windows]:
    groups = _Groups()
    samples: Iterable[Sample] = (sample for p in processes for sample in p.live.values())
    end = None
    if selection.view == "peak":
        everyone = selection.processes is None and not selection.comm
        samples = [s for s in heap.at_peak() if everyone or s.process in processes]
        end = heap.peak_time
        level, peaked = _ledger_peak(processes)
        if level > 1.001 * sites.add_up(samples).bytes:  # we missed it, but the library did not
            samples = []
            for process in peaked:
                for stack, amount in process.peak.items():
                    groups.add_sum(process, stack, amount)
        processes = list({*processes, *(sample.process for sample in samples)})
    windows = {process: _window(heap, process, end) for process in processes}

    def shows(sample: Sample) -> bool:
        if selection.hidden and selection.hidden(sample):
            return False
        seconds = sites.age(sample, windows) if selection.min_age else None
        return seconds is None or seconds >= selection.min_age

    groups.add_samples(samples, shows)
    everything = selection.view == "allocated"
    for process in processes:
        for stack, turnover in process.turnover.items():
            if everything or selection.with_emptied or stack in groups.by_stack:
                groups.of(stack).turnover.merge(turnover)
            if everything:
                groups.add_sum(process, stack, turnover.freed)
    if everything and selection.processes is None and not selection.comm:
        for stack, turnover in heap.retired.items():
            groups.add_sum(None, stack, turnover.freed)
    return groups, windows


def _describe_process(process: Process, amount: Amount, window: Window | None) -> ProcessSummary:
    memory = None if process.is_over else process.memory
    return ProcessSummary(
        amount.estimate(process.period),
        process.pid,
        process.name,
        process.state,
        process.period,
        window.seconds if window else None,
        complete=process.started is not None,
        rss_bytes=memory.resident if memory else None,
        anonymous_bytes=memory.anonymous if memory else None,
    )


def summarize(heap: Heap, selection: Selection, name: Namer) -> Profile:
    if selection.view != "live":  # sums have no ages
        selection = replace(selection, min_age=0, hidden=None)
    chosen = chosen_processes(heap, selection)
    processes = _without_replaced(chosen) if selection.view == "live" else chosen
    period = max((process.period for process in chosen), default=selection.period)
    groups, windows = _collect(heap, selection, processes)
    described: list[Site] = []
    emptied: list[Site] = []
    everything = Amount()
    for group in groups.merged(name):
        amount = total((group.summed, sites.add_up(group.shown)))
        everything.merge(amount)
        site = sites.describe(group, amount, period, windows)
        if selection.view != "peak":
            sites.add_allocated(site, group)
        if selection.view == "live":
            sites.add_verdict(site, group, windows)
        if group.summed.samples:
            site.blocks = ()
        (described if amount.samples else emptied).append(site)
    summaries = [_describe_process(p, groups.by_process[p], w) for p, w in windows.items()]
    profile = Profile(
        everything.estimate(period),
        selection.view,
        period_bytes=period,
        min_age_seconds=selection.min_age,
        observed_seconds=max((w.seconds for w in windows.values() if w), default=None),
        rss_bytes=sum(summary.rss_bytes or 0 for summary in summaries) or None,
        unseen_bytes=round(UNSEEN_PERIODS * period),
        lost_events=heap.lost_events,
        unparsed_lines=heap.unparsed_lines,
        unmatched_frees=heap.unmatched_frees,
        declined_samples=sum(process.declined for process in chosen),
        notes=notes.caveats(heap, chosen),
        sites=sorted(described, key=lambda site: -site.estimate.bytes),
        processes=sorted(summaries, key=lambda s: (-s.estimate.bytes, s.pid or 0)),
        faults=incidents.faults(heap, chosen, name),
    )
    profile.notes += notes.about_sums(profile)
    if selection.with_emptied and selection.view == "live":
        profile.emptied_sites = emptied
    died = [process for process in chosen if process.state in ("killed", "ended")]
    profile.recent_frees = incidents.frees(heap, chosen if selection.with_frees else died, name)
    if len(heap.history) > 2 and len(chosen) == len(heap.processes):
        start = heap.history[0].time
        profile.history = [
            HistoryPoint(point.time - start, round(point.bytes), point.anonymous)
            for point in heap.history
        ]
    return profile
