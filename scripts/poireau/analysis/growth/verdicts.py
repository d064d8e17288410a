"""The verdict on some stacks: whether they are growing, since when, and how fast."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from poireau.analysis.growth import attach_artifacts, floor, polled, readings, trends
from poireau.analysis.growth.constants import Rules
from poireau.analysis.growth.floor import Rise
from poireau.analysis.growth.series import LiveSeries, Track
from poireau.analysis.growth.trends import GROWING, UNCLEAR, UNKNOWN, Verdict
from poireau.model.process import Process

_INSTANT = 1e-6


def _growing(series: LiveSeries, start: float, rate: float) -> Verdict:
    """Undoes the stretching of shorter lives, and leaves out processes that have ended."""
    share = 1 - start / series.seconds  # of each life
    windows = {track.process: track.window for track in series.tracks}
    gained = dict.fromkeys(windows, 0.0)
    for process, (end, seconds), (times, weights, _), *_ in series.tracks:
        gained[process] += sum(weights[bisect_left(times, end - share * seconds - _INSTANT) :])
    if not (most := max(gained.values())):
        return Verdict(GROWING, True, rate, series.seconds - start)
    # If those that gained have all ended, it is the last of them that count.
    gainers = [process for process in gained if gained[process] >= most * Rules.gainer]
    end, seconds = max(windows[process] for process in gainers)
    if all(process.is_over for process in gainers):
        counted = [process for process in gained if windows[process].end > end - seconds / 2]
    else:
        counted = [process for process in gained if not process.is_over]
    pace = sum(gained[process] * series.seconds / windows[process].seconds for process in counted)
    longest = max(windows[process].seconds for process in gainers)
    return Verdict(GROWING, True, rate * pace / sum(gained.values()), share * longest)


def _describe(series: LiveSeries, shortest: float) -> Verdict:
    """For a series that shows no sign of growth at any scale."""
    count, seconds = len(series.times), series.seconds
    if count < Rules.fewest_samples and series.variance >= (Rules.exact * series.held) ** 2:
        return Verdict(UNKNOWN)
    young = series.index(seconds - max(shortest, Rules.young * seconds))
    young_share = series.bytes_of(young, count) / series.held
    if young_share > 1 - Rules.most and readings.horizon(series, young):
        return Verdict(trends.RECENT)
    edges = [0, *(series.index(seconds * n / Rules.bins) for n in range(1, Rules.bins)), count]
    shares = [series.bytes_of(*pair) / series.held for pair in pairwise(edges)]
    if not readings.horizon(series, 0) or shares[-1] > 1 - Rules.most:
        if readings.outlives_garbage(series):
            return Verdict(UNCLEAR)
        word = trends.STEADY
    elif sum(shares[: Rules.early_bins]) >= Rules.most:
        word = trends.START_UP
    else:
        is_bursts = sum(sorted(shares)[1 - Rules.steps :]) >= Rules.most
        word = trends.ONE_OFF if is_bursts else trends.STOPPED
    return Verdict(word, False, 0.0)


def _describe_lone(track: Track) -> Verdict:
    """What `_describe` makes of one sample with no past. Most stacks of a large heap are such."""
    (end, seconds), ([time], [weight], [variance]) = track.window, track.births
    if variance >= (Rules.exact * weight) ** 2:
        return Verdict(UNKNOWN)
    born = seconds - (end - time)
    if born >= seconds - max(floor.shortest_growth(seconds), Rules.young * seconds):
        return Verdict(trends.RECENT)
    if born >= seconds * (Rules.bins - 1) / Rules.bins:
        return Verdict(trends.STEADY, False, 0.0)
    is_early = born < seconds * Rules.early_bins / Rules.bins
    return Verdict(trends.START_UP if is_early else trends.ONE_OFF, False, 0.0)


def _floors(series: LiveSeries, shortest: float) -> Iterator[Iterator[Rise | None]]:
    yield readings.survivors(series, shortest)
    if any(series.freed):
        yield readings.levels(series, shortest)
        yield readings.forerunners(series, shortest)


def _judge_series(series: LiveSeries, comparisons: int) -> Verdict:
    if not series.times:
        return Verdict(UNKNOWN)
    shortest, seen = floor.shortest_growth(series.seconds), []
    for each in _floors(series, shortest):
        rises = [rise for rise in each if rise and series.seconds - rise.start >= shortest]
        if rise := floor.growth_among(rises, comparisons):
            return _growing(series, max(rise.start, 0), rise.bytes_per_second)
        seen += rises
    verdict = _describe(series, shortest)
    doubts = [
        r for r in seen if r.score >= Rules.doubtful_score and r.lateness <= Rules.doubtful_lateness
    ]
    if not doubts or verdict.word == UNKNOWN:
        return verdict
    is_slowing = all(rise.last_share < Rules.last_share for rise in doubts)
    return Verdict(trends.LEVELLING if is_slowing and verdict.word != trends.STEADY else UNCLEAR)


def _cohorts(tracks: Sequence[Track]) -> list[list[Track]]:
    """The tracks of processes of about the same age, oldest first."""
    cohorts: list[list[Track]] = []
    for track in sorted(tracks, key=lambda track: -track.window.seconds):
        if not cohorts or track.window.seconds < Rules.same_age * cohorts[-1][0].window.seconds:
            cohorts.append([])
        cohorts[-1].append(track)
    return cohorts


def _held_by_process(tracks: Sequence[Track]) -> dict[Process, float]:
    held: defaultdict[Process, float] = defaultdict(float)
    for track in tracks:
        held[track.process] += sum(track.births.weights)
    return {process: size for process, size in held.items() if size}


def _judge_cohorts(series: LiveSeries, comparisons: int) -> Verdict:
    tracks = series.tracks
    cohorts = _cohorts(tracks)
    if len(cohorts) == 1:
        return _judge_series(series, comparisons)
    verdicts: list[tuple[float, Verdict]] = []
    paces: dict[bool, list[float]] = {True: [], False: []}  # by whether any of them still runs
    is_filling = False
    plateau, brief = 0.0, Rules.brief_life * cohorts[0][0].window.seconds
    for cohort in cohorts:
        held = _held_by_process(cohort)
        # A short life that has ended says nothing about a long one.
        if not held or (cohort[0].window.seconds < brief and all(p.is_over for p in held)):
            continue
        verdict = _judge_series(LiveSeries(cohort), comparisons * len(cohorts))
        each = sum(held.values()) / len(held)
        if verdict.growing is False or verdict.word == trends.LEVELLING:
            plateau = max(plateau, each)
        elif each < Rules.headroom * plateau:  # a new worker, filling up as the old ones did
            is_filling |= bool(verdict.growing)
            continue
        if verdict.growing:
            paces[not all(p.is_over for p in held)].append(verdict.bytes_per_second or 0)
        verdicts.append((sum(held.values()), verdict))
    if growing := [verdict for _, verdict in verdicts if verdict.growing]:
        return growing[0]._replace(bytes_per_second=sum(paces[True] or paces[False]))
    if is_filling:
        return Verdict(UNCLEAR)
    # A leak may be too thinly spread for any cohort to tell.
    pooled = _judge_series(
        LiveSeries([t for t in tracks if t.window.seconds >= brief]), comparisons
    )
    if pooled.growing or not plateau:
        return pooled
    return max(verdicts, key=lambda pair: pair[0])[1]


def _may_be_replacing(tracks: Sequence[Track]) -> bool:
    """Joined late, a cache's new blocks look like a leak while its old ones go unrecognised."""
    held = _held_by_process(tracks)
    unmatched = sum(process.unmatched_bytes for process in held)
    if unmatched < sum(held.values()) / 2:
        return False
    return unmatched > Rules.unmatched * sum(
        s.weight for process in held for s in process.malloc.live.values()
    )


def judge(series: LiveSeries | None, comparisons: int = 1) -> Verdict:
    """`comparisons` is how many verdicts are being given at once: the more, the surer each is."""
    if series and polled.is_polled(series.tracks):
        return polled.judge(series.tracks, comparisons)
    if not series or not series.times:
        return Verdict(UNKNOWN)
    verdict = _judge_cohorts(series, comparisons)
    is_doubtful = verdict.growing and (
        _may_be_replacing(series.tracks) or attach_artifacts.is_attach_artifact(series.tracks)
    )
    return Verdict(UNCLEAR) if is_doubtful else verdict


def judge_tracks(tracks: Sequence[Track], comparisons: int) -> Verdict:
    """The same, without making a series where none is needed."""
    if not tracks:
        return Verdict(UNKNOWN)
    first = tracks[0]
    has_past = first.histories or first.turnover.freed.samples
    if len(tracks) == len(first.births.times) == 1 and not has_past:
        return _describe_lone(first)
    return judge(LiveSeries(tracks), comparisons)
