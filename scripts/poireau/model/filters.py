"""Narrows a finished profile."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from poireau.model.estimates import Amount, weigh
from poireau.model.profile import Block, Profile, Site


def _matches(site: Site, patterns: Sequence[re.Pattern[str]]) -> bool:
    return any(
        pattern.search(text)
        for frame in site.frames
        for text in (frame.name, frame.module, frame.file and f"{frame.file}:{frame.line}")
        if text
        for pattern in patterns
    )


def ignore(profile: Profile, patterns: Sequence[re.Pattern[str]]) -> Profile:
    """Takes matching sites off the list, and leaves them in the totals."""
    if not patterns:
        return profile
    profile = replace(profile)
    kept = []
    for site in profile.sites:
        if _matches(site, patterns):
            profile.ignored_sites += 1
            profile.ignored_samples += site.estimate.samples
            profile.ignored_bytes += site.estimate.bytes
            profile.ignored_objects += site.estimate.objects
        else:
            kept.append(site)
    profile.sites = kept
    return profile


def keep_blocks(profile: Profile, wanted: Callable[[Block], bool]) -> Profile:
    """Adds a saved profile up again from some of its samples."""
    period = profile.period_bytes or 1
    everything, sites = Amount(), []
    by_pid = {process.pid: Amount() for process in profile.processes}
    for site in profile.sites:
        blocks, amount = tuple(filter(wanted, site.blocks)), Amount()
        for block in blocks:
            for part in (amount, everything, by_pid.get(block.pid, Amount())):
                part.add(block.size, weigh(block.size, block.period_bytes))
        if blocks:
            oldest = max(block.age_seconds or 0 for block in blocks)
            estimate = amount.estimate(period)
            sites.append(replace(site, estimate=estimate, blocks=blocks, oldest_seconds=oldest))
    return replace(
        profile,
        estimate=everything.estimate(period),
        sites=sorted(sites, key=lambda site: -site.estimate.bytes),
        processes=[
            replace(process, estimate=by_pid[process.pid].estimate(period))
            for process in profile.processes
        ],
        ignored_sites=0,
        ignored_samples=0,
        ignored_bytes=0,
        ignored_objects=0,
    )
