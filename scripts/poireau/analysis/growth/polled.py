"""Verdicts on heaps of which only levels at moments are known. The test is that of `floor`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from poireau.analysis.growth import floor, trends
from poireau.analysis.growth.constants import Rules
from poireau.analysis.growth.floor import Reading
from poireau.analysis.growth.series import Track
from poireau.analysis.growth.trends import Verdict
from poireau.model.estimates import UNSEEN_PERIODS
from poireau.model.history import Polled
from poireau.model.polls import Held, Polls
from poireau.model.stacks import Stack

FEWEST_POLLS = Rules.steps + 1
_MOST_FOR_EACH_RESIDENT = 3  # new live bytes, for each byte by which the process has grown
_NOTHING = Held()


def is_polled(tracks: Sequence[Track]) -> bool:
    return any(isinstance(history, Polled) for history in tracks[0].histories)


def _by_process(tracks: Sequence[Track]) -> dict[Polls, list[Stack]]:
    found = defaultdict(list)
    for history in (history for track in tracks for history in track.histories):
        if isinstance(history, Polled):
            found[history.polls].append(history.stack)
    return found


def _sampled(polls: Polls, stacks: list[Stack]) -> Iterator[Reading]:
    """Samples that live on add no noise. At least those do that the frees since cannot cover."""
    last = polls.kept[-1].held
    for time, held, _ in polls.kept:
        size = variance = lasting = 0.0
        for stack in stacks:
            if then := held.get(stack):
                size, variance = size + then.bytes, variance + then.variance
                if now := last.get(stack):
                    lasting += max(then.variance - now.freed_variance + then.freed_variance, 0.0)
        yield Reading(time, size, variance, lasting)


def _counted(polls: Polls, stacks: list[Stack]) -> Iterator[Reading]:
    """Each is given the size that they now have. Arrivals by chance have a Poisson variance."""
    levels = [
        Held(*map(sum, zip(*(poll.held.get(stack, _NOTHING) for stack in stacks), strict=True)))
        for poll in polls.kept
    ]
    each = next((level.bytes / level.objects for level in reversed(levels) if level.objects), 0.0)
    for poll, level in zip(polls.kept, levels, strict=True):
        arrivals = level.objects * each**2
        yield Reading(poll.time, level.objects * each, arrivals + level.variance, arrivals)


def _readings(polls: Polls, stacks: list[Stack]) -> list[Reading]:
    return list((_counted if polls.heap.is_counted else _sampled)(polls, stacks))


def _judge_one(polls: Polls, stacks: list[Stack], comparisons: int) -> Verdict:
    if len(polls.kept) < FEWEST_POLLS:
        return Verdict(trends.UNKNOWN)
    readings = _readings(polls, stacks)
    gain = readings[-1].bytes - readings[0].bytes
    if rise := floor.find_growth(readings, comparisons):
        # After an attach, a full cache's new objects are seen to come, and no old ones to go.
        resident = polls.kept[-1].anonymous - min(poll.anonymous for poll in polls.kept)
        if polls.began_late and gain > _MOST_FOR_EACH_RESIDENT * resident:
            return Verdict(trends.UNCLEAR)
        since = max(reading.time for reading in readings if reading.time < rise.start)
        return Verdict(trends.GROWING, True, rise.bytes_per_second, readings[-1].time - since)
    noise = floor.slowest_visible(readings) * polls.seconds / floor.needed_score(1)
    has_freed = any(polls.kept[-1].held.get(each, _NOTHING).freed_variance for each in stacks)
    if gain > Rules.doubtful_score * noise * (has_freed or polls.heap.is_counted):
        return Verdict(trends.UNCLEAR)
    return Verdict(trends.STEADY, False, 0.0)


def judge(tracks: Sequence[Track], comparisons: int) -> Verdict:
    """Each process has its own moments, and so its own verdict."""
    parts = _by_process(tracks)
    each = [_judge_one(polls, stacks, comparisons * len(parts)) for polls, stacks in parts.items()]
    if growing := [verdict for verdict in each if verdict.growing]:
        rate = sum(verdict.bytes_per_second or 0 for verdict in growing)
        return Verdict(trends.GROWING, True, rate, max(v.seconds or 0 for v in growing))
    return min(each, key=lambda verdict: (verdict.word != trends.UNCLEAR, verdict.growing is None))


def highest_growth(polls: Polls) -> float | None:
    """About the most that the whole heap can be gaining a second. None with too few polls."""
    if len(polls.kept) < FEWEST_POLLS:
        return None
    readings = _readings(polls, list(polls.stacks()))
    gain = max(readings[-1].bytes - readings[0].bytes, 0.0)
    unseen = UNSEEN_PERIODS * polls.period
    return (gain + unseen) / polls.seconds + floor.slowest_visible(readings)
