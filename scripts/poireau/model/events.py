"""What every source reports. Times are seconds on the source's clock, or None if it has none."""

from collections import defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from poireau.model.estimates import Amount
from poireau.model.stacks import Stack

RECENT_FREES = 32
FAULT_KINDS = dict(
    enumerate(("use-after-free", "overflow", "underflow", "double-free", "invalid-free"), start=1)
)

# "ended" is an end that may have been an exit or a crash. "recorded" is a process in a recording.
State = Literal["running", "recorded", "exited", "killed", "ended"]


class Moment(NamedTuple):
    time: float | None
    thread: int | None
    stack: Stack


class Sample(NamedTuple):
    """A sampled allocation: first an event, then an entry in the heap."""

    process: "Process"
    id: int
    address: int
    size: int
    weight: float
    time: float | None
    thread: int | None
    stack: Stack


class Release(NamedTuple):
    process: "Process"
    id: int
    address: int
    size: int
    by_realloc: bool
    time: float | None
    thread: int | None
    stack: Stack


class Fault(NamedTuple):
    process: "Process"
    kind: str
    id: int | None
    address: int
    block: int
    size: int
    time: float | None
    accessed: Moment
    allocated: Moment | None = None
    freed: Moment | None = None


class Ending(NamedTuple):
    process: "Process"
    state: State
    time: float | None


class Decline(NamedTuple):
    process: "Process"
    time: float | None


Event = Sample | Release | Fault | Ending | Decline


@dataclass(slots=True)
class Turnover:
    """The samples of one stack that have been freed."""

    freed: Amount = field(default_factory=Amount)
    lifetime: float = 0.0  # their sum

    def merge(self, other: "Turnover") -> None:
        self.freed.merge(other.freed)
        self.lifetime += other.lifetime


class Module(NamedTuple):
    path: str
    build_id: str | None
    load_address: int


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
    is_over: bool = False
    memory: Memory | None = None
    declined: int = 0
    damaged: int = 0  # records that could not be read
    unmatched_bytes: float = 0.0  # freed, but allocated before anyone looked
    warning: str | None = None
    live: dict[int, Sample] = field(default_factory=dict)
    turnover: defaultdict[Stack, Turnover] = field(default_factory=lambda: defaultdict(Turnover))
    recent: deque[tuple[Sample | None, Release]] = field(
        default_factory=lambda: deque(maxlen=RECENT_FREES)
    )
    faults: list[Fault] = field(default_factory=list)
    modules: list[Module] = field(default_factory=list)
    # The peak as the library saw it, which no lost event can spoil.
    peak: dict[Stack, Amount] = field(default_factory=dict)
