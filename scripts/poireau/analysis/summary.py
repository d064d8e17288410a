"""From a store to a profile. Every heap takes the same path."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from poireau import runtimes
from poireau.analysis import (
    address_space,
    collected,
    double_counts,
    filters,
    findings,
    footprint,
    incidents,
    inlining,
    notes,
    sites,
    teardown,
    timeline,
)
from poireau.analysis.candidates import Candidate
from poireau.analysis.grouping import Groups, Selection
from poireau.analysis.growth import polled, verdicts
from poireau.analysis.growth.series import LiveSeries, Window
from poireau.analysis.growth.trends import UNKNOWN, Verdict
from poireau.analysis.sites import Group, Windows
from poireau.model.estimates import UNSEEN_PERIODS, Amount, total
from poireau.model.heaps import MALLOC, Heap
from poireau.model.process import Process
from poireau.model.profile import Finding, HeapProfile, HistoryPoint, ProcessSummary, Profile, Site
from poireau.model.samples import Sample
from poireau.model.stacks import Namer
from poireau.model.store import Store

_LONGEST_EXEC = 2.0
_BRIEFEST_LEAK = 1.0  # a wrapper that only prepares an exec takes less


def chosen_processes(store: Store, selection: Selection) -> list[Process]:
    processes = store.processes.values() if selection.processes is None else selection.processes
    return [p for p in processes if not selection.comm or selection.comm.search(p.name or "")]


def _window(store: Store, process: Process, end: float | None) -> Window | None:
    if end is None:
        end = process.ended if process.ended is not None else process.source.as_of or store.now
    start = store.since if process.started is None else process.started
    return None if start is None or end is None else Window(end, max(end - start, 0.0))


def _was_growing(process: Process, window: Window | None) -> bool:
    if not window or window.seconds < _BRIEFEST_LEAK:
        return False
    tracks = [t for t in sites.tracks(process, window, process.malloc).values() if t.births.times]
    return bool(tracks and verdicts.judge(LiveSeries(tracks)).growing)


def _without_replaced(store: Store, processes: list[Process]) -> list[Process]:
    """What an image held when it called exec is no leak, unless it was still growing."""
    starts = defaultdict(list)
    for process in processes:
        first = next(iter(process.malloc.live.values()), None)
        start = first.time if first and not process.source.is_complete else process.started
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
        if process.malloc.peak and process.started is not None:
            weight = total(process.malloc.peak.values()).bytes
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


def _collect_peak(
    store: Store, selection: Selection, processes: list[Process]
) -> tuple[Groups, Windows]:
    everyone = selection.processes is None and not selection.comm
    samples = [s for s in store.at_peak() if everyone or s.process in processes]
    level, peaked = _ledger_peak(processes)
    is_missed = level > 1.001 * sites.add_up(samples).bytes  # by us, but not by the library
    held: dict[Process, list[Sample]] = {process: [] for process in processes}
    for sample in () if is_missed else samples:
        held.setdefault(sample.process, []).append(sample)
    windows = {process: _window(store, process, store.peak_time) for process in held}
    groups = Groups(selection, windows)
    for process in peaked if is_missed else ():
        for stack, amount in process.malloc.peak.items():
            groups.add_sum(process, stack, amount)
    for process, some in held.items():
        groups.add(process, process.malloc, some)
    for process in held:
        groups.add_freed(process, process.malloc)
    return groups, windows


def _collect(
    heap: Heap, selection: Selection, windows: Windows, *, with_garbage: bool = False
) -> Groups:
    groups, unfilled = Groups(selection, windows), set()
    states = {p: p.heaps[heap.kind] for p in windows if heap.kind in p.heaps}
    for process, state in states.items():
        if heap.is_address_space:
            look = None if process.is_over else process.rss.breakdown
            states[process], filling = address_space.resident(state, look.held if look else None)
            unfilled |= filling
        elif with_garbage:
            states[process] = collected.with_garbage(state)
        elif heap.is_collected and heap.has_births and selection.view == "live":
            states[process] = collected.as_judged(state, windows[process])
        groups.add(process, states[process])
    for process, state in states.items():
        groups.add_freed(process, state)
    for stack in unfilled:
        groups.of(stack).may_be_filling = True
    return groups


def _rank(profile: Profile, finding: Finding) -> int:
    """Address space may be no memory at all, so it follows every other growth."""
    rate = finding.growth_bytes_per_second or 0
    may_lead = not (profile.is_address_space and runtimes.HEAPS[finding.kind].is_address_space)
    for index, other in enumerate(profile.findings if finding.growing else ()):
        if not other.growing or (may_lead and (other.growth_bytes_per_second or 0) < rate):
            return index
    return len(profile.findings)


class _Work(NamedTuple):
    """What all the heaps of one profile share."""

    profile: Profile
    windows: Windows
    name: Namer
    waiting: list[Candidate]  # for a full collection


def _gather(work: _Work, heap: Heap, groups: list[Group], selection: Selection) -> list[Candidate]:
    profile, windows, name, waiting = work
    candidates = findings.gather(groups)
    if heap is MALLOC:
        collected.discount_tables(candidates, windows)
        waiting += collected.review_native(profile, candidates)
    elif heap.is_address_space:  # what a runtime maps beside its heap does not grow with it
        collected.discount_tables(candidates, ())
    elif heap.is_collected and heap.has_births:
        later = None
        if any(collected.settled_in(heap, windows)):
            later = _collect(heap, selection, windows, with_garbage=True).merged(name)
            later = [g for g in later if not filters.matches(g.stack.frames, selection.ignored)]
        waiting += collected.review(heap, candidates, later)
    profile.notes += inlining.notes(candidates)
    return sorted(candidates, key=lambda candidate: not candidate.verdict.growing)


def _add_heap(
    work: _Work, heap: Heap, groups: list[Group], selection: Selection
) -> list[Candidate]:
    """Lists its sites, and in the live view its findings."""
    profile, windows = work.profile, work.windows
    is_live, listed = selection.view == "live", profile.sites_of(heap.kind)
    period = max(
        (p.heaps[heap.kind].period or 0 for p in windows if heap.kind in p.heaps), default=0
    )
    period = period or profile.period_bytes or 1
    kept = [g for g in groups if not filters.matches(g.stack.frames, selection.ignored)]
    candidates = _gather(work, heap, kept, selection) if is_live else []
    indexes = {}
    emptied = next((h.emptied_sites for h in profile.sampled_heaps if h.kind == heap.kind), None)
    with_blocks = selection.with_blocks or selection.view == "peak"
    for group in sorted(groups if heap is MALLOC else kept, key=lambda g: -round(g.amount.bytes)):
        into = listed if group.amount.samples else emptied
        if into is None:
            continue
        into.append(site := sites.describe(group, period, windows, with_blocks=with_blocks))
        if selection.view == "peak":
            site.estimate = group.amount.estimate(period, freed=group.turnover.freed)
        elif not heap.is_address_space:
            sites.add_allocated(site, group)
        if group.may_be_filling and not group.verdict.growing:
            group.verdict = Verdict(UNKNOWN)
        if is_live:
            site.verdict, site.growing, site.growth_bytes_per_second, _ = group.verdict
        if is_live and selection.with_ages:
            sites.add_ages(site, group)
        if into is listed:
            indexes[id(group)] = len(listed) - 1
    # Address space that stands still is seldom news.
    told = [each for each in candidates if each.verdict.growing or not heap.is_address_space]
    for candidate, finding in zip(told, findings.describe(told, period), strict=True):
        wholes = {id(group.whole or group) for group in candidate.groups}
        members = tuple(sorted(indexes[key] for key in wholes if key in indexes))
        if heap is MALLOC:
            profile.findings.append(replace(finding, sites=members))
        else:
            finding.kind, finding.stacks = heap.kind, members
            profile.findings.insert(_rank(profile, finding), finding)
    return candidates


def _add_other_heaps(work: _Work, selection: Selection) -> list[float | None]:
    """Resident bytes and address space are never mixed. Returns the limits of their growth."""
    profile, windows, name, _ = work
    limits = []
    mapping = {p: w for p, w in windows.items() if w and w.seconds > 0 and _has_address_space(p)}
    weighed: Windows = {p: w for p, w in mapping.items() if p.rss.breakdown and not p.is_over}
    profile.is_address_space = selection.view == "live" and bool(mapping and not weighed)
    for heap in sorted(runtimes.HEAPS.values(), key=lambda heap: heap.is_address_space):
        if heap is MALLOC or not any(heap.kind in process.heaps for process in windows):
            continue
        if not heap.is_address_space and selection.view != "peak":
            groups = _collect(heap, selection, windows).merged(name)
            whole = total(group.amount for group in groups).estimate(profile.period_bytes or 1)
            emptied: list[Site] | None = None if profile.emptied_sites is None else []
            own = [p.heaps[heap.kind].limit for p in windows if heap.kind in p.heaps]
            limit = None if own[1:] else own[0]
            profile.heaps.append(HeapProfile(whole, heap.kind, [], emptied, limit))
            candidates = _add_heap(work, heap, groups, selection)
            if heap.is_collected and heap.has_births:
                limits.append(collected.highest_growth(heap, candidates, windows))
                if selection.view == "live":
                    collected.add_state(profile.heaps[-1], heap, windows)
        elif heap.is_address_space and selection.view == "live":
            sums = Selection(ignored=selection.ignored, with_blocks=False)
            groups = _collect(heap, sums, weighed or dict(mapping)).merged(name)
            groups = [*double_counts.without_heaps(groups, windows, profile)]
            _add_heap(work, heap, groups, sums)
    return limits


def _has_address_space(process: Process) -> bool:
    return any(runtimes.HEAPS[kind].is_address_space for kind in process.heaps)


def _describe_process(
    process: Process, amount: Amount, window: Window | None, view: str
) -> ProcessSummary:
    memory = None if process.is_over else process.memory
    freed = total(turnover.freed for turnover in process.malloc.turnover.values() if view == "peak")
    return ProcessSummary(
        amount.estimate(process.period, freed=freed),
        process.pid,
        process.name,
        process.state,
        process.period,
        window.seconds if window else None,
        complete=process.source.is_complete and not process.source.began_late,
        rss_bytes=memory.resident if memory else None,
        anonymous_bytes=memory.anonymous if memory else None,
    )


def _add_past(profile: Profile, store: Store, lives: Windows, groups: list[Group]) -> None:
    if len(lives) == 1:
        [process] = lives
        followed = store.peak_level if len(store.processes) == 1 and not store.retired else 0
        profile.peak_bytes = round(max(total(process.malloc.peak.values()).bytes, followed)) or None
    tracks = [track for group in groups for track in group.tracks]
    if profile.view != "live":
        for process, window in lives.items():
            tracks += sites.tracks(process, window, process.malloc).values()
    profile.levels = timeline.levels(tracks, profile.peak_bytes)


def _add_others_growth(
    profile: Profile, processes: list[Process], known: list[float | None]
) -> None:
    """The limit of growth covers the runtimes' heaps too, or is not given."""
    every = (state.polls for process in processes for state in process.heaps.values())
    limits = [
        profile.growth_bytes_per_second_high,
        *known,
        *map(polled.highest_growth, filter(None, every)),
    ]
    has_doubts = profile.blind_spots or any(process.blind_spots for process in processes)
    is_known = None not in limits and not has_doubts
    profile.growth_bytes_per_second_high = sum(filter(None, limits)) if is_known else None


def summarize(store: Store, selection: Selection, name: Namer) -> Profile:
    if selection.view != "live":  # sums have no ages
        selection = replace(selection, min_age=0, hidden=None)
    chosen = chosen_processes(store, selection)
    processes = _without_replaced(store, chosen) if selection.view == "live" else chosen
    period = max((process.period for process in chosen), default=selection.period)
    if selection.view == "peak":
        groups, windows = _collect_peak(store, selection, processes)
    else:
        windows = {process: _window(store, process, None) for process in processes}
        groups = _collect(MALLOC, selection, windows)
    if selection.view == "allocated" and selection.processes is None and not selection.comm:
        for stack, turnover in store.retired.items():
            groups.add_sum(None, stack, turnover.freed)
    merged, own = double_counts.without_own(groups.merged(name), groups.by_process)
    longest = groups.longest_period()
    freed = total(
        t.freed for p in windows for t in p.malloc.turnover.values() if selection.view == "peak"
    )
    # In the peak view, `windows` end at the peak.
    lives = {process: _window(store, process, None) for process in windows}
    summaries = [
        _describe_process(p, groups.by_process[p], w, selection.view) for p, w in lives.items()
    ]
    profile = Profile(
        total(group.amount for group in merged).allow_for(longest).estimate(period, freed=freed),
        selection.view,
        period_bytes=period,
        min_age_seconds=selection.min_age,
        observed_seconds=max((w.seconds for w in lives.values() if w), default=None),
        rss_bytes=sum(summary.rss_bytes or 0 for summary in summaries) or None,
        unseen_bytes=round(UNSEEN_PERIODS * max(period, longest)),
        lost_events=store.lost_events,
        unparsed_lines=store.unparsed_lines,
        unmatched_frees=store.unmatched_frees,
        declined_samples=sum(process.declined for process in chosen),
        notes=notes.caveats(store, chosen),
        processes=sorted(summaries, key=lambda s: (-s.estimate.bytes, s.pid or 0)),
        faults=incidents.faults(store, chosen, name),
    )
    profile.emptied_sites = [] if selection.with_emptied and selection.view == "live" else None
    work = _Work(profile, windows, name, [])
    candidates = _add_heap(work, MALLOC, merged, selection)
    limits = _add_other_heaps(work, selection)
    profile.blind_spots += collected.blind_spots(work.waiting)
    if selection.with_levels:
        _add_past(profile, store, lives, merged)
    if selection.view == "live":
        seconds = profile.observed_seconds
        if seconds and not any(map(teardown.growth_freed_at_exit, windows)):
            profile.growth_bytes_per_second_high = findings.highest_growth(
                candidates, max(period, groups.longest_period(1 / 2)), seconds
            )
        _add_others_growth(profile, processes, limits)
        footprint.add_to(profile, processes, own)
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
