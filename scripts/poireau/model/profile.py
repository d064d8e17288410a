"""A finished profile: all that a renderer needs, and all that a saved one holds.

Field names are those of the JSON format in docs/formats.md.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from poireau.model.breakdown import Details, Parts
from poireau.model.estimates import Estimate
from poireau.model.heaps import MALLOC, MAPPINGS, THREADS
from poireau.model.limits import Limit
from poireau.model.retention import Retention
from poireau.model.stacks import Frame, Frames

FORMAT = 1
VIEWS = ("live", "peak", "allocated")
AGE_BINS = 20


class Block(NamedTuple):
    size: int
    period_bytes: int
    age_seconds: float | None = None
    pid: int | None = None


@dataclass(slots=True)
class Site:
    frames: Frames
    estimate: Estimate
    cut: bool = False
    oldest_seconds: float | None = None
    verdict: str | None = None
    growing: bool | None = None
    growth_bytes_per_second: float | None = None
    observed_seconds: float | None = None
    bytes_by_age: tuple[int, ...] = ()  # in equal parts of observed_seconds, oldest first
    allocated_bytes: int | None = None
    allocated_objects: int | None = None
    freed_samples: int | None = None
    mean_lifetime_seconds: float | None = None
    pids: tuple[int, ...] = ()  # never saved, since the blocks have them
    blocks: tuple[Block, ...] = ()
    holding: Retention | None = None  # if `why` has looked
    may_be_filling: bool = False  # it is address space, and not all resident; never saved


class Level(NamedTuple):
    seconds_ago: float
    bytes: int


@dataclass(frozen=True, slots=True)
class NamedHolder:
    name: str  # the path from the root, with no key or value of the user's
    type: str | None = None  # of the container
    length: int | None = None
    is_chain: bool = False  # so the type and the length are those of its links
    is_filled_by_lead: bool = False  # else the lead only allocated most of what it holds


@dataclass(slots=True)
class Finding:
    """One cause: the sites that share a frame to look at, judged together."""

    estimate: Estimate
    kind: str = MALLOC.kind  # of its heap
    lead: Frame = Frame()  # noqa: RUF009
    native: Frame | None = None  # what allocated, if a lead in a language called native code
    verdict: str | None = None
    growing: bool | None = None
    growth_bytes_per_second: float | None = None
    growing_for_seconds: float | None = None
    history: tuple[Level, ...] = ()  # oldest first
    sites: tuple[int, ...] = ()  # indexes into the profile's
    stacks: tuple[int, ...] = ()  # likewise, into those of any other heap
    holder: NamedHolder | None = None
    inlined: Frame | None = None  # a callee that a JIT compiler seems to have hidden since

    @property
    def members(self) -> tuple[int, ...]:
        """Indexes into the sites of its heap."""
        return self.sites or self.stacks


@dataclass(slots=True)
class Death:
    pid: int | None = None
    name: str | None = None
    time: float | None = None  # its last sign of life, in seconds since 1970


@dataclass(slots=True)
class HeapProfile:
    """A runtime's own heap."""

    estimate: Estimate
    kind: str = ""
    sites: list[Site] = field(default_factory=list)
    emptied_sites: list[Site] | None = None  # as in a Profile
    limit_bytes: int | None = None  # at which its runtime gives up; known of a single process
    includes_garbage: bool = False  # for lack of a recent full collection
    unsettled_bytes: int = 0  # left out, since they were allocated after the last one
    ran_out: Death | None = None  # in which process, and when, if it has lately been full


@dataclass(slots=True)
class Gain:
    """A type or a container of a runtime that grew between two looks, with no samples."""

    name: str
    is_container: bool = False
    count: int = 0  # of instances or entries
    gained: int = 0
    seconds: float = 0.0


@dataclass(slots=True)
class ProcessSummary:
    estimate: Estimate
    pid: int | None = None
    name: str | None = None
    state: str = "recorded"
    period_bytes: int | None = None
    observed_seconds: float | None = None
    complete: bool = False  # observed since it started
    rss_bytes: int | None = None
    anonymous_bytes: int | None = None
    memory: Parts | None = None
    memory_details: Details | None = None


@dataclass(slots=True)
class FreeSummary:
    kind: str
    size: int
    address: int | None = None
    pid: int | None = None
    seconds_ago: float | None = None
    lifetime_seconds: float | None = None
    allocated: Frames = ()
    freed: Frames = ()


@dataclass(slots=True)
class FaultSummary:
    kind: str
    pid: int | None = None
    address: int | None = None
    offset: int | None = None
    size: int | None = None
    allocated: Frames = ()
    freed: Frames = ()
    accessed: Frames = ()
    allocated_thread: int | None = None
    freed_thread: int | None = None
    accessed_thread: int | None = None
    # Since the observation began.
    allocated_seconds: float | None = None
    freed_seconds: float | None = None
    accessed_seconds: float | None = None


@dataclass(slots=True)
class BlindSpot:
    kind: str
    message: str
    step: str = ""  # the end of the message, if that says what to do

    @staticmethod
    def of(kind: str, finding: str, step: str) -> "BlindSpot":
        return BlindSpot(kind, f"{finding} {step}".strip(), step)

    @property
    def finding(self) -> str:
        return self.message.removesuffix(self.step).strip()


class HistoryPoint(NamedTuple):
    seconds: float
    bytes: int
    anonymous_bytes: int | None = None
    seconds_ago: float | None = None


@dataclass(slots=True)
class HeapLevel:
    """The whole live heap, over a span of time round this moment."""

    seconds_ago: float
    bytes: int  # the mean
    highest_bytes: int


@dataclass(slots=True)
class Profile:
    estimate: Estimate
    view: str = "live"
    occasion: str | None = None  # what a follower is answering
    time: float | None = None  # seconds since 1970
    host: str | None = None  # the machine that made the report
    period_bytes: int | None = None
    min_age_seconds: float = 0.0
    observed_seconds: float | None = None
    rss_bytes: int | None = None
    rss_growth_bytes_per_second: float | None = None  # if it was watched; 0 unless it is growing
    rss_watched_seconds: float | None = None
    limit: Limit | None = None  # the one that it would meet first
    unseen_bytes: int | None = None
    lost_events: int = 0
    unparsed_lines: int = 0
    unmatched_frees: int = 0
    declined_samples: int = 0
    ignored_sites: int = 0
    ignored_samples: int = 0
    ignored_bytes: int = 0
    ignored_objects: int = 0
    blind_spots: list[BlindSpot] = field(default_factory=list)
    deaths: list[Death] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    growth_bytes_per_second_high: float | None = None
    findings: list[Finding] = field(default_factory=list)  # what matters most comes first
    sites: list[Site] = field(default_factory=list)
    # Sites with nothing live. Known only when asked for, and never saved.
    emptied_sites: list[Site] | None = None
    mappings: list[Site] = field(default_factory=list)
    threads: list[Site] = field(default_factory=list)
    is_address_space: bool = False  # those two lists are, since residency could not be read
    heaps: list[HeapProfile] = field(default_factory=list)
    gains: list[Gain] = field(default_factory=list)
    memory: Parts | None = None
    memory_details: Details | None = None
    memory_cause: str | None = None
    processes: list[ProcessSummary] = field(default_factory=list)
    faults: list[FaultSummary] = field(default_factory=list)
    recent_frees: list[FreeSummary] = field(default_factory=list)
    history: list[HistoryPoint] = field(default_factory=list)  # a point for each look
    levels: list[HeapLevel] = field(default_factory=list)  # oldest first
    peak_bytes: int | None = None  # known of a single process
    is_current: bool = True  # else it was saved, and its pids may be gone; never saved

    @property
    def growth_bytes_per_second(self) -> float:
        """Of its findings, or of its RSS if they explain little of that."""
        found = sum(finding.growth_bytes_per_second or 0 for finding in self.growing)
        resident = self.rss_growth_bytes_per_second or 0
        return resident if resident > 2 * found else found

    @property
    def growing(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.growing]

    @property
    def is_running(self) -> bool:
        return any(process.state == "running" for process in self.processes)

    @property
    def sites_by_kind(self) -> dict[str, list[Site]]:
        native = {MALLOC.kind: self.sites, MAPPINGS.kind: self.mappings, THREADS.kind: self.threads}
        return {heap.kind: heap.sites for heap in self.heaps} | native

    @property
    def sampled_heaps(self) -> list[HeapProfile]:
        """malloc's and the runtimes'. Mappings and threads are left out: those may hold them."""
        return [
            HeapProfile(self.estimate, MALLOC.kind, self.sites, self.emptied_sites),
            *self.heaps,
        ]

    def sites_of(self, kind: str) -> list[Site]:
        return self.sites_by_kind.get(kind, [])

    def owners(self) -> dict[int, Finding]:
        """The finding of each site, by the site's index."""
        return {index: finding for finding in self.findings for index in finding.sites}
