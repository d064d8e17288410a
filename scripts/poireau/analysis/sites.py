"""Sums up the samples that share a stack."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import mul, sub, truediv

from poireau.analysis.growth import trends
from poireau.analysis.growth.series import Births, LiveSeries, Track, Window
from poireau.model import retention
from poireau.model.estimates import Amount, total
from poireau.model.events import Turnover
from poireau.model.process import Process
from poireau.model.profile import AGE_BINS, Block, Site
from poireau.model.samples import HeapState, PackedStack, Sample, by_stack, column, owner
from poireau.model.stacks import Stack

Windows = dict[Process, Window | None]
_NOTHING_FREED = Turnover()  # shared, so never added to


@dataclass(slots=True)
class Group:
    """All that is known of one site."""

    stack: Stack
    # What the user asked for: single samples, and their sum with any known only by a sum.
    shown: list[Sequence[Sample]] = field(default_factory=list)  # each list is of one process
    amount: Amount = field(default_factory=Amount)
    live: Amount = field(default_factory=Amount)  # shown or not
    turnover: Turnover = field(default_factory=lambda: _NOTHING_FREED)
    is_summed: bool = False
    summed_in: frozenset[Process] = frozenset()
    may_be_filling: bool = False  # it is address space, and not all resident yet
    tracks: list[Track] = field(default_factory=list)
    verdict: trends.Verdict = trends.Verdict(trends.UNKNOWN)  # noqa: RUF009
    whole: "Group | None" = None  # if this is only what one holder has of that

    def merge(self, other: "Group") -> None:
        self.shown += other.shown
        self.amount.merge(other.amount)
        self.live.merge(other.live)
        self.add_freed(other.turnover)
        self.is_summed |= other.is_summed
        self.summed_in |= other.summed_in
        self.may_be_filling |= other.may_be_filling
        self.tracks += other.tracks

    def add_freed(self, turnover: Turnover) -> None:
        if self.turnover is _NOTHING_FREED:
            self.turnover = Turnover()
        self.turnover.merge(turnover)

    @property
    def may_tell(self) -> bool:
        """A stray sample or two say nothing, unless they were certain to be taken."""
        return self.live.samples >= 4 or self.live.variance < self.live.bytes**2 / 10

    @property
    def series(self) -> LiveSeries | None:
        """Made afresh, since it is larger than all the rest."""
        return LiveSeries(self.tracks) if self.tracks else None


def add_up(samples: Sequence[Sample]) -> Amount:
    return total([sum_of(samples)])


def sum_of(samples: Sequence[Sample]) -> Amount:
    """The same, for a caller that will not add to it."""
    if type(samples) is not PackedStack:
        return _sum(samples)
    samples.amount = samples.amount or _sum(samples)
    return samples.amount


def _sum(samples: Sequence[Sample]) -> Amount:
    sizes, weights = column(samples, "size"), column(samples, "weight")
    variance = sum(map(mul, weights, map(sub, weights, sizes)))
    objects = sum(map(truediv, weights, sizes))
    return Amount(len(sizes), sum(sizes), sum(weights), variance, objects)


def held_by(process: Process) -> Amount:
    return total(map(sum_of, by_stack(process.malloc.live.values()).values()))


def age(sample: Sample, windows: Windows) -> float | None:
    window = windows[sample.process]
    return max(window.end - sample.time, 0.0) if window and sample.time is not None else None


def tracks(process: Process, window: Window | None, state: HeapState) -> dict[Stack, Track]:
    """A collected heap is known only up to its last full collection."""
    if state.polls:
        window = (
            Window(state.polls.kept[-1].time, state.polls.seconds) if state.polls.kept else None
        )
    if window and state.settled is not None:
        window = Window(state.settled, window.seconds - (window.end - state.settled))
    if not window or window.seconds <= 0:
        return {}
    held, found = by_stack(state.live.values()), {}
    for stack in {**held, **state.histories}:
        births = Births.of(held.get(stack, ()))
        if is_collected := state.settled is not None:
            births = Births(*(each[: bisect_right(births.times, window.end)] for each in births))
        turnover, histories = (
            state.turnover.get(stack) or _NOTHING_FREED,
            state.histories.get(stack, ()),
        )
        found[stack] = Track(
            process, window, births, turnover, histories, stack in state.missed_frees, is_collected
        )
    return found


def _oldest(group: Group, windows: Windows) -> float | None:
    oldest = None
    for samples in group.shown:
        if None in (times := column(samples, "time")):
            times = [time for time in times if time is not None]
        if times and (window := windows[owner(samples)]):
            oldest = max(window.end - min(times), oldest or 0.0)
    return oldest


def describe(group: Group, period: int, windows: Windows, *, with_blocks: bool) -> Site:
    site = Site(group.stack.frames, group.amount.estimate(period), group.stack.cut)
    if with_blocks and not group.is_summed:
        site.blocks = tuple(
            Block(sample.size, sample.period, age(sample, windows), sample.process.pid)
            for samples in group.shown
            for sample in samples
        )
    holders = group.summed_in.union(map(owner, group.shown))
    site.pids = tuple(sorted({process.pid for process in holders if process.pid}))
    found: list[retention.Retention | None] = []
    weights: list[float] = []
    for samples in group.shown:
        if known := owner(samples).retention:
            found += map(known.get, column(samples, "id"))
            weights += column(samples, "weight")
    site.holding = retention.weighed(found, weights) if found else None
    site.may_be_filling = group.may_be_filling
    site.oldest_seconds = _oldest(group, windows)
    freed = group.turnover.freed
    site.freed_samples = freed.samples
    if group.turnover.lifetime > 0 and freed.samples:
        site.mean_lifetime_seconds = group.turnover.lifetime / freed.samples
    return site


def add_allocated(site: Site, group: Group) -> None:
    live, freed = group.live, group.turnover.freed
    site.allocated_bytes = round(live.bytes + freed.bytes)
    site.allocated_objects = round(live.objects + freed.objects)


def add_ages(site: Site, group: Group) -> None:
    """Young samples count too, even when the report leaves them out."""
    holders = [track for track in group.tracks if track.births.times]
    if not holders:
        return
    longest, by_age = max(track.window.seconds for track in holders), [0.0] * AGE_BINS
    for _, (end, _), (times, weights, _), *_ in holders:
        edges = [end - longest * n / AGE_BINS for n in range(AGE_BINS - 1, 0, -1)]
        first = 0
        while first < len(times):
            n = bisect_left(edges, times[first])
            last = bisect_right(times, edges[n]) if n < len(edges) else len(times)
            by_age[n] += sum(weights[first:last])
            first = last
    site.observed_seconds, site.bytes_by_age = longest, tuple(map(round, by_age))
