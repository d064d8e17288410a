"""The books of one process. Only a session and its heap write to them."""

from collections import defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from poireau.model.estimates import Amount
from poireau.model.events import RECENT_FREES, Fault, Module, Release, State, Turnover
from poireau.model.history import History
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
    as_of: float | None = None  # the moment that the books show, if they come from a ledger
    is_over: bool = False
    memory: Memory | None = None
    owner: tuple[int, int] | None = None  # the user and group that could write to its ledger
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
    # None where only survivors' ages are known. Several stacks of a ledger may read as one.
    histories: dict[Stack, list[History]] | None = None
    # The peak as the library saw it, which no lost event can spoil.
    peak: dict[Stack, Amount] = field(default_factory=dict)
