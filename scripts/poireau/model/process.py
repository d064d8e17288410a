"""What is known of one process. Each part has one writer, which is named beside it."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from poireau.model.breakdown import Breakdown
from poireau.model.events import RECENT_FREES, Fault, Module, Release, State
from poireau.model.heaps import MALLOC
from poireau.model.profile import BlindSpot
from poireau.model.retention import Retention
from poireau.model.samples import HeapState, Sample


@dataclass(frozen=True)
class Source:
    """What the reader of a process can tell, and what it missed. The defaults are for events."""

    is_complete: bool = False  # it lists all that is live, not just what it has seen born
    sees_malloc: bool = True  # else it is a runtime's own profile alone
    has_auto_period: bool = False
    has_history: bool = True  # else only the ages of survivors are known
    as_of: float | None = None  # the moment that it shows; None for the present
    owner: tuple[int, int] | None = None  # the user and group that could write to it
    own_pid: int | None = None  # as the process knows itself
    events: int = 0
    damaged: int = 0  # records that could not be read
    is_cut_short: bool = False
    has_file: bool = False
    children_without_file: int = 0
    is_replaced: bool = False  # the process ended by exec
    is_bypassed: bool = False  # its malloc never reaches the library
    began_late: bool = False
    anonymous_at_start: int | None = None  # resident bytes, if it began late
    is_detached: bool = False
    has_gap: bool = False  # it has been detached at some time
    agent_bytes: int = 0  # what our agents hold from malloc
    unsampled: tuple[tuple[str, str], ...] = ()  # kinds of heap that one could not sample, and why
    hints: tuple[str, ...] = ()  # how to see more of its language


class Lineage(NamedTuple):
    parent_image: int | None = None  # of the process that forked it
    parent_pid: int | None = None
    inherited_bytes: int | None = 0  # None if it was forked, and its source does not say

    @property
    def is_forked(self) -> bool:
        return bool(self.parent_image or self.parent_pid)


class Memory(NamedTuple):
    resident: int
    anonymous: int


@dataclass
class Rss:
    breakdown: Breakdown | None = None
    first_breakdown: Breakdown | None = None
    looked: float = 0.0  # when a breakdown was last tried
    readings: list[tuple[float, int]] = field(default_factory=list)  # times and private bytes


@dataclass(eq=False)
class Process:
    """One process image. A fork or an exec starts another."""

    # Whoever reads its ledger or its events.
    key: Hashable
    pid: int | None
    name: str | None
    period: int
    state: State
    started: float | None = None  # known if its source is complete
    started_wall: float | None = None
    ended_wall: float | None = None
    source: Source = field(default_factory=Source)
    lineage: Lineage = field(default_factory=Lineage)
    memory: Memory | None = None
    modules: list[Module] = field(default_factory=list)
    warning: str | None = None
    # Whoever reads its runtime's own profile.
    blind_spots: list[BlindSpot] = field(default_factory=list)
    # The store.
    ended: float | None = None
    is_over: bool = False
    malloc: HeapState = field(default_factory=HeapState)
    heaps: dict[str, HeapState] = field(init=False)  # by kind, with malloc's
    declined: int = 0
    unmatched_bytes: float = 0.0  # freed, but allocated before anyone looked
    recent: deque[tuple[Sample | None, Release]] = field(
        default_factory=lambda: deque(maxlen=RECENT_FREES)
    )
    faults: list[Fault] = field(default_factory=list)
    # The RSS poller, and `why`.
    rss: Rss = field(default_factory=Rss)
    retention: dict[int, Retention] = field(default_factory=dict)  # by sample id

    def __post_init__(self) -> None:
        self.heaps = {MALLOC.kind: self.malloc}

    @property
    def is_mostly_damaged(self) -> bool:
        """A kill tears only the records that were being written."""
        return self.source.is_cut_short or self.source.damaged > 4 + len(self.malloc.live) / 10

    @property
    def is_in_doubt(self) -> bool:
        """Whether it may seem to hold nothing for want of evidence."""
        seen = self.source
        return bool(seen.is_bypassed or self.declined or seen.damaged or seen.children_without_file)
