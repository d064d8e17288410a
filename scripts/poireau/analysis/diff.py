"""Compares two profiles, line by line. They may come from different runs and different builds."""

import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import hypot
from statistics import NormalDist

from poireau import runtimes
from poireau.analysis import blame, coverage, filters, rss_advice
from poireau.model.heaps import MALLOC
from poireau.model.profile import Profile, Site
from poireau.model.stacks import Frame, Frames

_TAIL = 0.025
_TRIFLE = 4096
_MOST_ALIGNED = 64  # lines of one function; the lighter ones follow the shift that these give


@dataclass(frozen=True)
class Change:
    """Of one stack, or of all that share a line to look at."""

    frames: Frames  # for a line, those of its stack that changed most
    old_bytes: int
    new_bytes: int
    low: int  # the 95% interval of new_bytes - old_bytes
    high: int
    is_real: bool  # neither a trifle nor, among so many, likely to be chance
    cut: bool = False
    kind: str = MALLOC.kind
    lead: int = 0  # an index into `frames`
    stacks: tuple["Change", ...] = ()  # of a line

    @property
    def bytes(self) -> int:
        return self.new_bytes - self.old_bytes

    @property
    def grew(self) -> bool:
        return self.is_real and self.bytes > 0

    @property
    def lead_frame(self) -> Frame:
        return self.frames[self.lead] if self.frames else blame.NOWHERE


@dataclass(frozen=True)
class Comparison:
    old: Profile
    new: Profile
    totals: dict[str, Change]  # by kind of heap
    findings: list[Change]  # of lines, most growth first

    @property
    def total(self) -> Change:
        return self.totals[MALLOC.kind]

    @property
    def changes(self) -> list[Change]:
        """Of stacks, most growth first."""
        return sorted((s for line in self.findings for s in line.stacks), key=lambda s: -s.bytes)

    @property
    def grown(self) -> list[Change]:
        return [change for change in self.findings if change.grew]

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
        is_covered = new.estimate.samples and not any(
            spot.kind == coverage.UNSAMPLED_HEAP for spot in new.blind_spots
        )
        sampled = {name for each in runtimes.ALL for name in each.regions if is_covered}
        looks = (old.memory, old.memory_details), (new.memory, new.memory_details)
        return rss_advice.growth(*looks, rss_advice.Known(new.mappings, sampled))


def _lasting_name(frame: Frame) -> Hashable:
    """Lines, addresses and directories move in a rebuild. Names do not."""
    return frame.function or (frame.module and (os.path.basename(frame.module), frame.address))


def _names(site: Site | Change) -> Hashable:
    return tuple(map(_lasting_name, site.frames))


def _spread(sites: Sequence[Site], profile: Profile) -> tuple[int, float, float]:
    """The sites' bytes, and how far below and above that the truth may be."""
    if not sites:
        return 0, 0.0, profile.unseen_bytes or 0
    estimates = [site.estimate for site in sites]
    size = sum(estimate.bytes for estimate in estimates)
    below = hypot(*(estimate.bytes - estimate.bytes_low for estimate in estimates))
    return size, below, hypot(*(estimate.bytes_high - estimate.bytes for estimate in estimates))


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


def _aligned(old: Counter[int], new: Counter[int]) -> dict[int, int]:
    """For one function in two builds: the new line of each old one. They hold these bytes.

    Lines keep their order. If one has come or gone, the shift that pairs the most bytes is taken.
    """
    if len(old) == len(new):
        return dict(zip(sorted(old), sorted(new), strict=True))
    paired: Counter[int] = Counter()
    for before, held in old.most_common(_MOST_ALIGNED):
        for after, holds in new.most_common(_MOST_ALIGNED):
            paired[after - before] += min(held, holds) ** 2 // max(held, holds, 1)
    shift = max(paired, key=lambda each: (paired[each], -abs(each)), default=0)
    moved = {line: line + shift for line in old}
    strays = sorted(line for line in old if moved[line] not in new)
    return moved | dict(zip(strays, sorted(new.keys() - moved.values()), strict=False))


class _Lines:
    """Gives the sites of both profiles a line to look at, numbered as in the new one."""

    def __init__(self, old: Profile, new: Profile, kind: str) -> None:
        sites = new.sites_of(kind)
        self._leads = {
            _names(sites[n]): blame.lead_for(sites[n].frames, finding.lead)
            for finding in new.growing
            for n in (finding.members if finding.kind == kind else ())
        }
        held = defaultdict[Hashable, list[Counter[int]]](lambda: [Counter(), Counter()])
        builds: defaultdict[Hashable, set[str | None]] = defaultdict(set)
        for side, profile in enumerate((old, new)):
            for site in profile.sites_of(kind):
                frame = self.frame(site)
                held[_lasting_name(frame)][side][frame.line or 0] += site.estimate.bytes
                builds[_lasting_name(frame)].add(frame.build_id)
        pids = [{process.pid for process in each.processes if process.pid} for each in (old, new)]
        is_one_run = old.host == new.host and pids[0] & pids[1]
        self._moved = {}
        for name, (before, after) in held.items():
            # A language's frames have no build id, but its lines do not move while it runs.
            may_be_edited = builds[name] == {None} and not (is_one_run and before.keys() & after)
            if len(builds[name]) > 1 or may_be_edited:
                self._moved[name] = _aligned(before, after)

    def lead(self, site: Site | Change) -> int:
        found = self._leads.get(_names(site)) if self._leads else None
        return blame.lead(site.frames) if found is None else found

    def frame(self, site: Site) -> Frame:
        return site.frames[self.lead(site)] if site.frames else blame.NOWHERE

    def key(self, site: Site, *, is_old: bool) -> Hashable:
        frame = self.frame(site)
        name, line = _lasting_name(frame), frame.line or 0
        return name, self._moved.get(name, {}).get(line, line) if is_old else line


@dataclass
class _Sides:
    """All the sites of the old and the new profile, and then those that only one of them has."""

    lists: list[list[Site]] = field(default_factory=lambda: [[], [], [], []])

    def change(self, old: Profile, new: Profile, comparisons: int) -> Change:
        before, after, gone, born = self.lists
        # Bonferroni's correction, or one line in forty would seem to grow in every comparison.
        caution = NormalDist().inv_cdf(_TAIL / comparisons) / NormalDist().inv_cdf(_TAIL)
        old_bytes, new_bytes = _spread(before, old)[0], _spread(after, new)[0]
        gone_bytes, old_below, old_above = _spread(gone, old)
        _, new_below, new_above = _spread(born, new)
        growth = new_bytes - old_bytes
        below, above = hypot(new_below, old_above), hypot(new_above, old_below)
        least = max(caution * (below if growth > 0 else above), gone_bytes / 100, _TRIFLE)
        low, high = round(growth - below), round(growth + above)
        site = (after or before)[0]
        return Change(site.frames, old_bytes, new_bytes, low, high, abs(growth) > least, site.cut)


def _changed_lines(profiles: Sequence[Profile], kind: str) -> Iterator[Change]:
    old, new = profiles[:2]
    lines = _Lines(old, new, kind)
    by_line: defaultdict[Hashable, _Sides] = defaultdict(_Sides)
    by_stack: defaultdict[Hashable, defaultdict[Hashable, _Sides]] = defaultdict(
        lambda: defaultdict(_Sides)
    )
    for side, profile in enumerate(profiles):
        for site in profile.sites_of(kind):
            key = lines.key(site, is_old=side % 2 == 0)
            by_line[key].lists[side].append(site)
            by_stack[key][_names(site)].lists[side].append(site)
    count = sum(map(len, by_stack.values()))
    for key, sides in by_line.items():
        changes = (each.change(old, new, count) for each in by_stack[key].values())
        stacks = [replace(each, kind=kind, lead=lines.lead(each)) for each in changes]
        whole = sides.change(old, new, len(by_line))
        stacks.sort(key=lambda stack: -stack.bytes if whole.bytes > 0 else stack.bytes)
        # One caller's growth can drown in the noise of the others.
        is_real = whole.is_real or (stacks[0].is_real and whole.bytes / stacks[0].bytes > 0.5)
        first = stacks[0]
        yield replace(
            whole,
            frames=first.frames,
            cut=first.cut,
            kind=kind,
            lead=first.lead,
            is_real=is_real,
            stacks=tuple(stacks),
        )


def compare(old: Profile, new: Profile) -> Comparison:
    profiles = (old, new, *_unshared(old, new))
    # Ignored sites are in the totals, but their samples are not listed.
    wholes = (old, new, old, new) if old.ignored_sites or new.ignored_sites else profiles
    totals = {MALLOC.kind: _Sides([[Site((), p.estimate)] for p in wholes]).change(old, new, 1)}
    findings = [*_changed_lines(profiles, MALLOC.kind)]
    for kind, heap in runtimes.HEAPS.items():
        sites = [old.sites_of(kind), new.sites_of(kind)]
        is_weighed = not heap.is_address_space or (old.memory and new.memory)
        if heap is not MALLOC and any(sites) and is_weighed:
            lines = _changed_lines((old, new, old, new), kind)
            findings += (line for line in lines if line.is_real or not heap.is_address_space)
            totals[kind] = _Sides([*sites, *sites]).change(old, new, 1)
    return Comparison(old, new, totals, sorted(findings, key=lambda change: -change.bytes))
