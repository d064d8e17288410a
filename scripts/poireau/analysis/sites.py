"""Sums up the samples that share a stack."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from operator import mul, sub, truediv

from poireau.analysis.growth import trends
from poireau.analysis.growth.series import Births, LiveSeries, Track, Window
from poireau.model import retention
from poireau.model.estimates import Amount, total
from poireau.model.events import Turnover
from poireau.model.process import Process
from poireau.model.profile import AGE_BINS, Block, Site
from poireau.model.samples import HeapState, PackedStack, Sample, by_stack, column
from poireau.model.stacks import Stack

Windows = dict[Process, Window | None]


@dataclass
class Group:
    """All that is known of one site."""

    stack: Stack
    # What the user asked for: single samples, and their sum with any known only by a sum.
    shown: list[Sequence[Sample]] = field(default_factory=list)  # each list is of one process
    amount: Amount = field(default_factory=Amount)
    live: Amount = field(default_factory=Amount)  # shown or not
    turnover: Turnover = field(default_factory=Turnover)
    is_summed: bool = False
    summed_in: set[Process] = field(default_factory=set)
    may_be_filling: bool = False  # it is address space, and not all resident yet
    tracks: list[Track] = field(default_factory=list)
    verdict: trends.Verdict = trends.Verdict(trends.UNKNOWN)  # noqa: RUF009
    whole: "Group | None" = None  # if this is only what one holder has of that

    def merge(self, other: "Group") -> None:
        self.shown += other.shown
        self.amount.merge(other.amount)
        self.live.merge(other.live)
        self.turnover.merge(other.turnover)
        self.is_summed |= other.is_summed
        self.summed_in |= other.summed_in
        self.may_be_filling |= other.may_be_filling
        self.tracks += other.tracks

    @property
    def may_tell(self) -> bool:
        """A stray sample or two say nothing, unless they were certain to be taken."""
        return self.live.samples >= 4 or self.live.variance < self.live.bytes**2 / 10

    @cached_property
    def series(self) -> LiveSeries | None:
        return LiveSeries(self.tracks) if self.tracks else None


def add_up(samples: Sequence[Sample]) -> Amount:
    if not isinstance(samples, PackedStack):
        return _sum(samples)
    samples.amount = samples.amount or _sum(samples)
    return total([samples.amount])  # a copy, which the caller may add to


def _sum(samples: Sequence[Sample]) -> Amount:
    sizes, weights = column(samples, "size"), column(samples, "weight")
    variance = sum(map(mul, weights, map(sub, weights, sizes)))
    objects = sum(map(truediv, weights, sizes))
    return Amount(len(sizes), sum(sizes), sum(weights), variance, objects)


def held_by(process: Process) -> Amount:
    return total(map(add_up, by_stack(process.malloc.live.values()).values()))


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
            state.turnover.get(stack) or Turnover(),
            state.histories.get(stack, ()),
        )
        found[stack] = Track(
            process, window, births, turnover, histories, stack in state.missed_frees, is_collected
        )
    return found


def _oldest(group: Group, windows: Windows) -> Iterator[float]:
    for samples in group.shown:
        times = [time for time in column(samples, "time") if time is not None]
        if times and (window := windows[samples[0].process]):
            yield max(window.end - min(times), 0.0)


def describe(group: Group, period: int, windows: Windows, *, with_blocks: bool) -> Site:
    site = Site(group.stack.frames, group.amount.estimate(period), group.stack.cut)
    if with_blocks and not group.is_summed:
        site.blocks = tuple(
            Block(sample.size, sample.period, age(sample, windows), sample.process.pid)
            for samples in group.shown
            for sample in samples
        )
    holders = group.summed_in.union(each[0].process for each in group.shown)
    site.pids = tuple(sorted({process.pid for process in holders if process.pid}))
    scanned = (samples for samples in group.shown if samples[0].process.retention)
    site.holding = retention.total(
        s.process.retention.get(s.id) for samples in scanned for s in samples
    )
    site.may_be_filling = group.may_be_filling
    site.oldest_seconds = max(_oldest(group, windows), default=None)
    freed = group.turnover.freed
    site.freed_samples = freed.samples
    if group.turnover.lifetime > 0 and freed.samples:
        site.mean_lifetime_seconds = group.turnover.lifetime / freed.samples
    return site


def add_allocated(site: Site, group: Group) -> None:
    live, freed = group.live, group.turnover.freed
    site.allocated_bytes = round(live.bytes + freed.bytes)
    site.allocated_objects = round(live.objects + freed.objects)


def add_verdict(site: Site, group: Group) -> None:
    """Young samples count too, even when the report leaves them out."""
    site.verdict, site.growing, site.growth_bytes_per_second, _ = group.verdict
    holders = [track for track in group.tracks if track.births.times]
    if not holders:
        return
    longest, by_age = max(track.window.seconds for track in holders), [0.0] * AGE_BINS
    for _, (end, _), (times, weights, _), *_ in holders:
        edges = (bisect_right(times, end - longest * n / AGE_BINS) for n in range(1, AGE_BINS))
        for n, (last, first) in enumerate(pairwise([len(times), *edges, 0])):
            if first < last:
                by_age[AGE_BINS - 1 - n] += sum(weights[first:last])
    site.observed_seconds, site.bytes_by_age = longest, tuple(map(round, by_age))
