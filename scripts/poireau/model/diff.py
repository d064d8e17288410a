"""Compares two profiles, which may come from different runs and different builds."""

import os
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from math import hypot
from statistics import NormalDist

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
    total: Change
    changes: list[Change]  # most growth first

    @property
    def grown(self) -> list[Change]:
        return [change for change in self.changes if change.grew]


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


def compare(old: Profile, new: Profile) -> Comparison:
    # Bonferroni's correction, or one site in forty would seem to grow in every comparison.
    normal, sites = NormalDist(), max(len(old.sites), len(new.sites), 1)
    caution = normal.inv_cdf(_TAIL / sites) / normal.inv_cdf(_TAIL)

    def change(before: list[Site], after: list[Site]) -> Change:
        old_bytes, old_below, old_above = _spread(before, old)
        new_bytes, new_below, new_above = _spread(after, new)
        growth = new_bytes - old_bytes
        below, above = hypot(new_below, old_above), hypot(new_above, old_below)
        least = max(caution * (below if growth > 0 else above), old_bytes / 100, _TRIFLE)
        low, high = round(growth - below), round(growth + above)
        return Change(
            (after or before)[0].frames, old_bytes, new_bytes, low, high, abs(growth) > least
        )

    pairs: defaultdict[Hashable, tuple[list[Site], list[Site]]] = defaultdict(lambda: ([], []))
    for side, profile in enumerate((old, new)):
        for site in profile.sites:
            pairs[tuple(map(_lasting_name, site.frames))][side].append(site)
    changes = sorted((change(*pair) for pair in pairs.values()), key=lambda c: -c.bytes)
    return Comparison(old, new, change([Site((), old.estimate)], [Site((), new.estimate)]), changes)
