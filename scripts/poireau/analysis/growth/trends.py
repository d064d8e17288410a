"""The words of a verdict. Only "growing" decides anything; the others describe."""

from typing import NamedTuple

GROWING, STOPPED, UNKNOWN, UNCLEAR = "growing", "stopped", "too few samples", "unclear"
STEADY, RECENT, LEVELLING = "steady", "recent", "levelling off"
START_UP, ONE_OFF = "start-up", "one-off"
MEANINGS = {
    GROWING: "has kept gaining, up to now",
    START_UP: "allocated early, and kept",
    ONE_OFF: "allocated in bursts, and kept",
    STOPPED: "grew for a while, but not lately; so does a leak when the load stops",
    LEVELLING: "gains less and less, as a cache does when it is nearly full",
    STEADY: "its blocks are freed and replaced, as in a cache or pool",
    RECENT: "young: a cache, work in flight, or a leak that has only just begun",
    UNCLEAR: "the evidence fits a leak and a cache alike; look again later",
    UNKNOWN: "cannot tell; wait longer, or use a shorter period",
}


class Verdict(NamedTuple):
    word: str
    growing: bool | None = None
    bytes_per_second: float | None = None
    seconds: float | None = None  # for which it has been growing

    @property
    def gained(self) -> float:
        return (self.bytes_per_second or 0) * (self.seconds or 0)
