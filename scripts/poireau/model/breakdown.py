"""What a process's RSS is made of. Field names are those of the JSON format."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

PARTS = {
    "heap": "in use from malloc",
    "allocator_free": "free in the allocator",
    "stacks": "thread stacks",
    "mappings": "direct mappings",
    "shared": "shared memory",
    "files": "files and static data",
    "profiler": "Poireau",
    "unknown": "unknown",
}
JIT_CODE = "JIT code"
Category = tuple[str, str]  # a part, and the name of a region within it, or ""


@dataclass(slots=True)
class Parts:
    """Resident bytes. All but the last add up to the RSS."""

    heap: int = 0
    allocator_free: int = 0
    stacks: int = 0
    mappings: int = 0
    shared: int = 0
    files: int = 0
    profiler: int = 0
    unknown: int = 0
    returnable: int | None = None  # the part of allocator_free that malloc_trim would return

    @property
    def sizes(self) -> dict[str, int]:
        return {part: getattr(self, part) for part in PARTS}

    @property
    def total(self) -> int:
        return sum(self.sizes.values())


@dataclass(slots=True)
class NamedRegion:
    part: str
    name: str
    bytes: int


@dataclass(slots=True)
class Details:
    regions: list[NamedRegion] = field(default_factory=list)  # largest first
    allocator: str | None = None
    is_split: bool = False  # else `heap` includes free space
    is_out_of_time: bool = False
    arenas: int = 0
    free_in_thread_arenas: int = 0
    unjoined_threads: int = 0  # at least


@dataclass(slots=True)
class Breakdown:
    """One look at one process."""

    resident: Mapping[Category, float]
    proportional: Mapping[Category, float]  # with each page divided among those who map it
    returnable: int | None
    details: Details  # but for its regions
    held: dict[int, int]  # the resident bytes of sampled mappings and threads, by id


def _summed(categories: Mapping[Category, float]) -> tuple[Parts, list[NamedRegion]]:
    sizes: Counter[str] = Counter()
    for (part, _), size in categories.items():
        sizes[part] += round(size)
    named = [
        NamedRegion(*category, round(size)) for category, size in categories.items() if category[1]
    ]
    return Parts(**sizes), sorted((r for r in named if r.bytes), key=lambda region: -region.bytes)


def combine(looks: Iterable[Breakdown], unread: int = 0) -> tuple[Parts, Details]:
    """Several processes count a page that they share once. `unread` is the RSS of any others."""
    looks = list(looks)
    categories: dict[Category, float] = {("unknown", ""): unread}
    returnable = in_threads = 0.0
    for look in looks:
        own = look.proportional if looks[1:] else look.resident
        for category, size in own.items():
            categories[category] = categories.get(category, 0) + size
        free = ("allocator_free", "")
        share = own.get(free, 0) / (look.resident.get(free) or 1)
        returnable += (look.returnable or 0) * share
        in_threads += look.details.free_in_thread_arenas * share
    parts, regions = _summed(categories)
    if all(look.returnable is not None for look in looks):
        parts.returnable = round(returnable)
    each = [look.details for look in looks]
    allocators = {details.allocator for details in each}
    return parts, Details(
        regions,
        allocators.pop() if len(allocators) == 1 else None,
        all(details.is_split for details in each),
        bool(unread) or any(details.is_out_of_time for details in each),
        max(details.arenas for details in each),
        round(in_threads),
        sum(details.unjoined_threads for details in each),
    )
