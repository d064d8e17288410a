"""Adds to a profile what its processes' RSS is made of."""

from collections.abc import Mapping
from dataclasses import replace

from poireau.analysis import coverage, rss_advice
from poireau.model import breakdown
from poireau.model.breakdown import Breakdown, Category
from poireau.model.process import Process
from poireau.model.profile import Profile

_HEAP, _OURS = ("heap", ""), ("profiler", "")


def _with_own(look: Breakdown, size: float) -> Breakdown:
    """What our agents take from malloc lies in its heap, but is ours."""

    def moved(sizes: Mapping[Category, float]) -> Mapping[Category, float]:
        part = min(size, heap := sizes.get(_HEAP, 0))
        return {**sizes, _HEAP: heap - part, _OURS: sizes.get(_OURS, 0) + part} if part else sizes

    return replace(look, resident=moved(look.resident), proportional=moved(look.proportional))


def add_to(profile: Profile, processes: list[Process], own: Mapping[Process, float]) -> None:
    """`own` has what runtimes allocated for our agents."""
    running = [process for process in processes if not process.is_over and process.memory]
    fresh = {
        process.pid for process in running if process.rss.looked >= (process.source.as_of or 0)
    }
    looks = {
        p.pid: _with_own(p.rss.breakdown, p.source.agent_bytes + own.get(p, 0))
        for p in running
        if p.rss.breakdown
    }
    if not looks:
        return
    for summary in profile.processes:
        if summary.state == "running" and (look := looks.get(summary.pid)):
            summary.memory, summary.memory_details = breakdown.combine([look])
            if summary.pid in fresh:  # so that both are of one moment
                summary.rss_bytes = summary.memory.total
    profile.rss_bytes = sum(summary.rss_bytes or 0 for summary in profile.processes) or None
    unread = sum(p.memory.resident for p in running if p.memory and not p.rss.breakdown)
    now = profile.memory, profile.memory_details = breakdown.combine(looks.values(), unread)
    first = breakdown.combine(
        (p.rss.first_breakdown for p in running if p.rss.first_breakdown), unread
    )
    known = rss_advice.Known(profile.mappings, coverage.sampled_regions(running))
    rise = rss_advice.growth(first, now, known)
    profile.memory_cause = rise or rss_advice.standing(now, known)
