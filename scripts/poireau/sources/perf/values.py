"""What perf's text is parsed into."""

from dataclasses import dataclass, field
from typing import NamedTuple

from poireau.model.events import Event


class Who(NamedTuple):
    name: str | None
    pid: int | None
    thread: int | None


class Emitter(NamedTuple):
    who: Who
    image: int | None  # the original library's events have neither an image nor a period
    period: int


class TaskStart(NamedTuple):
    """A new thread, a fork, or an exec, which has no parent."""

    pid: int
    thread: int
    parent: int
    time: float | None


class TaskExit(NamedTuple):
    pid: int
    thread: int
    time: float | None


Item = tuple[Emitter, Event] | tuple[None, TaskStart | TaskExit]


@dataclass(slots=True)
class Batch:
    items: list[Item] = field(default_factory=list)  # in order
    events: int = 0  # probes that fired
    lost_events: int = 0
    losses: int = 0  # times that events were lost
    unparsed_lines: int = 0
    complete_until: float = 0.0  # the time of the relay's latest mark
