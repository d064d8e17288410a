"""Judges the RSS of processes that were watched, and finds the reservations that filled up."""

from collections import defaultdict

from poireau import runtimes
from poireau.analysis import blame, services
from poireau.analysis.growth import trends
from poireau.model.heaps import MAPPINGS
from poireau.model.process import Process
from poireau.model.profile import Finding, Profile
from poireau.model.stacks import Namer, Stack

_FEWEST_READINGS = 8


def _filled(process: Process) -> dict[Stack, float]:
    """The bytes that became resident in mappings which were there all along."""
    first, last = process.rss.first_breakdown, process.rss.breakdown
    gains: defaultdict[Stack, float] = defaultdict(float)
    if first and last and MAPPINGS.kind in process.heaps:
        for sample in process.heaps[MAPPINGS.kind].live.values():
            if sample.id in first.held and sample.id in last.held:
                gain = last.held[sample.id] - first.held[sample.id]
                gains[sample.stack] += gain * sample.weight / sample.size
    return gains


def _blame_reservations(profile: Profile, process: Process, growth: float, name: Namer) -> None:
    seconds, gains = profile.rss_watched_seconds or 0, _filled(process)
    stack = max(gains, key=gains.__getitem__, default=None)
    if not stack or 2 * gains[stack] < growth * seconds:
        return
    frames = name([stack])[stack].frames
    key = [frame.identity for frame in frames]
    for index, site in enumerate(profile.mappings):
        is_runtimes = any(map(runtimes.of_frame, frames[:2]))  # so its heap is the answer
        if not (site.growing or is_runtimes) and [frame.identity for frame in site.frames] == key:
            site.verdict, site.growing = trends.GROWING, True
            site.growth_bytes_per_second = min(gains[stack] / seconds, growth)
            finding = Finding(
                site.estimate,
                MAPPINGS.kind,
                blame.lead_frame(frames),
                blame.native(frames),
                trends.GROWING,
                growing=True,
                growth_bytes_per_second=site.growth_bytes_per_second,
                stacks=(index,),
            )
            profile.findings.insert(0, finding)


def add_to(profile: Profile, processes: list[Process], name: Namer) -> None:
    watched = {p: p.rss.readings for p in processes if len(p.rss.readings) >= _FEWEST_READINGS}
    if not watched:
        return
    profile.rss_watched_seconds = max(each[-1][0] - each[0][0] for each in watched.values())
    rates = {
        process: services.growth(readings, len(watched)) for process, readings in watched.items()
    }
    profile.rss_growth_bytes_per_second = sum(rates.values())
    explained = sum(finding.growth_bytes_per_second or 0 for finding in profile.growing)
    for process, growth in rates.items():
        if growth > 2 * explained:
            _blame_reservations(profile, process, growth, name)
