"""Sums up the samples that share a stack, and judges them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from poireau.model import trends
from poireau.model.estimates import Amount, total
from poireau.model.events import Turnover
from poireau.model.process import Process, Sample
from poireau.model.profile import AGE_BINS, Block, Site
from poireau.model.stacks import Stack

# Samples that a process which has ended must hold at a site to count towards its verdict.
_FEWEST_FROM_ENDED = 5


class Window(NamedTuple):
    """The time for which a process was observed."""

    end: float
    seconds: float


Windows = dict[Process, Window | None]


@dataclass(slots=True)
class Group:
    """All that is known of one site."""

    stack: Stack
    samples: list[Sample] = field(default_factory=list)
    shown: list[Sample] = field(default_factory=list)  # those that the user asked for
    summed: Amount = field(default_factory=Amount)  # shown too, but known only by their sum
    turnover: Turnover = field(default_factory=Turnover)


def add_up(samples: Iterable[Sample]) -> Amount:
    amount = Amount()
    for sample in samples:
        amount.add(sample.size, sample.weight)
    return amount


def age(sample: Sample, windows: Windows) -> float | None:
    window = windows[sample.process]
    return max(window.end - sample.time, 0.0) if window and sample.time is not None else None


def describe(group: Group, amount: Amount, period: int, windows: Windows) -> Site:
    site = Site(group.stack.frames, amount.estimate(period), group.stack.cut)
    site.blocks = tuple(
        Block(sample.size, sample.period, age(sample, windows), sample.process.pid)
        for sample in group.shown
    )
    ages = (block.age_seconds for block in site.blocks if block.age_seconds is not None)
    site.oldest_seconds = max(ages, default=None)
    freed = group.turnover.freed
    site.freed_samples = freed.samples
    if group.turnover.lifetime > 0 and freed.samples:
        site.mean_lifetime_seconds = group.turnover.lifetime / freed.samples
    return site


def add_allocated(site: Site, group: Group) -> None:
    allocated = total((add_up(group.samples), group.turnover.freed))
    site.allocated_bytes, site.allocated_objects = round(allocated.bytes), round(allocated.objects)


def add_verdict(site: Site, group: Group, windows: Windows) -> None:
    """Young samples count too, even when the report leaves them out."""
    by_process: defaultdict[Process, list[tuple[float, float]]] = defaultdict(list)
    for sample in group.samples:
        if (seconds := age(sample, windows)) is not None:
            by_process[sample.process].append((seconds, sample.weight))
    spans = {p: window.seconds for p in by_process if (window := windows[p]) and window.seconds > 0}
    longest = max(spans.values(), default=0.0)
    births: list[trends.Birth] = []
    by_age = [0.0] * AGE_BINS
    for process, span in spans.items():
        aged = by_process[process]
        # A short life says nothing about a long one.
        if span >= longest / 4 and (not process.is_over or len(aged) >= _FEWEST_FROM_ENDED):
            births += (trends.Birth(max(1 - old / span, 0.0), size / span) for old, size in aged)
        for old, size in aged:
            by_age[max(AGE_BINS - 1 - int(old / longest * AGE_BINS), 0)] += size
    frees = None
    if longest:
        site.observed_seconds, site.bytes_by_age = longest, tuple(map(round, by_age))
        if site.freed_samples and site.mean_lifetime_seconds:
            frees = trends.Frees(site.freed_samples, site.mean_lifetime_seconds / longest)
    verdict = trends.judge(births, frees)
    if verdict.growing and _may_be_replacing(spans, add_up(group.samples).bytes):
        verdict = trends.Verdict(trends.UNCLEAR)
    site.verdict, site.growing, site.growth_bytes_per_second = verdict


def _may_be_replacing(processes: Iterable[Process], held: float) -> bool:
    """Joined late, a cache's new blocks look like a leak while its old ones go unrecognised."""
    unmatched = sum(process.unmatched_bytes for process in processes)
    if unmatched < held / 2:
        return False
    return unmatched > 0.7 * sum(s.weight for process in processes for s in process.live.values())
