"""The books of one process. Only a session and its heap write to them."""

from collections import defaultdict, deque
from collections.abc import Hashable, MutableMapping
from dataclasses import dataclass, field
from typing import NamedTuple

from poireau.model.breakdown import Breakdown
from poireau.model.estimates import Amount
from poireau.model.events import RECENT_FREES, Fault, Holdings, Module, Release, State, Turnover
from poireau.model.history import History
from poireau.model.retention import Retention
from poireau.model.stacks import Stack


class Sample(NamedTuple):
    """An entry in the heap: a process, then the fields of a Birth."""

    process: "Process"
    id: int
    address: int
    size: int
    weight: float
    time: float | None
    thread: int | None
    stack: Stack
    period: int


class Memory(NamedTuple):
    resident: int
    anonymous: int


@dataclass(eq=False)
class Process:
    """The books of one process image. A fork or an exec starts another."""

    key: Hashable
    pid: int | None
    name: str | None
    period: int
    state: State
    started: float | None = None  # known from a ledger, whose books are complete
    started_wall: float | None = None
    ended: float | None = None
    ended_wall: float | None = None
    as_of: float | None = None  # the moment that the books show, if they come from a ledger
    is_over: bool = False
    memory: Memory | None = None
    breakdown: Breakdown | None = None
    first_breakdown: Breakdown | None = None
    looked: float = 0.0  # when a breakdown was last tried
    holdings: dict[str, Holdings] = field(default_factory=dict)  # by kind
    reach: dict[int, Retention] = field(default_factory=dict)  # by sample id, if `why` has looked
    owner: tuple[int, int] | None = None  # the user and group that could write to its ledger
    events: int = 0  # by its ledger
    declined: int = 0
    damaged: int = 0  # records that could not be read
    is_cut_short: bool = False  # its ledger is
    unmatched_bytes: float = 0.0  # freed, but allocated before anyone looked
    own_pid: int | None = None  # as its ledger has it
    has_file: bool = False
    is_replaced: bool = False  # it ended by exec
    is_bypassed: bool = False  # its malloc never reaches the library
    began_late: bool = False
    anonymous_at_start: int | None = None  # resident bytes, if it began late
    is_detached: bool = False
    has_gap: bool = False  # it has been detached at some time
    # Stacks with a sample that was freed behind the library's back, so that others may have been.
    missed_frees: set[Stack] = field(default_factory=set)
    parent_image: int | None = None  # of the process that forked it
    parent_pid: int | None = None
    inherited_bytes: int | None = 0  # None if it was forked, and its ledger does not say
    children_without_file: int = 0
    warning: str | None = None
    live: MutableMapping[int, Sample] = field(default_factory=dict)
    hints: list[str] = field(default_factory=list)  # how to see more of its language
    turnover: defaultdict[Stack, Turnover] = field(default_factory=lambda: defaultdict(Turnover))
    recent: deque[tuple[Sample | None, Release]] = field(
        default_factory=lambda: deque(maxlen=RECENT_FREES)
    )
    faults: list[Fault] = field(default_factory=list)
    modules: list[Module] = field(default_factory=list)
    # None where only survivors' ages are known. Several stacks of a ledger may read as one.
    histories: dict[Stack, list[History]] | None = None
    # The peak as the library saw it, which no lost event can spoil.
    peak: dict[Stack, Amount] = field(default_factory=dict)

    @property
    def is_forked(self) -> bool:
        return bool(self.parent_image or self.parent_pid)

    @property
    def is_mostly_damaged(self) -> bool:
        """A kill tears only the records that were being written."""
        return self.is_cut_short or self.damaged > 4 + len(self.live) / 10

    @property
    def is_in_doubt(self) -> bool:
        """Whether its books may be empty for want of evidence."""
        return bool(self.is_bypassed or self.declined or self.damaged or self.children_without_file)
