"""Narrows a finished profile."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from math import hypot

from poireau.analysis import blame
from poireau.model.estimates import Amount, Estimate, weigh
from poireau.model.profile import Block, Finding, Profile, Site
from poireau.model.stacks import Frame, Frames


def matches(frames: Frames, patterns: Sequence[re.Pattern[str]]) -> bool:
    return bool(patterns) and any(
        pattern.search(text)
        for frame in frames
        for text in (frame.name, frame.module, frame.file and f"{frame.file}:{frame.line}")
        if text
        for pattern in patterns
    )


def _sum(sites: Sequence[Site]) -> Estimate:
    estimates = [site.estimate for site in sites]
    summed = Estimate(*map(sum, zip(*estimates, strict=True)))
    return summed._replace(
        bytes_low=summed.bytes - round(hypot(*(e.bytes - e.bytes_low for e in estimates))),
        bytes_high=summed.bytes + round(hypot(*(e.bytes_high - e.bytes for e in estimates))),
    )


def _from_sites(lead: Frame, sites: dict[int, Site]) -> Finding:
    """All that can be said without the evidence: what was said of each site."""
    first = min(sites.values(), key=lambda site: not site.growing)
    rate = sum(site.growth_bytes_per_second or 0 for site in sites.values())
    return Finding(
        _sum(list(sites.values())),
        lead=lead,
        verdict=first.verdict,
        growing=first.growing,
        growth_bytes_per_second=None if first.growing is None else rate,
        sites=tuple(sites),
    )


def _with_sites(profile: Profile, kept: dict[int, Site]) -> Profile:
    """Takes sites by their old indexes. A finding that loses its substance is judged anew."""
    order = sorted(kept, key=lambda index: -kept[index].estimate.bytes)
    moved, findings = {old: new for new, old in enumerate(order)}, []
    for finding in profile.findings:
        left = {moved[index]: kept[index] for index in finding.sites if index in kept}
        gone = [profile.sites[index] for index in finding.sites if index not in kept]
        if finding.sites and not left:
            continue
        is_whole = all(kept.get(index) is profile.sites[index] for index in finding.sites)
        estimate = finding.estimate if is_whole else _sum(list(left.values()))
        if any(site.growing for site in gone) or (gone and _sum(gone).bytes > estimate.bytes):
            findings.append(_from_sites(finding.lead, left))
        else:
            findings.append(replace(finding, estimate=estimate, sites=tuple(left)))
    findings.sort(key=lambda finding: not finding.growing)
    return replace(profile, sites=[kept[index] for index in order], findings=findings)


def by_lead(sites: Mapping[int, Site]) -> list[Finding]:
    """Findings for sites, given by their indexes, that came without any."""
    by_frame: defaultdict[Hashable, dict[int, Site]] = defaultdict(dict)
    for index, site in sites.items():
        by_frame[blame.lead_key(blame.lead_frame(site.frames))][index] = site
    return [_from_sites(blame.lead_frame(s[min(s)].frames), s) for s in by_frame.values()]


def with_findings(profile: Profile) -> Profile:
    """For a profile that was saved before there were findings."""
    if profile.findings or profile.view != "live":
        return profile
    findings = by_lead(dict(enumerate(profile.sites)))
    findings.sort(key=lambda finding: -(finding.growth_bytes_per_second or 0))
    return replace(profile, findings=findings)


def ignore(profile: Profile, patterns: Sequence[re.Pattern[str]]) -> Profile:
    """Takes matching sites off the list, and leaves them in the totals."""
    if not patterns:
        return profile
    profile = replace(profile)
    kept = {}
    for index, site in enumerate(profile.sites):
        if matches(site.frames, patterns):
            profile.ignored_sites += 1
            profile.ignored_samples += site.estimate.samples
            profile.ignored_bytes += site.estimate.bytes
            profile.ignored_objects += site.estimate.objects
        else:
            kept[index] = site
    profile.findings = [
        finding
        for finding in profile.findings
        if not finding.stacks
        or not all(
            matches(profile.sites_of(finding.kind)[n].frames, patterns) for n in finding.stacks
        )
    ]
    return _with_sites(profile, kept)


def keep_blocks(profile: Profile, wanted: Callable[[Block], bool]) -> Profile:
    """Adds a saved profile up again from some of its samples."""
    period = profile.period_bytes or 1
    everything, sites = Amount(), {}
    by_pid = {process.pid: Amount() for process in profile.processes}
    for index, site in enumerate(profile.sites):
        blocks, amount = tuple(filter(wanted, site.blocks)), Amount()
        for block in blocks:
            for part in (amount, everything, by_pid.get(block.pid, Amount())):
                part.add(block.size, weigh(block.size, block.period_bytes))
        if blocks:
            oldest = max(block.age_seconds or 0 for block in blocks)
            estimate = amount.estimate(period)
            sites[index] = replace(
                site, estimate=estimate, blocks=blocks, oldest_seconds=oldest, pids=()
            )
            if len(blocks) < len(site.blocks):  # it does not say which samples it counted
                sites[index].holding = None
    return replace(
        _with_sites(profile, sites),
        estimate=everything.estimate(period),
        processes=[
            replace(process, estimate=by_pid[process.pid].estimate(period))
            for process in profile.processes
        ],
        ignored_sites=0,
        ignored_samples=0,
        ignored_bytes=0,
        ignored_objects=0,
    )
