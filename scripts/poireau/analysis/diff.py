"""Compares two profiles, which may come from different runs and different builds."""

import os
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from math import hypot
from statistics import NormalDist

from poireau.analysis import filters, rss_advice
from poireau.model.heaps import MALLOC, MAPPINGS, THREADS
from poireau.model.profile import Profile, Site
from poireau.model.stacks import Frame, Frames

_TAIL = 0.025
_TRIFLE = 4096


@dataclass(frozen=True)
class Change:
    frames: Frames
    old_bytes: int
    new_bytes: int
    low: int  # the 95% interval of new_bytes - old_bytes
    high: int
    is_real: bool  # neither a trifle nor, among so many sites, likely to be chance
    cut: bool = False
    kind: str = MALLOC.kind

    @property
    def bytes(self) -> int:
        return self.new_bytes - self.old_bytes

    @property
    def grew(self) -> bool:
        return self.is_real and self.bytes > 0


@dataclass(frozen=True)
class Comparison:
    old: Profile
    new: Profile
    total: Change  # of malloc alone
    changes: list[Change]  # most growth first

    @property
    def grown(self) -> list[Change]:
        return [change for change in self.changes if change.grew]

    @property
    def memory_changes(self) -> dict[str, int]:
        """By part of the RSS. Empty unless both profiles have a breakdown."""
        old, new = self.old.memory, self.new.memory
        return (
            {part: new.sizes[part] - size for part, size in old.sizes.items()}
            if old and new
            else {}
        )

    @property
    def memory_cause(self) -> str | None:
        old, new = self.old, self.new
        if not (old.memory and old.memory_details and new.memory and new.memory_details):
            return None
        return rss_advice.growth(
            (old.memory, old.memory_details),
            (new.memory, new.memory_details),
            has_stacks=bool(new.mappings),
        )


def _lasting_name(frame: Frame) -> Hashable:
    """Lines, addresses and directories move in a rebuild. Names do not."""
    return frame.function or (frame.module and (os.path.basename(frame.module), frame.address))


def _spread(sites: list[Site], profile: Profile) -> tuple[int, float, float]:
    """The sites' bytes, and how far below and above that the truth may be."""
    if not sites:
        return 0, 0.0, profile.unseen_bytes or 0
    estimates = [site.estimate for site in sites]
    return (
        sum(estimate.bytes for estimate in estimates),
        hypot(*(estimate.bytes - estimate.bytes_low for estimate in estimates)),
        hypot(*(estimate.bytes_high - estimate.bytes for estimate in estimates)),
    )


def _names(site: Site) -> Hashable:
    return tuple(map(_lasting_name, site.frames))


def _identities(profile: Profile) -> dict[int, Hashable]:
    """For each block's id, what it would be known by in another look at its process."""
    uptimes = {process.pid: process.observed_seconds for process in profile.processes}
    found: dict[int, Hashable] = {}
    for site in profile.sites:
        names = hash(_names(site))
        for block in site.blocks:
            if (uptime := uptimes.get(block.pid)) and block.age_seconds is not None:
                # In microseconds, offset so that no time in nanoseconds falls on a tie.
                born = round((uptime - block.age_seconds) * 1e6 + 0.0005)
                found[id(block)] = block.pid, block.size, born, names
    return found


def _unshared(old: Profile, new: Profile) -> tuple[Profile, Profile]:
    """Two looks at one process, less the samples that both saw, whose errors cancel."""
    if old.view != "live" or not all(site.blocks for p in (old, new) for site in p.sites):
        return old, new
    in_old, in_new = _identities(old), _identities(new)
    if not (shared := set(in_old.values()) & set(in_new.values())):
        return old, new
    return (
        filters.keep_blocks(old, lambda block: in_old.get(id(block)) not in shared),
        filters.keep_blocks(new, lambda block: in_new.get(id(block)) not in shared),
    )


def _by_names(*lists: list[Site]) -> dict[Hashable, list[list[Site]]]:
    sides: defaultdict[Hashable, list[list[Site]]] = defaultdict(lambda: [[] for _ in lists])
    for side, sites in enumerate(lists):
        for site in sites:
            sides[_names(site)][side].append(site)
    return sides


def compare(old: Profile, new: Profile) -> Comparison:
    # Bonferroni's correction, or one site in forty would seem to grow in every comparison.
    normal, sites = NormalDist(), max(len(old.sites), len(new.sites), 1)
    caution = normal.inv_cdf(_TAIL / sites) / normal.inv_cdf(_TAIL)
    only_old, only_new = _unshared(old, new)

    def change(before: list[Site], after: list[Site], gone: list[Site], born: list[Site]) -> Change:
        old_bytes, new_bytes = _spread(before, old)[0], _spread(after, new)[0]
        gone_bytes, old_below, old_above = _spread(gone, old)
        _, new_below, new_above = _spread(born, new)
        growth = new_bytes - old_bytes
        below, above = hypot(new_below, old_above), hypot(new_above, old_below)
        least = max(caution * (below if growth > 0 else above), gone_bytes / 100, _TRIFLE)
        low, high = round(growth - below), round(growth + above)
        site = (after or before)[0]
        return Change(site.frames, old_bytes, new_bytes, low, high, abs(growth) > least, site.cut)

    profiles = (old, new, only_old, only_new)
    changes = [change(*sides) for sides in _by_names(*(p.sites for p in profiles)).values()]
    for kind in (
        (MAPPINGS.kind, THREADS.kind) if old.memory and new.memory else ()
    ):  # so both are weighed
        pairs = _by_names(old.sites_of(kind), new.sites_of(kind)).values()
        changes += (replace(each, kind=kind) for p in pairs if (each := change(*p, *p)).is_real)
    # Ignored sites are in the totals, but their samples are not listed.
    wholes = (old, new, old, new) if old.ignored_sites or new.ignored_sites else profiles
    whole = change(*([Site((), profile.estimate)] for profile in wholes))
    return Comparison(old, new, whole, sorted(changes, key=lambda change: -change.bytes))
