"""One trace, replayed under several allocators. Field names are those of its JSON."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Moment(NamedTuple):
    seconds: float
    rss_bytes: int
    live_bytes: int


@dataclass
class Trial:
    name: str
    library: str
    seconds: float  # the median run's
    seconds_low: float
    seconds_high: float
    peak_rss_bytes: int
    final_rss_bytes: int
    history: list[Moment]


@dataclass
class Replay:
    calls: int
    calls_by_function: dict[str, int]
    threads: int
    peak_live_bytes: int
    final_live_bytes: int
    complete: bool
    notes: list[str]
    allocators: list[Trial] = field(default_factory=list)
