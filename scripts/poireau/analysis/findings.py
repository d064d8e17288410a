"""Gathers sites into findings: one frame to look at, one verdict."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from math import sqrt

from poireau.analysis import blame, fillers, holders, inlining, timeline
from poireau.analysis.candidates import (
    Candidate,
    Judge,
    Member,
    began_together,
    kept_lately,
    tracks_of,
)
from poireau.analysis.growth import verdicts
from poireau.analysis.growth.constants import Rules
from poireau.analysis.growth.trends import Verdict
from poireau.analysis.sites import Group
from poireau.model.estimates import UNSEEN_PERIODS, total
from poireau.model.profile import Finding, Level

_DEEPEST_WRAPPER = 4
_MOST_PIECES = 200
_MOST_HISTORIES = 100
_MOST_INLINED = 10
_HISTORY_POINTS = 24
_BETWEEN = 7 / 16  # of the time, from the first sixteenth of its second half to the last


def _by_frame(members: Sequence[Member]) -> list[list[Member]]:
    found: defaultdict[Hashable, list[Member]] = defaultdict(list)
    for member in members:
        frames = member.frames
        found[blame.lead_key(frames[0]) if frames else None].append(member)
    return list(found.values())


def _rate(candidates: Sequence[Candidate]) -> float:
    return sum(candidate.verdict.bytes_per_second or 0 for candidate in candidates)


class _Regrouper(Judge):
    def split(self, whole: Candidate) -> list[Candidate]:
        """Blames the callers of a function that also serves code which does not grow."""
        members = whole.members
        for _ in range(_DEEPEST_WRAPPER if whole.verdict.growing and members[1:] else 0):
            members = [Member(group, blame.caller(group.stack.frames, n)) for group, n in members]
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
            peers = (n for c, n in pieces if began_together(c.verdict, seed.verdict))
            votes = Counter(name for others in peers for name in others)
            name = max(names, key=votes.__getitem__)
            parts = [
                candidate
                for candidate, others in pieces
                if name in others
                and (
                    not candidate.verdict.growing or began_together(candidate.verdict, seed.verdict)
                )
            ]
            members = [_lifted(member, name) for candidate in parts for member in candidate.members]
            joined = self.candidate(members) if len(parts) > 1 else seed
            if not joined.verdict.growing:
                joined, parts = seed, [seed]
            yield joined
            pieces = [piece for piece in pieces if not any(piece[0] is part for part in parts)]


def _lifted(member: Member, name: Hashable) -> Member:
    steps = next((n for n, frame in enumerate(member.frames) if frame.name == name), 0)
    return member._replace(lead=member.lead + steps)


def gather(groups: Sequence[Group]) -> list[Candidate]:
    """Judges the groups too. Those with nothing live belong, since their deaths count."""
    by_frame = _by_frame([Member(group, blame.lead(group.stack.frames)) for group in groups])
    counts = ([member.group.live.samples for member in members] for members in by_frame)
    comparisons = 1 + sum(
        max(
            sum(count >= Rules.fewest_samples for count in each),
            sum(each) >= Rules.fewest_samples,
        )
        for each in counts
    )
    for group in groups:
        group.verdict = verdicts.judge_tracks(group.tracks if group.may_tell else (), comparisons)
    gatherer = _Regrouper(comparisons)
    wholes = (
        gatherer.candidate(m) for m in by_frame if any(each.group.amount.samples for each in m)
    )
    candidates = [part for whole in wholes for part in gatherer.split(whole) if part.held]
    candidates = inlining.follow(gatherer, list(gatherer.join(candidates)))
    everyone = [member for members in by_frame for member in members]
    candidates = [
        inlining.discount_inlined_churn(gatherer, candidate, everyone) for candidate in candidates
    ]
    candidates = holders.regroup(gatherer, candidates)
    for candidate in candidates:
        for group in candidate.groups:
            if group.verdict.growing and not candidate.verdict.growing:
                group.verdict = candidate.verdict
    candidates.sort(key=lambda candidate: (-_urgency(candidate.verdict), -candidate.held))
    candidates = holders.owner_first(fillers.rank(gatherer, candidates))
    for candidate in candidates[:_MOST_INLINED]:
        candidate.inlined = inlining.callee(candidate, groups)
    return candidates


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
    return (*levels, Level(0.0, round(series.held or candidate.held)))


def describe(candidates: Sequence[Candidate], period: int) -> list[Finding]:
    findings = []
    for rank, candidate in enumerate(candidates):
        frames, verdict = candidate.members[0].frames, candidate.verdict
        worst = max(candidate.groups, key=lambda group: group.verdict.bytes_per_second or 0)
        worst = candidate.groups[0] if candidate.is_holder else worst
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
                holder=holders.of(candidate),
                inlined=candidate.inlined,
            )
        )
    return findings


def highest_growth(candidates: Sequence[Candidate], period: int, seconds: float) -> float:
    """The upper 95% limit of the heap's gain a second, over the second half of the time."""
    certain, net, variance = 0.0, 0.0, 0.0
    for candidate in candidates:
        growing = candidate.verdict.growing
        if not (growing or any(map(kept_lately, tracks_of(candidate.members)))):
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
