"""Follows a leak from a function into the caller that a JIT compiler has inlined it in.

Some runtimes name only the function that was compiled. So the callee's stacks stop growing, and the
caller's take over, until that code is discarded.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from poireau.analysis import blame
from poireau.analysis.blame import may_hide_callees, may_hide_users_code
from poireau.analysis.candidates import Candidate, Judge, Member, tracks_of
from poireau.analysis.growth import trends, verdicts
from poireau.analysis.growth.constants import Rules
from poireau.analysis.growth.series import LiveSeries, Track
from poireau.analysis.sites import Group
from poireau.model.process import Process
from poireau.model.stacks import Frame, Frames
from poireau.runtimes.base import Author
from poireau.units import MIB

_MOST_HEIRS = 200
_CLEARLY_MORE = 1.2
_LIKE_PACE = _FAIR_SHARE = 4
_COMPILED_CODE = 4 * MIB


def hiding_places(frames: Frames) -> Iterator[Hashable]:
    """From a lead outwards, the functions that may hold the code that is to blame."""
    suspects = frames if may_hide_users_code(frames) else frames[:1]
    return map(blame.lead_key, filter(may_hide_callees, suspects))


def callers(frames: Frames, lead: int) -> Iterator[tuple[Hashable, int]]:
    """The functions that the lead could come to be inlined in, each with its innermost index."""
    if frames and may_hide_callees(frames[lead]) and not may_hide_users_code(frames[lead:]):
        outer = reversed(list(enumerate(frames))[lead + 1 :])
        yield from {blame.lead_key(f): n for n, f in outer if may_hide_callees(f)}.items()


def is_akin(hidden: Frames, frames: Frames, lead: int) -> bool:
    """Whether a lead of the user's calls the runtime's function that leads `hidden`."""
    return may_hide_users_code(hidden) and blame.lead_key(hidden[0]) in map(
        blame.lead_key, frames[:lead]
    )


def births(tracks: Iterable[Track]) -> dict[Process, list[float]]:
    """When each process made these live samples, in order."""
    times: dict[Process, list[float]] = {}
    for track in tracks:
        times.setdefault(track.process, []).extend(track.births.times)
    return {process: sorted(each) for process, each in times.items() if each}


def _take_turns(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Whether they come in far fewer runs than two sources at work together would give."""
    runs = len({bisect_left(theirs, time) for time in ours})
    return runs <= max(len(ours) * len(theirs) / (len(ours) + len(theirs)) / 4, 1)


def alternate(tracks: Iterable[Track], others: dict[Process, list[float]]) -> bool:
    """Each process compiles by itself, so those that have not done so yet have no say."""
    known = [track for track in tracks if track.births.times and track.process in others]
    return bool(known) and all(_take_turns(t.births.times, others[t.process]) for t in known)


def discount_inlined_churn(
    judge: Judge, candidate: Candidate, everyone: Sequence[Member]
) -> Candidate:
    """Churn that was inlined from the user's function into the runtime's is no leak."""
    frames = candidate.members[0].frames
    if not (candidate.verdict.growing and may_hide_users_code(frames)):
        return candidate
    kin = [m for m in everyone if is_akin(frames, m.group.stack.frames, m.lead)]
    kin = [m for m in kin if not any(m.group is group for group in candidate.groups)]
    tracks = tracks_of(candidate.members + kin) if kin else []
    verdict = verdicts.judge(LiveSeries(tracks), judge.comparisons) if tracks else candidate.verdict
    return candidate if verdict.growing else Candidate(candidate.members, verdict, candidate.series)


def _may_be_compiled_code(candidate: Candidate) -> bool:
    """Such a compiler puts its code in the heap as the next function is entered.

    After a wait that is one of the runtime's own, which so gains a little all through the warm-up.
    """
    frames = (frame for group in candidate.groups for frame in group.stack.frames)
    return (
        may_hide_users_code(candidate.members[0].frames)
        and candidate.held < _COMPILED_CODE
        and all(may_hide_callees(frame) and blame.is_runtimes(frame) for frame in frames)
    )


def _may_have_handed_over(group: Group, heir: Candidate) -> bool:
    """A cache's young blocks, or a few of any kind, seem to take turns with anything."""
    if group.verdict.word == trends.STEADY and group.turnover.freed.samples:
        return False
    fewest = min(group.amount.samples, sum(each.amount.samples for each in heir.groups))
    return bool(heir.verdict.growing) or fewest >= Rules.fewest_samples


def follow(judge: Judge, candidates: list[Candidate]) -> list[Candidate]:
    """Gives a caller the callees whose growth it has taken over. It leads, if the user's."""
    callees: defaultdict[Hashable, list[tuple[int, Member, int]]] = defaultdict(list)
    for n, candidate in enumerate(candidates):
        for group, lead in candidate.members:
            for place, index in callers(group.stack.frames, lead):
                callees[place].append((n, Member(group, lead), index))
    suspects = (hiding_places(candidate.members[0].frames) for candidate in candidates)
    places = [next(filter(callees.__contains__, each), None) for each in suspects]
    compiled = {n for n, candidate in enumerate(candidates) if _may_be_compiled_code(candidate)}
    heirs = [n for n, place in enumerate(places) if place and n not in compiled]
    left = dict(enumerate(candidates))
    for n in (n for n in compiled if candidates[n].verdict.growing):
        left[n] = replace(candidates[n], verdict=trends.Verdict(trends.UNCLEAR))
    heirs.sort(key=lambda n: (not candidates[n].verdict.growing, -candidates[n].held))
    for heir in (n for n in heirs[:_MOST_HEIRS] if n in left):
        own, times = left[heir].verdict, births(tracks_of(left[heir].members))
        frames = candidates[heir].members[0].frames
        leads = not may_hide_users_code(frames)
        taken = [
            (n, member._replace(lead=index) if leads else member)
            for n, member, index in callees[places[heir]]
            if n != heir
            and n in left
            and _may_have_handed_over(member.group, left[heir])
            and any(member.group is group for group in left[n].groups)
            and alternate(member.group.tracks, times)
        ]
        whole = judge.candidate(left[heir].members + [m for _, m in taken]) if taken else None
        parts = [own] if own.growing else [left[n].verdict for n, _ in taken]
        before = _CLEARLY_MORE * max((p.gained for p in parts if p.growing), default=0)
        has_kin = any(is_akin(frames, m.group.stack.frames, m.lead) for _, m in taken)
        if not whole or not (
            (own.growing and has_kin) or (whole.verdict.growing and whole.verdict.gained > before)
        ):
            continue
        left[heir], moved = whole, {id(member.group) for _, member in taken}
        for n in {n for n, _ in taken}:
            rest = [member for member in left.pop(n).members if id(member.group) not in moved]
            if any(member.group.amount.samples for member in rest):
                left[n] = judge.candidate(rest)
    return list(left.values())


def _hidden_in(short: Frames, long: Frames) -> Frame | None:
    """If `short` could be `long`, inlined: its innermost function or its lead, if hidden."""
    keys, rest = [blame.lead_key(frame) for frame in short], map(blame.lead_key, long)
    own = [f for f in long if may_hide_callees(f) and blame.author(f) < Author.STANDARD]
    if not (own and all(key in rest for key in keys)):
        return None
    return next(
        (f for f in (own[0], blame.lead_frame(long)) if blame.lead_key(f) not in keys), None
    )


def _was_forerunner(track: Track, later: list[float], rate: float) -> bool:
    """Whether it allocated before those times, and at a like pace: a lazy set-up is a burst.

    It may be back for a moment whenever compiled code is discarded, as after a collection.
    """
    times, weights = track.births.times, track.births.weights
    count = bisect_right(times, later[len(later) // 2])
    if count < len(times) and 2 * bisect_right(times, later[len(later) // 8]) <= len(times):
        return False
    seconds = max(later[0], times[count - 1]) - times[0]
    return sum(weights[1:count]) <= _LIKE_PACE * rate * seconds


def callee(candidate: Candidate, groups: Iterable[Group]) -> Frame | None:
    """The function that a leak's main stack went through at first, and is now without."""
    if not candidate.verdict.growing:
        return None
    rate = candidate.verdict.bytes_per_second or 0
    main = max(candidate.groups, key=lambda group: group.verdict.bytes_per_second or 0)
    if 2 * (main.verdict.bytes_per_second or 0) < rate:
        main = max(candidate.groups, key=lambda group: group.amount.bytes)
    if not any(map(may_hide_callees, main.stack.frames)):
        return None
    later, held, outer = births(main.tracks), Counter[Frame](), defaultdict[Frame, set[Frame]](set)
    for group in groups:
        tracks = [track for track in group.tracks if track.births.times and track.process in later]
        is_earlier = tracks and all(_was_forerunner(t, later[t.process], rate) for t in tracks)
        if is_earlier and (frame := _hidden_in(main.stack.frames, group.stack.frames)):
            held[frame] += round(group.amount.bytes)
            outer[frame].update(group.stack.frames)
    # Inlining goes by stages, so what was charged to a caller may have been its callee's too.
    likely = (frame for frame in held if _FAIR_SHARE * held[frame] >= max(held.values()))
    return max(likely, key=lambda frame: sum(held[each] for each in outer[frame]), default=None)


def notes(candidates: Sequence[Candidate]) -> Iterator[str]:
    """About the foremost finding that grows."""
    first = next((each for each in candidates if each.verdict.growing), None)
    frames = first.members[0].frames if first and not first.inlined else ()
    for lead in filter(may_hide_callees, frames[:1]):
        yield f"If {lead.label} keeps nothing itself, look at what it calls: that may be inlined."
