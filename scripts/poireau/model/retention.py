"""Whether samples are lost, or what holds them. Field names are those of the JSON format."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from poireau.model.stacks import Frames

MOST_HOLDERS = 3


@dataclass(frozen=True, slots=True)
class Holder:
    """A sampled block on the way from a root."""

    size: int
    frames: Frames = ()


@dataclass(frozen=True, slots=True)
class Root:
    name: str
    samples: int
    kind: str = "global"  # or "thread", "mapping" or "kernel"
    module: str | None = None  # of a global
    through: tuple[Holder, ...] = ()  # from the root onwards
    rival: str | None = None  # another root that reaches them too


@dataclass(frozen=True, slots=True)
class Doubt:
    reason: str
    samples: int


@dataclass(frozen=True, slots=True)
class Retention:
    """Counts of samples. Both lists have their largest first."""

    lost: int = 0
    unknown: int = 0
    roots: tuple[Root, ...] = ()
    reasons: tuple[Doubt, ...] = ()
    unread_bytes: int = 0  # of shared memory, which may point to the lost ones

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


LOST = Retention(lost=1)


def unknown(reason: str) -> Retention:
    return Retention(unknown=1, reasons=(Doubt(reason, 1),))


def _joined(key: _RootKey, roots: list[Root]) -> Root:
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
    return Root(key.name, samples, key.kind, key.module, through, rival)


def total(parts: Iterable[Retention | None]) -> Retention | None:
    """None if nobody has looked."""
    known = [part for part in parts if part]
    if not known:
        return None
    roots: defaultdict[_RootKey, list[Root]] = defaultdict(list)
    reasons: Counter[str] = Counter()
    for part in known:
        for root in part.roots:
            roots[_RootKey(root.name, root.kind, root.module)].append(root)
        for doubt in part.reasons:
            reasons[doubt.reason] += doubt.samples
    return Retention(
        sum(part.lost for part in known),
        sum(part.unknown for part in known),
        tuple(sorted((_joined(*each) for each in roots.items()), key=lambda root: -root.samples)),
        tuple(Doubt(*each) for each in reasons.most_common()),
        max(part.unread_bytes for part in known),
    )
