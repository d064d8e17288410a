"""What every source reports. Times are seconds on the source's clock, or None if it has none."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from poireau.model.estimates import Amount
from poireau.model.stacks import Stack

RECENT_FREES = 32
MAX_FAULTS = 16
FAULT_KINDS = dict(
    enumerate(("use-after-free", "overflow", "underflow", "double-free", "invalid-free"), start=1)
)

# "ended" is an end that may have been an exit or a crash. "recorded" is a process in a recording.
State = Literal["running", "recorded", "exited", "killed", "ended"]


class Moment(NamedTuple):
    time: float | None
    thread: int | None
    stack: Stack


class Birth(NamedTuple):
    """A sampled allocation."""

    id: int
    address: int
    size: int
    weight: float
    time: float | None
    thread: int | None
    stack: Stack
    period: int  # the one that it was drawn with


class Release(NamedTuple):
    id: int
    address: int
    size: int
    by_realloc: bool
    time: float | None
    thread: int | None
    stack: Stack


class Fault(NamedTuple):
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
    state: State
    time: float | None


class Decline(NamedTuple):
    time: float | None


Event = Birth | Release | Fault | Ending | Decline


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
