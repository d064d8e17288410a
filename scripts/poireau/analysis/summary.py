"""From a heap to a profile."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from poireau.analysis import (
    filters,
    findings,
    footprint,
    holdings,
    incidents,
    notes,
    sites,
    teardown,
    timeline,
)
from poireau.analysis.growth import verdicts
from poireau.analysis.growth.series import LiveSeries, Track, Window
from poireau.analysis.sites import Group, Windows
from poireau.model import packed
from poireau.model.estimates import UNSEEN_PERIODS, Amount, total
from poireau.model.process import Process, Sample
from poireau.model.profile import HistoryPoint, ProcessSummary, Profile
from poireau.model.stacks import Namer, Stack
from poireau.model.store import Store
from poireau.units import DEFAULT_PERIOD

_LONGEST_EXEC = 2.0
_BRIEFEST_LEAK = 1.0  # a wrapper that only prepares an exec takes less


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
    period: int = DEFAULT_PERIOD  # for when no process says


def chosen_processes(store: Store, selection: Selection) -> list[Process]:
    processes = store.processes.values() if selection.processes is None else selection.processes
    return [p for p in processes if not selection.comm or selection.comm.search(p.name or "")]


def _window(store: Store, process: Process, end: float | None) -> Window | None:
    if end is None:
        end = process.ended if process.ended is not None else process.as_of or store.now
    start = store.since if process.started is None else process.started
    return None if start is None or end is None else Window(end, max(end - start, 0.0))


def _was_growing(process: Process, window: Window | None) -> bool:
    if not window or window.seconds < _BRIEFEST_LEAK:
        return False
    held = packed.by_stack(process.live.values())
    tracks = [sites.track(process, window, stack, samples) for stack, samples in held.items()]
    return bool(tracks and verdicts.judge(LiveSeries(tracks)).growing)


def _without_replaced(store: Store, processes: list[Process]) -> list[Process]:
    """What an image held when it called exec is no leak, unless it was still growing."""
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

    return [p for p in processes if not replaced(p) or _was_growing(p, _window(store, p, None))]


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

    def add_samples(self, stack: Stack, samples: Sequence[Sample], shown: Sequence[Sample]) -> None:
        """They are all of one process."""
        group, amount = self.of(stack), sites.add_up(samples)
        group.live.merge(amount)
        if shown:
            amount = amount if shown is samples else sites.add_up(shown)
            group.shown.append(shown)
            group.amount.merge(amount)
            self.by_process[shown[0].process].merge(amount)

    def add_sum(self, process: Process | None, stack: Stack, amount: Amount) -> None:
        self.of(stack).amount.merge(amount)
        self.of(stack).is_summed |= amount.samples > 0
        if process:
            self.by_process[process].merge(amount)

    def merged(self, name: Namer) -> list[Group]:
        named = name(self.by_stack.keys())
        merged: dict[Hashable, Group] = {}
        for stack, group in self.by_stack.items():
            group.stack = named[stack]
            first = merged.setdefault(tuple(f.identity for f in group.stack.frames), group)
            if first is not group:
                first.merge(group)
        return list(merged.values())


def _at_peak(
    store: Store, selection: Selection, processes: list[Process], groups: _Groups
) -> dict[Process, Iterable[Sample]]:
    everyone = selection.processes is None and not selection.comm
    samples = [s for s in store.at_peak() if everyone or s.process in processes]
    level, peaked = _ledger_peak(processes)
    if level > 1.001 * sites.add_up(samples).bytes:  # we missed it, but the library did not
        samples = []
        for process in peaked:
            for stack, amount in process.peak.items():
                groups.add_sum(process, stack, amount)
    held: dict[Process, list[Sample]] = {process: [] for process in processes}
    for sample in samples:
        held.setdefault(sample.process, []).append(sample)
    return dict(held)


def _tracks(
    process: Process, window: Window | None, held: Mapping[Stack, Sequence[Sample]]
) -> Iterator[tuple[Stack, Track]]:
    if window and window.seconds > 0:
        for stack in {**held, **(process.histories or {})}:
            yield stack, sites.track(process, window, stack, held.get(stack, []))


def _collect(
    store: Store, selection: Selection, processes: list[Process]
) -> tuple[_Groups, Windows]:
    groups = _Groups()
    held: dict[Process, Iterable[Sample]] = {p: p.live.values() for p in processes}
    end = None
    if selection.view == "peak":
        held, end = _at_peak(store, selection, processes, groups), store.peak_time
    windows = {process: _window(store, process, end) for process in held}

    def shows(sample: Sample) -> bool:
        if selection.hidden and selection.hidden(sample):
            return False
        seconds = sites.age(sample, windows) if selection.min_age else None
        return seconds is None or seconds >= selection.min_age

    for process, window in windows.items():
        by_stack = packed.by_stack(held[process])
        for stack, samples in by_stack.items():
            is_whole = not selection.hidden and not selection.min_age
            groups.add_samples(stack, samples, samples if is_whole else [*filter(shows, samples)])
        if selection.view == "live":
            for stack, track in _tracks(process, window, by_stack):
                groups.of(stack).tracks.append(track)
    everything = selection.view == "allocated"
    for process in windows:
        for stack, turnover in process.turnover.items():
            if everything or selection.with_emptied or stack in groups.by_stack:
                groups.of(stack).turnover.merge(turnover)
            if everything:
                groups.add_sum(process, stack, turnover.freed)
    if everything and selection.processes is None and not selection.comm:
        for stack, turnover in store.retired.items():
            groups.add_sum(None, stack, turnover.freed)
    return groups, windows


def _add_sites(
    profile: Profile, groups: list[Group], selection: Selection, windows: Windows
) -> None:
    period, owners = profile.period_bytes or 1, {}
    if selection.view == "live":
        kept = [g for g in groups if not filters.matches(g.stack.frames, selection.ignored)]
        candidates = findings.gather(kept)
        profile.findings = findings.describe(candidates, period)
        owners = {
            id(group): n for n, candidate in enumerate(candidates) for group in candidate.groups
        }
        is_unbounded = any(map(teardown.growth_freed_at_exit, windows))
        if (seconds := profile.observed_seconds) and not is_unbounded:
            profile.growth_bytes_per_second_high = findings.highest_growth(
                candidates, period, seconds
            )
        profile.emptied_sites = [] if selection.with_emptied else None
    members = defaultdict(list)
    with_blocks = selection.with_blocks or selection.view == "peak"
    for group in sorted(groups, key=lambda group: -round(group.amount.bytes)):
        place = profile.sites if group.amount.samples else profile.emptied_sites
        if place is None:
            continue
        place.append(site := sites.describe(group, period, windows, with_blocks=with_blocks))
        if selection.view == "peak":
            site.estimate = group.amount.estimate(period, freed=group.turnover.freed)
        else:
            sites.add_allocated(site, group)
        if selection.view == "live":
            sites.add_verdict(site, group)
        if place is profile.sites and id(group) in owners:
            members[owners[id(group)]].append(len(place) - 1)
    for number, indexes in members.items():
        profile.findings[number].sites = tuple(indexes)


def _describe_process(
    process: Process, amount: Amount, window: Window | None, view: str
) -> ProcessSummary:
    memory = None if process.is_over else process.memory
    freed = total(turnover.freed for turnover in process.turnover.values() if view == "peak")
    return ProcessSummary(
        amount.estimate(process.period, freed=freed),
        process.pid,
        process.name,
        process.state,
        process.period,
        window.seconds if window else None,
        complete=process.started is not None and not process.began_late,
        rss_bytes=memory.resident if memory else None,
        anonymous_bytes=memory.anonymous if memory else None,
    )


def _add_past(profile: Profile, store: Store, lives: Windows, groups: list[Group]) -> None:
    if len(lives) == 1:
        [process] = lives
        followed = store.peak_level if len(store.processes) == 1 and not store.retired else 0
        profile.peak_bytes = round(max(total(process.peak.values()).bytes, followed)) or None
    tracks = [track for group in groups for track in group.tracks]
    if profile.view != "live":
        for process, window in lives.items():
            held = packed.by_stack(process.live.values())
            tracks += (track for _, track in _tracks(process, window, held))
    profile.levels = timeline.levels(tracks, profile.peak_bytes)


def summarize(store: Store, selection: Selection, name: Namer) -> Profile:
    if selection.view != "live":  # sums have no ages
        selection = replace(selection, min_age=0, hidden=None)
    chosen = chosen_processes(store, selection)
    processes = _without_replaced(store, chosen) if selection.view == "live" else chosen
    period = max((process.period for process in chosen), default=selection.period)
    groups, windows = _collect(store, selection, processes)
    merged = groups.merged(name)
    freed = total(t.freed for p in windows for t in p.turnover.values() if selection.view == "peak")
    # In the peak view, `windows` end at the peak.
    lives = {process: _window(store, process, None) for process in windows}
    summaries = [
        _describe_process(p, groups.by_process[p], w, selection.view) for p, w in lives.items()
    ]
    profile = Profile(
        total(group.amount for group in merged).estimate(period, freed=freed),
        selection.view,
        period_bytes=period,
        min_age_seconds=selection.min_age,
        observed_seconds=max((w.seconds for w in lives.values() if w), default=None),
        rss_bytes=sum(summary.rss_bytes or 0 for summary in summaries) or None,
        unseen_bytes=round(UNSEEN_PERIODS * period),
        lost_events=store.lost_events,
        unparsed_lines=store.unparsed_lines,
        unmatched_frees=store.unmatched_frees,
        declined_samples=sum(process.declined for process in chosen),
        notes=notes.caveats(store, chosen),
        processes=sorted(summaries, key=lambda s: (-s.estimate.bytes, s.pid or 0)),
        faults=incidents.faults(store, chosen, name),
    )
    _add_sites(profile, merged, selection, windows)
    if selection.with_levels:
        _add_past(profile, store, lives, merged)
    if selection.view == "live":
        holdings.add_to(profile, windows, name, selection.ignored)
        footprint.add_to(profile, processes)
    profile.notes += notes.about_sums(profile)
    died = [process for process in chosen if process.state in ("killed", "ended")]
    profile.recent_frees = incidents.frees(store, chosen if selection.with_frees else died, name)
    if len(store.history) > 2 and len(chosen) == len(store.processes):
        start = store.history[0].time
        end = max((window.end for window in lives.values() if window), default=store.now or 0)
        profile.history = [
            HistoryPoint(time - start, round(size), anonymous, max(end - time, 0.0))
            for time, size, anonymous in store.history
        ]
    return profile
