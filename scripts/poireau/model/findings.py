"""Gathers sites into findings: one cause, one frame to look at, one verdict."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import NamedTuple

from poireau.model import blame, growth, inlining, timeline, trends
from poireau.model.course import Course, Track
from poireau.model.estimates import UNSEEN_PERIODS, total
from poireau.model.profile import Finding, Level
from poireau.model.sites import Group
from poireau.model.stacks import Frames
from poireau.model.trends import Verdict

_DEEPEST_WRAPPER = 4
_MOST_PIECES = 200
_CLEARLY_LONGER = 1.2
_MOST_HISTORIES = 100
_HISTORY_POINTS = 24
_BETWEEN = 7 / 16  # of the time, from the first sixteenth of its second half to the last


class _Member(NamedTuple):
    group: Group
    lead: int

    @property
    def frames(self) -> Frames:
        """From the lead outwards."""
        return self.group.stack.frames[self.lead :]


@dataclass
class Cause:
    members: list[_Member]  # heaviest first, but those that show the user's code before any other
    verdict: Verdict
    course: Course | None

    @cached_property
    def lately(self) -> Course | None:
        """On the clock, unstretched, and without ended processes if any still runs."""
        tracks = _tracks(self.members)
        if len({(track.window, track.process.is_over) for track in tracks}) <= 1:
            return self.course or self.members[0].group.course
        runs = any(not track.process.is_over and track.births.times for track in tracks)
        return Course([t for t in tracks if not (runs and t.process.is_over)], stretched=False)

    @property
    def groups(self) -> list[Group]:
        return [member.group for member in self.members]

    @property
    def held(self) -> float:
        return sum(member.group.amount.bytes for member in self.members)


def _tracks(members: Sequence[_Member]) -> list[Track]:
    return [track for member in members for track in member.group.tracks]


def _by_frame(members: Sequence[_Member]) -> list[list[_Member]]:
    found: defaultdict[Hashable, list[_Member]] = defaultdict(list)
    for member in members:
        found[blame.place(member.frames[0]) if member.frames else None].append(member)
    return list(found.values())


def _rate(causes: Sequence[Cause]) -> float:
    return sum(cause.verdict.bytes_per_second or 0 for cause in causes)


def _gains(course: Course | None, rate: float, seconds: float | None) -> bool:
    """False if one stack only takes over what the others give up, as after a JIT compiles."""
    if not course or not seconds:
        return True
    seconds = min(seconds, course.seconds)
    gain, variance = course.gain(course.seconds - seconds, seconds / 4)
    return gain + 2 * sqrt(variance) > rate * seconds / 4


class _Gatherer:
    def __init__(self, rivals: int) -> None:
        self._rivals = rivals

    def cause(self, members: list[_Member]) -> Cause:
        members = sorted(
            members, key=lambda m: (inlining.is_nodes_own(m.frames), -m.group.amount.bytes)
        )
        if len(members) == 1:
            return Cause(members, members[0].group.verdict, None)
        course = Course(tracks) if (tracks := _tracks(members)) else None
        cause = Cause(members, growth.judge(course, self._rivals), course)
        if cause.verdict.growing:
            return cause
        # Against the verdict on the whole, one stack needs far more than the usual evidence.
        courses = (member.group.course for member in members if member.group.verdict.growing)
        surer = (growth.judge(each, 100 * self._rivals) for each in courses)
        if alone := [each for each in surer if each.growing]:
            rate = sum(each.bytes_per_second or 0 for each in alone)
            if _gains(cause.lately, rate, alone[0].seconds):
                cause.verdict = alone[0]._replace(bytes_per_second=rate)
        return cause

    def split(self, whole: Cause) -> list[Cause]:
        """Blames the callers of a function that also serves code which does not grow."""
        members = whole.members
        for _ in range(_DEEPEST_WRAPPER if whole.verdict.growing and members[1:] else 0):
            members = [_Member(group, blame.caller(group.stack.frames, n)) for group, n in members]
            if not all(member.frames for member in members):
                break
            if len(callers := _by_frame(members)) == 1:
                continue
            causes = [self.cause(each) for each in callers]
            guilty = [cause for cause in causes if cause.verdict.growing]
            names = {cause.members[0].frames[0].name for cause in guilty}
            others = [cause for cause in causes if cause.members[0].frames[0].name not in names]
            if _rate(guilty) < 0.7 * _rate([whole]) or not others:
                break
            innocent = self.cause([member for cause in others for member in cause.members])
            if innocent.verdict.growing is False and innocent.held > whole.held / 50:
                return [part for cause in causes for part in self.split(cause)]
            break
        return [whole]

    def join(self, causes: list[Cause]) -> Iterator[Cause]:
        """One call into a library or a pool leaks in many places, none of them worth a look."""
        pieces: list[tuple[Cause, list[Hashable]]] = []
        for cause in sorted(causes, key=lambda cause: (not cause.verdict.growing, -cause.held)):
            group, lead = cause.members[0]
            near = blame.inside_call(group.stack.frames, lead)
            if near and cause.verdict.growing is not False and len(pieces) < _MOST_PIECES:
                pieces.append((cause, list(dict.fromkeys(frame.name for frame in near))))
            else:
                yield cause
        while pieces:
            seed, names = pieces[0]
            peers = (n for c, n in pieces if _began_together(c.verdict, seed.verdict))
            votes = Counter(name for others in peers for name in others)
            name = max(names, key=votes.__getitem__)
            parts = [
                cause
                for cause, others in pieces
                if name in others
                and (not cause.verdict.growing or _began_together(cause.verdict, seed.verdict))
            ]
            members = [_lifted(member, name) for cause in parts for member in cause.members]
            joined = self.cause(members) if len(parts) > 1 else seed
            if not joined.verdict.growing:
                joined, parts = seed, [seed]
            yield joined
            pieces = [piece for piece in pieces if not any(piece[0] is part for part in parts)]

    def beside_kin(self, cause: Cause, everyone: Sequence[_Member]) -> Cause:
        """Churn that V8 has moved out of the user's function, into one of Node's, is no leak."""
        frames = cause.members[0].frames
        if not (cause.verdict.growing and inlining.is_nodes_own(frames)):
            return cause
        kin = [m for m in everyone if inlining.is_akin(frames, m.group.stack.frames, m.lead)]
        kin = [m for m in kin if not any(m.group is group for group in cause.groups)]
        tracks = _tracks(cause.members + kin) if kin else []
        verdict = growth.judge(Course(tracks), self._rivals) if tracks else cause.verdict
        return cause if verdict.growing else Cause(cause.members, verdict, cause.course)

    def follow_inlining(self, causes: list[Cause]) -> list[Cause]:
        """Gives a caller the callees whose growth it has taken over. It leads, if the user's."""
        callees: defaultdict[Hashable, list[tuple[int, _Member, int]]] = defaultdict(list)
        for n, cause in enumerate(causes):
            for group, lead in cause.members:
                for place, index in inlining.callers(group.stack.frames, lead):
                    callees[place].append((n, _Member(group, lead), index))
        suspects = (inlining.hiding_places(cause.members[0].frames) for cause in causes)
        places = [next(filter(callees.__contains__, each), None) for each in suspects]
        heirs = [n for n, place in enumerate(places) if place]
        left = dict(enumerate(causes))
        heirs.sort(key=lambda n: (not causes[n].verdict.growing, -causes[n].held))
        for heir in (n for n in heirs[:_MOST_PIECES] if n in left):
            own, times = left[heir].verdict, inlining.births(_tracks(left[heir].members))
            frames = causes[heir].members[0].frames
            leads = not inlining.is_nodes_own(frames)
            taken = [
                (n, member._replace(lead=index) if leads else member)
                for n, member, index in callees[places[heir]]
                if n != heir
                and n in left
                and any(member.group is group for group in left[n].groups)
                and inlining.alternate(member.group.tracks, times)
            ]
            whole = self.cause(left[heir].members + [m for _, m in taken]) if taken else None
            parts = [own] if own.growing else [left[n].verdict for n, _ in taken]
            before = _CLEARLY_LONGER * max((p.seconds or 0 for p in parts if p.growing), default=0)
            is_akin = any(inlining.is_akin(frames, m.group.stack.frames, m.lead) for _, m in taken)
            if not whole or not (
                (own.growing and is_akin)
                or (whole.verdict.growing and (whole.verdict.seconds or 0) > before)
            ):
                continue
            left[heir], moved = whole, {id(member.group) for _, member in taken}
            for n in {n for n, _ in taken}:
                rest = [member for member in left.pop(n).members if id(member.group) not in moved]
                if any(member.group.amount.samples for member in rest):
                    left[n] = self.cause(rest)
        return list(left.values())


def _began_together(first: Verdict, second: Verdict) -> bool:
    one, other = first.seconds or 0, second.seconds or 0
    return one <= 2 * other and other <= 2 * one


def _lifted(member: _Member, name: Hashable) -> _Member:
    steps = next((n for n, frame in enumerate(member.frames) if frame.name == name), 0)
    return member._replace(lead=member.lead + steps)


def gather(groups: Sequence[Group]) -> list[Cause]:
    """Judges the groups too. Those with nothing live belong, since their deaths count."""
    by_frame = _by_frame([_Member(group, blame.lead(group.stack.frames)) for group in groups])
    counts = ([member.group.live.samples for member in members] for members in by_frame)
    rivals = 1 + sum(
        max(
            sum(count >= trends.FEWEST_SAMPLES for count in each),
            sum(each) >= trends.FEWEST_SAMPLES,
        )
        for each in counts
    )
    for group in groups:
        group.verdict = growth.judge(group.course if group.may_tell else None, rivals)
    gatherer = _Gatherer(rivals)
    wholes = (gatherer.cause(m) for m in by_frame if any(each.group.amount.samples for each in m))
    causes = [part for whole in wholes for part in gatherer.split(whole) if part.held]
    causes = gatherer.follow_inlining(list(gatherer.join(causes)))
    everyone = [member for members in by_frame for member in members]
    causes = [gatherer.beside_kin(cause, everyone) for cause in causes]
    for cause in causes:
        for group in cause.groups:
            if group.verdict.growing and not cause.verdict.growing:
                group.verdict = cause.verdict
    return sorted(causes, key=lambda cause: (-_urgency(cause.verdict), -cause.held))


def _urgency(verdict: Verdict) -> float:
    """Between the rate and what it has come to, so that neither a spurt nor a drip leads."""
    return (verdict.bytes_per_second or 0) * sqrt(verdict.seconds or 0)


def _history(cause: Cause) -> tuple[Level, ...]:
    """Evenly over the whole time, and again over a growth that is much shorter."""
    if not (course := cause.lately):
        return ()
    lengths, levels = [course.seconds], []
    if cause.verdict.seconds and cause.verdict.seconds < course.seconds / 4:
        lengths.append(2 * cause.verdict.seconds)
    for length, shorter in zip(lengths, [*lengths[1:], 0], strict=True):
        for n, mean in enumerate(timeline.means(course.tracks, length, _HISTORY_POINTS)):
            if (ago := length * (1 - (n + 0.5) / _HISTORY_POINTS)) > shorter:
                levels.append(Level(ago, round(mean)))
    return (*levels, Level(0.0, round(course.held)))


def describe(causes: Sequence[Cause], period: int) -> list[Finding]:
    findings = []
    for rank, cause in enumerate(causes):
        frames, verdict = cause.members[0].frames, cause.verdict
        worst = max(cause.groups, key=lambda group: group.verdict.bytes_per_second or 0)
        findings.append(
            Finding(
                total(group.amount for group in cause.groups).estimate(period),
                lead=frames[0] if frames else blame.NOWHERE,
                native=blame.native(worst.stack.frames),
                verdict=verdict.word,
                growing=verdict.growing,
                growth_bytes_per_second=verdict.bytes_per_second,
                growing_for_seconds=verdict.seconds,
                history=_history(cause) if verdict.growing or rank < _MOST_HISTORIES else (),
            )
        )
    return findings


def highest_growth(causes: Sequence[Cause], period: int, seconds: float) -> float:
    """The upper 95% limit of the heap's gain a second, over the second half of the time."""
    certain, net, variance = 0.0, 0.0, 0.0
    for cause in causes:
        growing = cause.verdict.growing
        if not (growing or any(map(_kept_lately, _tracks(cause.members)))):
            continue
        if course := cause.lately:
            gain, noise = course.gain(course.seconds / 2, course.seconds / 16)
            between = course.seconds * _BETWEEN
            variance += noise / between**2
            net += 0 if growing else gain / between
            certain += max(_rate([cause]), gain / between) if growing else 0
    return (
        certain + max(net, 0) + 2 * sqrt(variance) + UNSEEN_PERIODS * period / (seconds * _BETWEEN)
    )


def _kept_lately(track: Track) -> bool:
    """Whether it holds anything from the second half that is not just in flight."""
    times, (end, seconds) = track.births.times, track.window
    return bisect_left(times, end - seconds / 2) < bisect_left(times, end - seconds / 32)
