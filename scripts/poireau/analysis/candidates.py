"""Sites that share a frame to look at, judged together. Each may become a finding."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, sqrt
from typing import NamedTuple

from poireau.analysis import blame
from poireau.analysis.growth import verdicts
from poireau.analysis.growth.constants import Rules
from poireau.analysis.growth.series import LiveSeries, Track
from poireau.analysis.growth.trends import Verdict
from poireau.analysis.sites import Group
from poireau.model.stacks import Frame, Frames


class Member(NamedTuple):
    group: Group
    lead: int

    @property
    def frames(self) -> Frames:
        """From the lead outwards."""
        return self.group.stack.frames[self.lead :]


@dataclass
class Candidate:
    members: list[Member]  # heaviest first, but those that show the user's code before any other
    verdict: Verdict
    series: LiveSeries | None
    is_holder: bool = False  # so its members share that, and the first is the line that fills it
    inlined: Frame | None = None

    @cached_property
    def lately(self) -> LiveSeries | None:
        """On the clock, unstretched, and without ended processes if any still runs."""
        tracks = tracks_of(self.members)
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


def tracks_of(members: Sequence[Member]) -> list[Track]:
    return [track for member in members for track in member.group.tracks]


def kept_lately(track: Track) -> bool:
    """Whether it holds anything from the second half that is not just in flight."""
    times, (end, seconds) = track.births.times, track.window
    return bisect_left(times, end - seconds / 2) < bisect_left(times, end - seconds / 32)


def began_together(first: Verdict, second: Verdict) -> bool:
    one, other = first.seconds or 0, second.seconds or 0
    return one <= 2 * other and other <= 2 * one


def _pace(series: LiveSeries | None, seconds: float) -> tuple[float, float]:
    """The 95% limits of its gain a second, over that time up to now."""
    if not series or not seconds:
        return 0, inf
    seconds = min(seconds, series.seconds)
    gain, variance = series.gain(series.seconds - seconds, seconds / 4)
    between, error = 3 * seconds / 4, 2 * sqrt(variance)
    return (gain - error) / between, (gain + error) / between


def _may_be_one_tooth(candidate: Candidate, seconds: float) -> bool:
    """A JIT compiler gives a line new stacks. One that has not yet seen a collection only rises."""
    series, lead = candidate.series, candidate.members[0].frames[:1]
    if not (series and series.turnover.freed.samples and any(map(blame.may_hide_callees, lead))):
        return False
    is_brief = seconds < Rules.brief_life * series.seconds
    return is_brief and series.in_lifetimes(seconds) < Rules.longest_lifetime


class Judge:
    def __init__(self, comparisons: int) -> None:
        self.comparisons = comparisons

    def candidate(self, members: list[Member]) -> Candidate:
        members = sorted(
            members, key=lambda m: (blame.may_hide_users_code(m.frames), -m.group.amount.bytes)
        )
        if len(members) == 1:
            return Candidate(members, members[0].group.verdict, None)
        series = LiveSeries(tracks) if (tracks := tracks_of(members)) else None
        candidate = Candidate(members, verdicts.judge(series, self.comparisons), series)
        if candidate.verdict.growing:
            return candidate
        # Against the verdict on the whole, one stack needs far more than the usual evidence.
        all_series = (member.group.series for member in members if member.group.verdict.growing)
        surer = (verdicts.judge(each, 100 * self.comparisons) for each in all_series)
        if alone := [each for each in surer if each.growing]:
            rate = sum(each.bytes_per_second or 0 for each in alone)
            seconds = alone[0].seconds or 0
            # They may only take over what the others give up, as after a JIT compiles. Or the
            # others may gain far more, under frees that hide it.
            low, high = _pace(candidate.lately, seconds)
            if 3 * high > rate and not _may_be_one_tooth(candidate, seconds):
                candidate.verdict = alone[0]._replace(bytes_per_second=max(rate, low))
        return candidate
