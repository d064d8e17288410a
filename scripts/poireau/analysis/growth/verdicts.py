"""The verdict on some stacks: whether they are growing, since when, and how fast.

docs/verdicts.md has the reasoning and the measured error rates.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from math import log, log2, sqrt

from poireau.analysis.growth import attach_artifacts, levels, survivors, trends
from poireau.analysis.growth.series import LiveSeries, Track
from poireau.analysis.growth.trends import FEWEST_SAMPLES, GROWING, UNCLEAR, UNKNOWN, Verdict
from poireau.model.process import Process

# Samples that a process which has ended must hold to count towards a verdict from ages.
_FEWEST_FROM_ENDED = 5
_SAME_AGE = 0.75
_INSTANT = 1e-6


def shortest_growth(uptime: float) -> float:
    """Anything briefer is more likely one piece of work: 1 s in 16 s, 22 minutes in a month."""
    return float(min(0.18 * uptime**0.6, uptime / 2))


def _starts(seconds: float, shortest: float) -> list[float]:
    lengths = [seconds * share for share in (1, 0.98, 0.93, 0.85)]
    while lengths[-1] * 0.8 >= shortest:
        lengths.append(lengths[-1] * 0.8)
    return [seconds - length for length in (*lengths, shortest)]


def _growing(series: LiveSeries, start: float, rate: float) -> Verdict:
    """Stretching a process's life thins its rate, and an ended one adds to it no more."""
    share = 1 - start / series.seconds  # of each life
    windows = {track.process: track.window for track in series.tracks}
    gained = dict.fromkeys(windows, 0.0)
    for process, (end, seconds), (times, weights, _), *_ in series.tracks:
        gained[process] += sum(weights[bisect_left(times, end - share * seconds - _INSTANT) :])
    if not (most := max(gained.values())):
        return Verdict(GROWING, True, rate, series.seconds - start)
    # If those that gained have all ended, it is the last of them that count.
    gainers = [process for process in gained if gained[process] >= most / 4]
    end, seconds = max(windows[process] for process in gainers)
    if all(process.is_over for process in gainers):
        counted = [process for process in gained if windows[process].end > end - seconds / 2]
    else:
        counted = [process for process in gained if not process.is_over]
    pace = sum(gained[process] * series.seconds / windows[process].seconds for process in counted)
    longest = max(windows[process].seconds for process in gainers)
    return Verdict(GROWING, True, rate * pace / sum(gained.values()), share * longest)


def _settled(series: LiveSeries, shortest: float) -> Verdict:
    """For a course that shows no sign of growth at any scale."""
    count, seconds = len(series.times), series.seconds
    is_exact = series.variance < (0.1 * series.held) ** 2
    if count < FEWEST_SAMPLES and not is_exact:
        return Verdict(UNKNOWN)
    young = series.index(seconds - max(shortest, seconds / 20))
    if 10 * series.bytes_of(young, count) > series.held and survivors.horizon(series, young):
        return Verdict(trends.RECENT)
    if not survivors.horizon(series, 0) or 2 * series.bytes_of(young, count) > series.held:
        return Verdict(trends.STEADY, False, 0.0)
    edges = [0, *(series.index(seconds * n / trends.BINS) for n in range(1, trends.BINS)), count]
    word = trends.steady_word(list(map(series.bytes_of, edges, edges[1:])))
    return Verdict(trends.STEADY if word == trends.RECENT else word, False, 0.0)


def _judge_series(series: LiveSeries, comparisons: int) -> Verdict:
    if not series.times:
        return Verdict(UNKNOWN)
    shortest = shortest_growth(series.seconds)
    starts = _starts(series.seconds, shortest)
    # Each further survivor halves the chance of a fluke.
    needed, z = FEWEST_SAMPLES + log2(comparisons), sqrt(13 + 2 * log(comparisons))
    stretches = list(survivors.stretches(series, starts, shortest))
    alive = [s for s in stretches if s.lateness <= 1 and s.bursts >= survivors.FEWEST_BURSTS]
    sure = [stretch for stretch in alive if stretch.evidence >= needed]
    if sure and not survivors.levels_off(series, stretches[0]._replace(end=sure[0].end)):
        best = next((stretch for stretch in sure if stretch.is_even), sure[-1])
        return _growing(series, best.start, best.bytes_per_second)
    rises = []
    if series.freed_beyond[0] and any(track.histories for track in series.tracks):
        rises.append(levels.doubling(series, shortest))
        if not sure:
            rises += (levels.climb(series, start, z) for start in starts[:1] + starts[3:])
    if rise := next((rise for rise in rises if rise and rise.is_sure), None):
        return _growing(series, rise.start, rise.bytes_per_second)
    if sure:
        return Verdict(trends.LEVELLING)
    settled = _settled(series, shortest)
    is_doubtful = any(
        s.lateness <= survivors.DOUBTFUL and s.bursts >= 3 and s.evidence >= 4 for s in stretches
    )
    return Verdict(UNCLEAR) if (is_doubtful or any(rises)) and settled.word != UNKNOWN else settled


def _cohorts(tracks: Sequence[Track]) -> list[list[Track]]:
    """The tracks of processes of about the same age, oldest first."""
    cohorts: list[list[Track]] = []
    for track in sorted(tracks, key=lambda track: -track.window.seconds):
        if not cohorts or track.window.seconds < _SAME_AGE * cohorts[-1][0].window.seconds:
            cohorts.append([])
        cohorts[-1].append(track)
    return cohorts


def _held_by_process(tracks: Sequence[Track]) -> dict[Process, float]:
    held: defaultdict[Process, float] = defaultdict(float)
    for track in tracks:
        held[track.process] += sum(track.births.weights)
    return {process: size for process, size in held.items() if size}


def _by_history(series: LiveSeries, comparisons: int) -> Verdict:
    tracks = series.tracks
    cohorts = _cohorts(tracks)
    if len(cohorts) == 1:
        return _judge_series(series, comparisons)
    verdicts: list[tuple[float, Verdict]] = []
    paces: dict[bool, list[float]] = {True: [], False: []}  # by whether any of them still runs
    is_filling = False
    plateau, longest = 0.0, cohorts[0][0].window.seconds
    for cohort in cohorts:
        held = _held_by_process(cohort)
        # A short life that has ended says nothing about a long one.
        if not held or (cohort[0].window.seconds < longest / 4 and all(p.is_over for p in held)):
            continue
        verdict = _judge_series(LiveSeries(cohort), comparisons * len(cohorts))
        each = sum(held.values()) / len(held)
        if verdict.growing is False or verdict.word == trends.LEVELLING:
            plateau = max(plateau, each)
        elif each < 1.5 * plateau:  # a new worker, filling up as the old ones did
            is_filling |= bool(verdict.growing)
            continue
        if verdict.growing:
            paces[not all(p.is_over for p in held)].append(verdict.bytes_per_second or 0)
        verdicts.append((sum(held.values()), verdict))
    if growing := [verdict for _, verdict in verdicts if verdict.growing]:
        return growing[0]._replace(bytes_per_second=sum(paces[True] or paces[False]))
    if is_filling:
        return Verdict(UNCLEAR)
    if not plateau:  # too thinly spread for any cohort to tell
        elders = [track for track in tracks if track.window.seconds >= longest / 4]
        return _judge_series(LiveSeries(elders), comparisons)
    return max(verdicts, key=lambda pair: pair[0])[1]


def _by_ages(tracks: Sequence[Track]) -> Verdict:
    counts: defaultdict[Process, int] = defaultdict(int)
    for track in tracks:
        counts[track.process] += len(track.births.times)
    longest = max(track.window.seconds for track in tracks if counts[track.process])
    births = [
        trends.Birth(min(max(1 - (end - time) / span, 0.0), 1.0), weight / span)
        for process, (end, span), (times, weights, _), *_ in tracks
        if span >= longest / 4 and (not process.is_over or counts[process] >= _FEWEST_FROM_ENDED)
        for time, weight in zip(times, weights, strict=True)
    ]
    freed = sum(track.turnover.freed.samples for track in tracks)
    lifetime = sum(track.turnover.lifetime for track in tracks)
    frees = trends.Frees(freed, lifetime / freed / longest) if freed and lifetime > 0 else None
    verdict = trends.judge(births, frees)
    return verdict._replace(seconds=verdict.seconds and verdict.seconds * longest)


def _may_be_replacing(tracks: Sequence[Track]) -> bool:
    """Joined late, a cache's new blocks look like a leak while its old ones go unrecognised."""
    held = _held_by_process(tracks)
    unmatched = sum(process.unmatched_bytes for process in held)
    if unmatched < sum(held.values()) / 2:
        return False
    return unmatched > 0.7 * sum(s.weight for process in held for s in process.malloc.live.values())


def judge(series: LiveSeries | None, comparisons: int = 1) -> Verdict:
    """`rivals` is how many verdicts are being given at once: the more, the surer each must be."""
    if not series or not series.times:
        return Verdict(UNKNOWN)
    tracks = series.tracks
    if any(not track.process.source.has_history for track in tracks):
        verdict = _by_ages(tracks)
    else:
        verdict = _by_history(series, comparisons)
    is_doubtful = verdict.growing and (
        _may_be_replacing(tracks) or attach_artifacts.is_attach_artifact(tracks)
    )
    return Verdict(UNCLEAR) if is_doubtful else verdict
