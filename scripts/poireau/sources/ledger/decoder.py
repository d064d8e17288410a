"""What every version of the ledger decodes to. Times are seconds of our CLOCK_MONOTONIC."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from poireau.model.events import Birth, Fault, Module, Release
from poireau.model.periods import PeriodUse
from poireau.model.samples import HeapState, SampleTable

MAGIC = b"poireau ledger\n\0"  # and then the version, in 32 bits
ADDRESS_MARK = 0x1ED0000  # a ledger is mapped this far past a multiple of 1 GiB
MALLOC_NUMBER = 0  # the only heap that has events
MAX_RECORDS = 4_000_000

Read = Callable[[int, int], bytes]  # (offset, size); short at the end, and empty when gone


@dataclass(frozen=True, slots=True)
class Header:
    version: int
    image: int
    pid: int  # in its own namespace
    name: str | None
    period: int  # the current one
    started: float
    started_wall: float
    ended: float | None  # by exit or exec
    length: int  # bytes that may hold records
    events: int
    faults: int
    peaks: int
    declined: int
    file_error: int  # why POIREAU_LEDGER_DIR could not be used
    has_stacks: bool
    # Version 1 does not record the rest.
    is_replaced: bool = False  # it ended by exec
    has_auto_period: bool = False
    began_late: bool = False  # so blocks from before `started` are unknown
    is_bypassed: bool = False  # malloc is defined ahead of the library, and never reached it
    runtime_flags: int = 0  # each runtime knows its own
    parent_image: int | None = None
    inherited_bytes: int = 0  # the parent's estimated heap at the fork
    children_without_file: int = 0
    requested_period: int | None = None
    is_detached: bool = False
    has_gap: bool = False  # it has been detached at some time
    anonymous_at_start: int | None = None  # resident bytes, if it began late
    agent_bytes: int = 0
    unsampled: tuple[tuple[int, str], ...] = ()  # the numbers of heaps, each with why
    exhausted: float | None = None  # when a runtime's heap was last full


@dataclass(slots=True)
class Records:
    """All that a ledger holds besides its header and its ring."""

    faults: list[Fault]
    is_short: bool  # the ledger ends before its header says
    torn: int  # samples being written, or that their writer never finished
    is_partial: bool  # there were more than MAX_RECORDS
    has_history: bool = True
    periods: tuple[PeriodUse, ...] = ()  # of malloc's heap
    # Both by a heap's number. The states lack their live samples, which are in the tables.
    tables: defaultdict[int, SampleTable] = field(default_factory=lambda: defaultdict(SampleTable))
    heaps: defaultdict[int, HeapState] = field(default_factory=lambda: defaultdict(HeapState))


class Entry(NamedTuple):
    """An event in the ring. Most are never needed, so only its decoder reads the words."""

    id: int
    is_birth: bool
    time: float
    words: tuple[int, ...]


class Stacks(Protocol):
    damaged: int  # how many could not be read

    def take_modules(self) -> list[Module]:
        """Those that have been met since the last call."""


class Decoder(Protocol):
    """Reads bytes that may be torn, truncated or hostile. Only header() raises."""

    ring_events: int

    @property
    def stacks(self) -> Stacks: ...

    def header(self) -> Header: ...

    def records(self, header: Header, *, with_stacks: bool = True) -> Records:
        """Without stacks, only the tables need be whole, and any sample may have NO_STACK."""

    def events(self, first: int, end: int) -> list[Entry | None]:
        """By number. None stands for one that is not yet written, or is overwritten."""

    def birth(self, entry: Entry) -> Birth:
        """Of the entry's block, even if the entry is its release."""

    def release(self, entry: Entry) -> Release: ...
