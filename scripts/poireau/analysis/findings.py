"""Gathers sites into findings: one cause, one frame to look at, one verdict."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import NamedTuple

from poireau.analysis import blame, inlining, timeline
from poireau.analysis.growth import trends, verdicts
from poireau.analysis.growth.series import LiveSeries, Track
from poireau.analysis.growth.trends import Verdict
from poireau.analysis.sites import Group
from poireau.model.estimates import UNSEEN_PERIODS, total
from poireau.model.profile import Finding, Level
from poireau.model.stacks import Frames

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
class Candidate:
    members: list[_Member]  # heaviest first, but those that show the user's code before any other
    verdict: Verdict
    series: LiveSeries | None

    @cached_property
    def lately(self) -> LiveSeries | None:
        """On the clock, unstretched, and without ended processes if any still runs."""
        tracks = _tracks(self.members)
        if len({(track.window, track.process.is_over) for track in tracks}) <= 1:
            return self.series or self.members[0].group.series
        runs = any(not track.process.is_over and track.births.times for track in tracks)
        return LiveSeries([t for t in tracks if not (runs and t.process.is_over)], stretched=False)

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
        found[blame.lead_key(member.frames[0]) if member.frames else None].append(member)
    return list(found.values())


def _rate(candidates: Sequence[Candidate]) -> float:
    return sum(candidate.verdict.bytes_per_second or 0 for candidate in candidates)


def _gains(series: LiveSeries | None, rate: float, seconds: float | None) -> bool:
    """False if one stack only takes over what the others give up, as after a JIT compiles."""
    if not series or not seconds:
        return True
    seconds = min(seconds, series.seconds)
    gain, variance = series.gain(series.seconds - seconds, seconds / 4)
    return gain + 2 * sqrt(variance) > rate * seconds / 4


class _Gatherer:
    def __init__(self, comparisons: int) -> None:
        self._comparisons = comparisons

    def candidate(self, members: list[_Member]) -> Candidate:
        members = sorted(
            members, key=lambda m: (inlining.is_nodes_own(m.frames), -m.group.amount.bytes)
        )
        if len(members) == 1:
            return Candidate(members, members[0].group.verdict, None)
        series = LiveSeries(tracks) if (tracks := _tracks(members)) else None
        candidate = Candidate(members, verdicts.judge(series, self._comparisons), series)
        if candidate.verdict.growing:
            return candidate
        # Against the verdict on the whole, one stack needs far more than the usual evidence.
        all_series = (member.group.series for member in members if member.group.verdict.growing)
        surer = (verdicts.judge(each, 100 * self._comparisons) for each in all_series)
        if alone := [each for each in surer if each.growing]:
            rate = sum(each.bytes_per_second or 0 for each in alone)
            if _gains(candidate.lately, rate, alone[0].seconds):
                candidate.verdict = alone[0]._replace(bytes_per_second=rate)
        return candidate

    def split(self, whole: Candidate) -> list[Candidate]:
        """Blames the callers of a function that also serves code which does not grow."""
        members = whole.members
        for _ in range(_DEEPEST_WRAPPER if whole.verdict.growing and members[1:] else 0):
            members = [_Member(group, blame.caller(group.stack.frames, n)) for group, n in members]
            if not all(member.frames for member in members):
                break
            if len(callers := _by_frame(members)) == 1:
                continue
            candidates = [self.candidate(each) for each in callers]
            guilty = [candidate for candidate in candidates if candidate.verdict.growing]
            names = {candidate.members[0].frames[0].name for candidate in guilty}
            others = [
                candidate
                for candidate in candidates
                if candidate.members[0].frames[0].name not in names
            ]
            if _rate(guilty) < 0.7 * _rate([whole]) or not others:
                break
            innocent = self.candidate(
                [member for candidate in others for member in candidate.members]
            )
            if innocent.verdict.growing is False and innocent.held > whole.held / 50:
                return [part for candidate in candidates for part in self.split(candidate)]
            break
        return [whole]

    def join(self, candidates: list[Candidate]) -> Iterator[Candidate]:
        """One call into a library or a pool leaks in many places, none of them worth a look."""
        pieces: list[tuple[Candidate, list[Hashable]]] = []
        for candidate in sorted(
            candidates, key=lambda candidate: (not candidate.verdict.growing, -candidate.held)
        ):
            group, lead = candidate.members[0]
            near = blame.inside_call(group.stack.frames, lead)
            if near and candidate.verdict.growing is not False and len(pieces) < _MOST_PIECES:
                pieces.append((candidate, list(dict.fromkeys(frame.name for frame in near))))
            else:
                yield candidate
        while pieces:
            seed, names = pieces[0]
            peers = (n for c, n in pieces if _began_together(c.verdict, seed.verdict))
            votes = Counter(name for others in peers for name in others)
            name = max(names, key=votes.__getitem__)
            parts = [
                candidate
                for candidate, others in pieces
                if name in others
                and (
                    not candidate.verdict.growing
                    or _began_together(candidate.verdict, seed.verdict)
                )
            ]
            members = [_lifted(member, name) for candidate in parts for member in candidate.members]
            joined = self.candidate(members) if len(parts) > 1 else seed
            if not joined.verdict.growing:
                joined, parts = seed, [seed]
            yield joined
            pieces = [piece for piece in pieces if not any(piece[0] is part for part in parts)]

    def discount_inlined_churn(
        self, candidate: Candidate, everyone: Sequence[_Member]
    ) -> Candidate:
        """Churn that V8 has moved out of the user's function, into one of Node's, is no leak."""
        frames = candidate.members[0].frames
        if not (candidate.verdict.growing and inlining.is_nodes_own(frames)):
            return candidate
        kin = [m for m in everyone if inlining.is_akin(frames, m.group.stack.frames, m.lead)]
        kin = [m for m in kin if not any(m.group is group for group in candidate.groups)]
        tracks = _tracks(candidate.members + kin) if kin else []
        verdict = (
            verdicts.judge(LiveSeries(tracks), self._comparisons) if tracks else candidate.verdict
        )
        return (
            candidate
            if verdict.growing
            else Candidate(candidate.members, verdict, candidate.series)
        )

    def follow_inlining(self, candidates: list[Candidate]) -> list[Candidate]:
        """Gives a caller the callees whose growth it has taken over. It leads, if the user's."""
        callees: defaultdict[Hashable, list[tuple[int, _Member, int]]] = defaultdict(list)
        for n, candidate in enumerate(candidates):
            for group, lead in candidate.members:
                for place, index in inlining.callers(group.stack.frames, lead):
                    callees[place].append((n, _Member(group, lead), index))
        suspects = (inlining.hiding_places(candidate.members[0].frames) for candidate in candidates)
        places = [next(filter(callees.__contains__, each), None) for each in suspects]
        heirs = [n for n, place in enumerate(places) if place]
        left = dict(enumerate(candidates))
        heirs.sort(key=lambda n: (not candidates[n].verdict.growing, -candidates[n].held))
        for heir in (n for n in heirs[:_MOST_PIECES] if n in left):
            own, times = left[heir].verdict, inlining.births(_tracks(left[heir].members))
            frames = candidates[heir].members[0].frames
            leads = not inlining.is_nodes_own(frames)
            taken = [
                (n, member._replace(lead=index) if leads else member)
                for n, member, index in callees[places[heir]]
                if n != heir
                and n in left
                and any(member.group is group for group in left[n].groups)
                and inlining.alternate(member.group.tracks, times)
            ]
            whole = self.candidate(left[heir].members + [m for _, m in taken]) if taken else None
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
                    left[n] = self.candidate(rest)
        return list(left.values())


def _began_together(first: Verdict, second: Verdict) -> bool:
    one, other = first.seconds or 0, second.seconds or 0
    return one <= 2 * other and other <= 2 * one


def _lifted(member: _Member, name: Hashable) -> _Member:
    steps = next((n for n, frame in enumerate(member.frames) if frame.name == name), 0)
    return member._replace(lead=member.lead + steps)


def gather(groups: Sequence[Group]) -> list[Candidate]:
    """Judges the groups too. Those with nothing live belong, since their deaths count."""
    by_frame = _by_frame([_Member(group, blame.lead(group.stack.frames)) for group in groups])
    counts = ([member.group.live.samples for member in members] for members in by_frame)
    comparisons = 1 + sum(
        max(
            sum(count >= trends.FEWEST_SAMPLES for count in each),
            sum(each) >= trends.FEWEST_SAMPLES,
        )
        for each in counts
    )
    for group in groups:
        group.verdict = verdicts.judge(group.series if group.may_tell else None, comparisons)
    gatherer = _Gatherer(comparisons)
    wholes = (
        gatherer.candidate(m) for m in by_frame if any(each.group.amount.samples for each in m)
    )
    candidates = [part for whole in wholes for part in gatherer.split(whole) if part.held]
    candidates = gatherer.follow_inlining(list(gatherer.join(candidates)))
    everyone = [member for members in by_frame for member in members]
    candidates = [gatherer.discount_inlined_churn(candidate, everyone) for candidate in candidates]
    for candidate in candidates:
        for group in candidate.groups:
            if group.verdict.growing and not candidate.verdict.growing:
                group.verdict = candidate.verdict
    return sorted(candidates, key=lambda candidate: (-_urgency(candidate.verdict), -candidate.held))


def _urgency(verdict: Verdict) -> float:
    """Between the rate and what it has come to, so that neither a spurt nor a drip leads."""
    return (verdict.bytes_per_second or 0) * sqrt(verdict.seconds or 0)


def _history(candidate: Candidate) -> tuple[Level, ...]:
    """Evenly over the whole time, and again over a growth that is much shorter."""
    if not (series := candidate.lately):
        return ()
    lengths, levels = [series.seconds], []
    if candidate.verdict.seconds and candidate.verdict.seconds < series.seconds / 4:
        lengths.append(2 * candidate.verdict.seconds)
    for length, shorter in zip(lengths, [*lengths[1:], 0], strict=True):
        for n, mean in enumerate(timeline.means(series.tracks, length, _HISTORY_POINTS)):
            if (ago := length * (1 - (n + 0.5) / _HISTORY_POINTS)) > shorter:
                levels.append(Level(ago, round(mean)))
    return (*levels, Level(0.0, round(series.held)))


def describe(candidates: Sequence[Candidate], period: int) -> list[Finding]:
    findings = []
    for rank, candidate in enumerate(candidates):
        frames, verdict = candidate.members[0].frames, candidate.verdict
        worst = max(candidate.groups, key=lambda group: group.verdict.bytes_per_second or 0)
        findings.append(
            Finding(
                total(group.amount for group in candidate.groups).estimate(period),
                lead=frames[0] if frames else blame.NOWHERE,
                native=blame.native(worst.stack.frames),
                verdict=verdict.word,
                growing=verdict.growing,
                growth_bytes_per_second=verdict.bytes_per_second,
                growing_for_seconds=verdict.seconds,
                history=_history(candidate) if verdict.growing or rank < _MOST_HISTORIES else (),
            )
        )
    return findings


def highest_growth(candidates: Sequence[Candidate], period: int, seconds: float) -> float:
    """The upper 95% limit of the heap's gain a second, over the second half of the time."""
    certain, net, variance = 0.0, 0.0, 0.0
    for candidate in candidates:
        growing = candidate.verdict.growing
        if not (growing or any(map(_kept_lately, _tracks(candidate.members)))):
            continue
        if series := candidate.lately:
            gain, noise = series.gain(series.seconds / 2, series.seconds / 16)
            between = series.seconds * _BETWEEN
            variance += noise / between**2
            net += 0 if growing else gain / between
            certain += max(_rate([candidate]), gain / between) if growing else 0
    return (
        certain + max(net, 0) + 2 * sqrt(variance) + UNSEEN_PERIODS * period / (seconds * _BETWEEN)
    )


def _kept_lately(track: Track) -> bool:
    """Whether it holds anything from the second half that is not just in flight."""
    times, (end, seconds) = track.births.times, track.window
    return bisect_left(times, end - seconds / 2) < bisect_left(times, end - seconds / 32)
