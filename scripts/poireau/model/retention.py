"""Whether samples are lost, or what holds them. Field names are those of the JSON format."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from poireau.model.stacks import Frames

MOST_HOLDERS = 3
VARIABLE = "variable"  # the kind of root that a runtime has named in the program's own words


@dataclass(frozen=True, slots=True)
class Holder:
    """A sampled block on the way from a root."""

    size: int
    frames: Frames = ()


@dataclass(frozen=True, slots=True)
class Root:
    name: str
    samples: int
    kind: str = "global"  # or "thread", "mapping", "kernel" or VARIABLE
    module: str | None = None  # of a global
    through: tuple[Holder, ...] = ()  # from the root onwards
    rival: str | None = None  # another root that reaches them too
    # Of a variable's container.
    type: str | None = None
    length: int | None = None
    is_chain: bool = False  # so the type and the length are those of its links
    tables: int = 0  # the samples that are its own table, or its links


@dataclass(frozen=True, slots=True)
class Doubt:
    reason: str
    samples: int


@dataclass(frozen=True, slots=True)
class Retention:
    """Counts of samples. The lists have their largest first."""

    lost: int = 0
    unknown: int = 0
    roots: tuple[Root, ...] = ()
    reasons: tuple[Doubt, ...] = ()
    unread_bytes: int = 0  # of shared memory, which may point to the lost ones
    causes: tuple[Doubt, ...] = ()  # of losses, where a runtime can tell
    # What a site's samples stand for. Older profiles, and sums of sites, lack these.
    lost_bytes: int | None = None
    held_bytes: int | None = None
    unknown_bytes: int | None = None

    @property
    def held(self) -> int:
        return sum(root.samples for root in self.roots)

    @property
    def samples(self) -> int:
        return self.lost + self.unknown + self.held


class _RootKey(NamedTuple):
    name: str
    kind: str
    module: str | None


FREED = "they were freed or resized during the scan"
LOST = Retention(lost=1)


def lost(cause: str) -> Retention:
    """The cause is a clause that follows "because", as is the reason for a doubt."""
    return Retention(lost=1, causes=(Doubt(cause, 1),))


def held(
    name: str, of: str | None, length: int | None, *, is_chain: bool = False, is_table: bool = False
) -> Retention:
    """By a variable, which has a container of that type and length."""
    root = Root(name, 1, VARIABLE, type=of, length=length, is_chain=is_chain, tables=int(is_table))
    return Retention(roots=(root,))


def unknown(reason: str) -> Retention:
    return Retention(unknown=1, reasons=(Doubt(reason, 1),))


def _joined(roots: list[Root]) -> Root:
    """Keeps the holders that lie on the way to a fair share of the samples."""
    samples = sum(root.samples for root in roots)
    counts: Counter[Frames] = Counter()
    first: dict[Frames, tuple[int, Holder]] = {}
    for root in roots:
        for depth, holder in enumerate(root.through):
            counts[holder.frames] += root.samples
            first.setdefault(holder.frames, (depth, holder))
    usual = (first[f] for f, count in counts.most_common(MOST_HOLDERS) if 4 * count >= samples)
    through = tuple(holder for _, holder in sorted(usual, key=lambda each: each[0]))
    rivals: Counter[str] = Counter()
    for root in roots:
        rivals.update({root.rival: root.samples} if root.rival else {})
    rival = rivals.most_common(1)[0][0] if 2 * rivals.total() >= samples > 0 else None
    longest = max(roots, key=lambda root: root.length or 0)
    tables = sum(root.tables for root in roots)
    return replace(longest, samples=samples, through=through, rival=rival, tables=tables)


def _counted(doubts: Iterable[Doubt]) -> tuple[Doubt, ...]:
    reasons: Counter[str] = Counter()
    for doubt in doubts:
        reasons[doubt.reason] += doubt.samples
    return tuple(Doubt(*each) for each in reasons.most_common())


def _is_summed(part: Retention) -> bool:
    """Whether it is plainly its own total."""
    if part.roots[1:] or part.reasons[1:] or part.causes[1:]:
        return False
    through = part.roots[0].through if part.roots else ()
    return not through[1:] or len({h.frames for h in through}) == len(through) <= MOST_HOLDERS


def _times(part: Retention, count: int) -> Retention:
    if count == 1:
        return part
    return Retention(
        count * part.lost,
        count * part.unknown,
        tuple(replace(r, samples=count * r.samples, tables=count * r.tables) for r in part.roots),
        tuple(Doubt(each.reason, count * each.samples) for each in part.reasons),
        part.unread_bytes,
        tuple(Doubt(each.reason, count * each.samples) for each in part.causes),
    )


def total(parts: Iterable[Retention | None]) -> Retention | None:
    """None if nobody has looked."""
    listed = [part for part in parts if part]
    if not listed:
        return None
    if len(listed) == 1 and _is_summed(listed[0]):
        return listed[0]
    # Many samples share one object.
    repeats = Counter(map(id, listed))
    known = [_times(part, repeats[key]) for key, part in {id(p): p for p in listed}.items()]
    roots: defaultdict[_RootKey, list[Root]] = defaultdict(list)
    for part in known:
        for root in part.roots:
            roots[_RootKey(root.name, root.kind, root.module)].append(root)
    return Retention(
        sum(part.lost for part in known),
        sum(part.unknown for part in known),
        tuple(sorted(map(_joined, roots.values()), key=lambda root: -root.samples)),
        _counted(doubt for part in known for doubt in part.reasons),
        max(part.unread_bytes for part in known),
        _counted(cause for part in known for cause in part.causes),
    )


def weighed(parts: Sequence[Retention | None], weights: Sequence[float]) -> Retention | None:
    """The total of single samples. They may differ in size, as a vector's old buffers do."""
    if not (whole := total(parts)):
        return None
    lost = held = unknown = 0.0
    for part, weight in zip(parts, weights, strict=True):
        if part and part.lost:
            lost += weight
        elif part and part.unknown:
            unknown += weight
        elif part:
            held += weight
    return replace(
        whole, lost_bytes=round(lost), held_bytes=round(held), unknown_bytes=round(unknown)
    )
