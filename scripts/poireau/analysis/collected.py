"""Keeps garbage that waits for a full collection from passing for a leak.

A collected heap is judged as it was after its last full collection, if that was recent enough.
Otherwise all its samples are an upper limit: they can give candidates, but never prove growth.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from math import inf

from poireau import runtimes
from poireau.analysis import blame, findings
from poireau.analysis.candidates import Candidate, tracks_of
from poireau.analysis.growth import verdicts
from poireau.analysis.growth.series import Births, LiveSeries, Track, Window
from poireau.analysis.growth.trends import RECENT, STEADY, STOPPED, UNCLEAR, Verdict
from poireau.analysis.sites import Group, Windows
from poireau.model.heaps import Heap
from poireau.model.process import Process
from poireau.model.profile import BlindSpot, Death, HeapProfile, Profile
from poireau.model.samples import HeapState
from poireau.units import MIB, size_text

_SETTLED = 1  # in place of an address
# A heap may grow fourfold from one full collection to the next.
_LEAST_COVERED = 0.2  # of the time
_FEWEST_EXPECTED, _STILL_GROWING = 8, 0.2  # samples since then, and the share of them that must be
_PILE = 5  # samples
_NEW = 0.02  # a line with less of its bytes settled began after the collection
_TABLES, _SMALL_TABLES = 0.25, 8 * MIB  # of a heap at most, or this much
_MOST_NAMED = 3
_LATELY = 3600


def is_settled(state: HeapState, window: Window | None) -> bool:
    if not window or state.settled is None:
        return False
    start = max(window.end - window.seconds, state.since or float("-inf"))
    return state.settled - start >= _LEAST_COVERED * (window.end - start)


def settled_in(heap: Heap, windows: Windows) -> list[bool]:
    """For each process that has the heap."""
    return [is_settled(p.heaps[heap.kind], w) for p, w in windows.items() if heap.kind in p.heaps]


def with_garbage(state: HeapState) -> HeapState:
    """A history has only what was settled."""
    return replace(state, settled=None, histories={})


def as_judged(state: HeapState, window: Window | None) -> HeapState:
    if not is_settled(state, window):
        return with_garbage(state)
    return replace(state, live={s.id: s for s in state.live.values() if s.address == _SETTLED})


def add_state(summary: HeapProfile, heap: Heap, windows: Windows) -> None:
    """What its size leaves in doubt, and whether it has been full."""
    summary.includes_garbage = not all(settled_in(heap, windows))
    for process, window in windows.items():
        if not (window and (state := process.heaps.get(heap.kind))):
            continue
        if is_settled(state, window):
            later = (sample.weight for sample in state.live.values() if sample.address != _SETTLED)
            summary.unsettled_bytes += round(sum(later))
        if state.exhausted is not None and window.end - state.exhausted < _LATELY:
            time = (process.started_wall or 0) + state.exhausted - (process.started or 0)
            summary.ran_out = Death(process.pid, process.name, time)


def _give(candidate: Candidate, verdict: Verdict) -> None:
    candidate.verdict = verdict
    for group in candidate.groups:
        group.verdict = verdict if group.verdict.growing else group.verdict


def _is_mostly(tracks: Iterable[Track], holds: Callable[[Track], bool]) -> bool:
    return sum(sum(track.births.weights) * (1 if holds(track) else -1) for track in tracks) > 0


def _has_stopped(candidate: Candidate, later: Sequence[Group], heap: Heap) -> bool:
    """Whether it added too little, even with garbage, in the later half of the time since."""
    states = {t.process: t.process.heaps[heap.kind] for t in tracks_of(candidate.members)}
    # An agent may report late, so a heap is known only up to its newest sample.
    ends = {
        p: max((s.time or 0 for s in each.live.values()), default=0) for p, each in states.items()
    }
    seconds = min(ends[process] - (state.settled or 0) for process, state in states.items()) / 2
    expected = (candidate.verdict.bytes_per_second or 0) * seconds
    # Once a function has been inlined, its caller allocates for it.
    leads = {
        blame.lead_key(frame)
        for member in candidate.members
        for index, frame in enumerate(member.frames)
        if index == 0 or blame.may_hide_callees(frame)
    }
    added = sum(
        sample.weight
        for group in later
        if leads.intersection(map(blame.lead_key, group.stack.frames))
        for samples in group.shown
        for sample in samples
        if (sample.time or 0) >= ends.get(sample.process, inf) - seconds
    )
    period = max(state.period or 0 for state in states.values())
    return expected >= _FEWEST_EXPECTED * period and added < _STILL_GROWING * expected


def _is_new(candidate: Candidate) -> bool:
    shown = (sample for group in candidate.groups for each in group.shown for sample in each)
    return sum(each.weight for each in shown if each.address == _SETTLED) < _NEW * candidate.held


def _has_piled_up(candidate: Candidate) -> bool:
    """Whether it holds much from the third quarter: past start-up, and no longer in flight."""
    count = 0
    for track in tracks_of(candidate.members):
        times, (end, seconds) = track.births.times, track.window
        count += bisect_right(times, end - seconds / 4) - bisect_right(times, end - seconds / 2)
    return count >= _PILE


def review(heap: Heap, candidates: list[Candidate], later: list[Group] | None) -> list[Candidate]:
    """Corrects verdicts, and returns the candidates that a full collection would decide.

    `later` has the garbage too, unless the candidates have it already.
    """

    def is_proven(track: Track) -> bool:
        return track.window.end == track.process.heaps[heap.kind].settled

    waiting = []
    for candidate in (each for each in candidates if each.verdict.growing):
        if not _is_mostly(tracks_of(candidate.members), is_proven):
            _give(candidate, Verdict(UNCLEAR))
            waiting.append(candidate)
        elif later and _has_stopped(candidate, later, heap):
            _give(candidate, Verdict(STOPPED, False, 0.0))
    if waiting or any(each.verdict.growing for each in candidates):
        return waiting
    if not later:  # brief garbage may hide a slower leak at the same line
        for candidate in filter(_has_piled_up, candidates):
            _give(candidate, Verdict(UNCLEAR))
            waiting.append(candidate)
    else:
        # A line that is known to replace its objects is expected to pile up garbage.
        caches = {_label(each) for each in candidates if each.verdict.word in (STEADY, RECENT)}
        piling = (each for each in findings.gather(later) if each.verdict.growing)
        waiting = [each for each in piling if _label(each) not in caches or _is_new(each)]
    return waiting


def highest_growth(heap: Heap, candidates: Sequence[Candidate], windows: Windows) -> float | None:
    states = [(p.heaps[heap.kind], w) for p, w in windows.items() if w and heap.kind in p.heaps]
    judged = (t.window.seconds for each in candidates for t in tracks_of(each.members))
    seconds = min([*judged, *(window.seconds for _, window in states)], default=0)
    period = max((state.period or 0 for state, _ in states), default=0)
    return findings.highest_growth(candidates, period, seconds) if seconds > 0 else None


def _owner(candidate: Candidate) -> Heap | None:
    """The heap whose collector may yet free these native blocks."""
    runtime = runtimes.collector_of(candidate.groups[0].stack.frames)
    has_freed = any(group.turnover.freed.samples for group in candidate.groups)
    return runtime.heaps[0] if runtime and (has_freed or not runtime.frees_some_young) else None


def _until_collection(track: Track, heap: Heap) -> Track | None:
    state = track.process.heaps.get(heap.kind)
    if not state or state.settled is None or not is_settled(state, track.window):
        return None
    count = bisect_right(track.births.times, state.settled)
    window = Window(state.settled, track.window.seconds - (track.window.end - state.settled))
    births = Births(*(each[:count] for each in track.births))
    return track._replace(window=window, births=births, histories=())


def _has_collected(track: Track, heap: Heap) -> bool:
    state = track.process.heaps.get(heap.kind)
    return bool(track.turnover.freed.samples or (state and (state.turnover or state.collections)))


def discount_tables(candidates: list[Candidate], processes: Iterable[Process]) -> None:
    """A runtime's own tables grow with its heap, which has its own verdict, or as it warms up."""
    states = [(kind, state) for process in processes for kind, state in process.heaps.items()]
    for candidate in (each for each in candidates if each.verdict.growing):
        frames = candidate.groups[0].stack.frames
        runtime = next(filter(None, map(runtimes.of_frame, frames)), None)
        if runtime and any(re.search(runtime.collector_work, frame.name) for frame in frames):
            kinds = {heap.kind for heap in runtime.heaps}
            held = sum(
                s.weight for kind, state in states if kind in kinds for s in state.live.values()
            )
            if candidate.held < max(_TABLES * held, _SMALL_TABLES):
                _give(candidate, Verdict(UNCLEAR))


def review_native(profile: Profile, candidates: list[Candidate]) -> list[Candidate]:
    """The same, for blocks from malloc that are freed only when their owners are collected."""
    waiting = []
    for candidate in (each for each in candidates if each.verdict.growing):
        if not (heap := _owner(candidate)):
            continue
        tracks = tracks_of(candidate.members)
        if judged := [cut for track in tracks if (cut := _until_collection(track, heap))]:
            verdict = verdicts.judge(LiveSeries(judged))
            is_open = not verdict.growing and verdict.word != STEADY
            _give(candidate, Verdict(UNCLEAR) if is_open else verdict)
            waiting += [candidate] * is_open
        elif any(_has_collected(track, heap) for track in tracks):
            _give(candidate, Verdict(UNCLEAR))
            waiting.append(candidate)
        else:
            profile.notes.append(
                f"No collection has run yet, so {_label(candidate)} would grow even if what it "
                f"allocates were dropped. {_next_step(t.process for t in tracks)}"
            )
    return waiting


def _label(candidate: Candidate) -> str:
    frames = candidate.members[0].frames
    return (frames[0] if frames else blame.NOWHERE).label


def _next_step(processes: Iterable[Process]) -> str:
    pid = next((process.pid for process in processes if not process.is_over), None)
    return (
        f"`poireau why {pid} --pause` runs one, and settles it."
        if pid
        else "Next time, run `poireau why PID --pause` while it lives."
    )


def blind_spots(waiting: Sequence[Candidate]) -> Iterator[BlindSpot]:
    sizes: Counter[str] = Counter()
    for each in waiting:  # a line may have both objects and their buffers
        sizes[_label(each)] += round(each.held)
    if sizes:
        names = ", ".join(
            f"{n} with {size_text(size)}" for n, size in sizes.most_common(_MOST_NAMED)
        )
        largest = max(waiting, key=lambda each: each.held)
        step = _next_step(track.process for track in tracks_of(largest.members))
        yield BlindSpot.of(
            "unsettled",
            f"Cannot tell yet: what has piled up since the last full collection may be garbage or "
            f"a leak. Candidates: {names}.",
            step,
        )
