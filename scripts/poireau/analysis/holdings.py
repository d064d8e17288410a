"""Judges sampled mappings and threads like malloc's blocks, but by their resident bytes.

The library sees only address space. Each sample is scaled by the share of it that is resident, and
a stack's past by the share that the stack has now.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from poireau.analysis import filters, findings, sites
from poireau.analysis.growth import trends
from poireau.analysis.growth.series import Births, Track, Window
from poireau.analysis.sites import Group, Windows
from poireau.model.estimates import Amount
from poireau.model.events import HOLDING_KINDS, Birth, Holdings, Turnover
from poireau.model.history import Scaled
from poireau.model.process import Process, Sample
from poireau.model.profile import Profile
from poireau.model.stacks import Namer, Stack

_FULL = 0.9


def _resident(
    process: Process, births: list[Birth], held: dict[int, int]
) -> tuple[list[Sample], float]:
    """The samples and their resident share. Those not yet weighed are taken to be like the rest."""
    weighed = [birth for birth in births if birth.id in held]
    resident = sum(birth.weight * held[birth.id] / birth.size for birth in weighed)
    share = resident / sum(birth.weight for birth in weighed) if weighed else 0.0
    sizes = ((birth, held.get(birth.id, round(birth.size * share))) for birth in births)
    return [
        Sample(process, *birth._replace(size=size, weight=birth.weight * size / birth.size))
        for birth, size in sizes
        if size
    ], share


def _scaled(turnover: Turnover, share: float) -> Turnover:
    freed = turnover.freed
    size, variance = round(freed.sampled_bytes * share), freed.variance * share**2
    amount = Amount(freed.samples, size, freed.bytes * share, variance, freed.objects)
    return Turnover(amount, turnover.lifetime)


def _groups(process: Process, window: Window, holdings: Holdings) -> Iterator[tuple[Group, float]]:
    by_stack = defaultdict(list)
    for birth in holdings.live:
        by_stack[birth.stack].append(birth)
    look = None if process.is_over else process.breakdown
    for stack, births in by_stack.items():
        held = look.held if look else {birth.id: birth.size for birth in births}
        samples, share = _resident(process, births, held)
        if samples:
            turnover = _scaled(holdings.turnover.get(stack) or Turnover(), share)
            pasts = [Scaled(past, share) for past in holdings.histories.get(stack, ())]
            track = Track(process, window, Births.of(samples), turnover, pasts)
            amounts = sites.add_up(samples), sites.add_up(samples)
            freed = _scaled(turnover, 1)
            yield Group(stack, [samples], *amounts, freed, tracks=[track]), share


def _merged(groups: list[Group], name: Namer) -> list[Group]:
    named: dict[Stack, Stack] = dict(name({group.stack for group in groups}))
    merged: dict[Hashable, Group] = {}
    for group in groups:
        group.stack = named[group.stack]
        first = merged.setdefault(tuple(frame.identity for frame in group.stack.frames), group)
        if first is not group:
            first.merge(group)
    return list(merged.values())


def add_to(
    profile: Profile, windows: Windows, name: Namer, ignored: Sequence[re.Pattern[str]]
) -> None:
    """Only those that grow become findings. Resident bytes and address space are never mixed."""
    known = {p: w for p, w in windows.items() if p.holdings and w and w.seconds > 0}
    weighed = {p: w for p, w in known.items() if p.breakdown and not p.is_over}
    profile.is_address_space = bool(known and not weighed)
    period = profile.period_bytes or 1
    for kind in HOLDING_KINDS.values():
        found = [
            pair
            for process, window in (weighed or known).items()
            if kind in process.holdings
            for pair in _groups(process, window, process.holdings[kind])
        ]
        unfilled = {id(group) for group, share in found if share < _FULL}
        groups = _merged([group for group, _ in found], name)
        groups = [group for group in groups if not filters.matches(group.stack.frames, ignored)]
        groups.sort(key=lambda group: -group.amount.bytes)
        growing = [candidate for candidate in findings.gather(groups) if candidate.verdict.growing]
        listed, index = profile.stacks_of(kind), {id(g): n for n, g in enumerate(groups)}
        for group in groups:
            if id(group) in unfilled and not group.verdict.growing:  # it may be filling up
                group.verdict = trends.Verdict(trends.UNKNOWN)
            listed.append(sites.describe(group, period, windows, with_blocks=False))
            sites.add_verdict(listed[-1], group)
        for candidate, finding in zip(growing, findings.describe(growing, period), strict=True):
            stacks = tuple(sorted(index[id(group)] for group in candidate.groups))
            finding = replace(finding, kind=kind, stacks=stacks)  # noqa: PLW2901
            profile.findings.insert(_rank(profile, finding.growth_bytes_per_second or 0), finding)


def _rank(profile: Profile, rate: float) -> int:
    """Address space may be no memory at all, so it follows every growth of the heap."""
    for index, other in enumerate(profile.findings):
        is_slower = (other.growth_bytes_per_second or 0) < rate
        if not other.growing or (is_slower and not profile.is_address_space):
            return index
    return len(profile.findings)
