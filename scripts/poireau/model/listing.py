"""What `poireau ps` saw: processes, the limits over them, and recent deaths."""

from dataclasses import dataclass
from typing import NamedTuple

from poireau.model.limits import Limit


@dataclass(frozen=True, slots=True)
class ListedProcess:
    pid: int
    parent: int | None
    name: str
    cgroup: str | None
    age_seconds: float
    rss_bytes: int
    private_bytes: int  # anonymous, whether resident or swapped out
    change_bytes: int  # of private memory, from the first reading to the last
    growth: float | None  # bytes a second: 0 if it is not growing, None if read too few times
    is_sampled: bool | None  # None if we may not look
    has_ended: bool = False
    script: str = ""  # the file name of what an interpreter runs


class Service(NamedTuple):
    """A process and its workers: those of its descendants that share its name and cgroup."""

    leader: ListedProcess
    members: list[ListedProcess]  # with the leader, fastest first

    @property
    def growth(self) -> float:
        return sum(each.growth or 0 for each in self.members)


@dataclass(frozen=True, slots=True)
class ListedLimit:
    limit: Limit  # at the last reading
    growth: float  # bytes a second
    tmpfs_growth: float

    @property
    def seconds_left(self) -> float | None:
        return self.limit.room / self.growth if self.growth else None


class Death(NamedTuple):
    pid: int
    name: str | None
    time: float  # its last sign of life, in seconds since 1970
    ledger: str
    heap_was_full: bool = False  # so it exited, and was not killed


@dataclass(frozen=True, slots=True)
class Listing:
    time: float  # in seconds since 1970
    seconds: float  # of watching
    slowest_visible: float  # bytes a second, in a process that is otherwise still
    services: list[Service]  # fastest first, and then largest first
    limits: list[ListedLimit]  # soonest first, and then fullest first
    deaths: list[Death]  # latest first
    notes: list[str]  # what could not be read
    is_whole_machine: bool  # no pid or cgroup narrowed it

    @property
    def processes(self) -> list[ListedProcess]:
        return sorted((each for group in self.services for each in group.members), key=rank)


def rank(process: ListedProcess) -> tuple[float, int, int]:
    return -(process.growth or 0), -process.private_bytes, process.pid


def is_under(cgroup: str | None, ancestor: str | None) -> bool:
    """None is the machine, which every cgroup is under."""
    return ancestor is None or f"{cgroup}/".startswith(ancestor.rstrip("/") + "/")
