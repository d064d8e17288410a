"""Reads the profile that a Go program keeps of itself, and turns its sampling on and off."""

import time
from collections.abc import Iterator
from contextlib import ExitStack

from poireau.messages import PoireauError
from poireau.model.estimates import Amount, weigh
from poireau.model.heaps import Heap
from poireau.model.polls import Sums
from poireau.model.profile import BlindSpot
from poireau.model.stacks import Stack, StackTable
from poireau.runtimes.base import OwnReading
from poireau.runtimes.go import arenas, rate
from poireau.runtimes.go.buckets import Buckets, Counts
from poireau.runtimes.go.collector import Collector
from poireau.runtimes.go.goroutines import Goroutines
from poireau.runtimes.go.program import Program
from poireau.runtimes.go.versions import UnreadableError
from poireau.units import size_text

OBJECTS = Heap(
    "go",
    None,
    "Go's heap",
    " in Go's heap",
    arenas.HEAP,
    has_addresses=False,
    has_births=False,
    is_collected=True,
)
GOROUTINES = Heap(
    "goroutine",
    None,
    "Goroutines",
    " in goroutines' stacks",
    arenas.STACKS,
    has_addresses=False,
    has_births=False,
    is_counted=True,
    step="See what those goroutines wait for, and give them a way to end.",
)
_TRIES = 3  # nothing is stopped, so a record can change as it is read
_REBUILD = 'Rebuild it with import _ "net/http/pprof".'
_UNSET = "Remove memprofilerate=0 from its GODEBUG, or stop setting runtime.MemProfileRate to 0."
_LATE = BlindSpot.of("late", "Not seen: what {who} put in Go's heap before the attach.", _REBUILD)


def _amounts(counts: Counts, period: int) -> tuple[dict[Stack, Amount], dict[Stack, Amount]]:
    """What is live, and what has been freed. A bucket's objects are all of one size."""
    live: dict[Stack, Amount] = {}
    freed: dict[Stack, Amount] = {}
    for (stack, size, _), allocations, frees in counts.buckets:
        weight = weigh(size, period) if size else 0.0
        for sums, n in ((live, allocations - frees), (freed, frees)):
            if n and size:
                amount = Amount(
                    n, n * size, n * weight, n * weight * (weight - size), n * weight / size
                )
                if (known := sums.setdefault(stack, amount)) is not amount:
                    known.merge(amount)
    return live, freed


class Reader:
    def __init__(self, program: Program, stacks: StackTable) -> None:
        """Takes the program over."""
        self._program, self._stacks = program, stacks
        with ExitStack() as held:
            held.callback(program.close)
            self._rate, self._collector = rate.Rate(program), Collector(program)
            self._buckets, self._goroutines = Buckets(program, stacks), Goroutines(program)
            held.pop_all()
        self._as_of, self._as_of_time = 0, 0.0

    def close(self) -> None:
        self._program.close()

    def _time_of(self, collection: int) -> float | None:
        """By our clock. The runtime's is the wall clock, which may be set back."""
        if collection > self._as_of:
            age = max(time.time() - self._collector.end(collection), 0.0)
            ended = time.monotonic() - age
            self._as_of_time = max(ended, self._as_of_time + 1e-6) if self._as_of else ended
            self._as_of = collection
        return self._as_of_time if collection else None

    def _blind_spots(self, period: int) -> Iterator[BlindSpot]:
        if period:
            yield from [_LATE] * self._rate.is_off_by_linker
            return
        cause, step = "the program has turned its sampling off", _UNSET
        if self._rate.is_off_by_linker:
            cause = "the linker turned its sampling off"
            step = "`poireau attach {pid}` turns it on." if self._rate.is_certain else _REBUILD
        yield BlindSpot.of("sampling_off", f"Not seen: Go's heap in {{who}}, since {cause}.", step)

    def _read(self) -> OwnReading:
        self._program.image.refresh()
        period, collections = self._rate.read(), self._collector.count()
        sums, spots = [], list(self._blind_spots(period))
        if period:
            counts = self._buckets.read(collections)
            when, is_late = self._time_of(counts.as_of), self._rate.is_off_by_linker
            sums.append(Sums(OBJECTS, *_amounts(counts, period), period, when, is_late))
        sums.append(Sums(GOROUTINES, self._goroutines.sums(self._stacks), {}, 1, time.monotonic()))
        return OwnReading(sums, spots, self._collector.usual_seconds(collections))

    def read(self) -> OwnReading:
        tries = 0
        self._program.functions.allow_time()
        while True:
            try:
                return self._read()
            except UnreadableError:
                if (tries := tries + 1) == _TRIES:
                    raise
            finally:
                self._program.check_alive()

    def attach(self) -> str:
        self._program.image.refresh()
        refusal = f"the sampling of process {self._program.pid} was left off"
        if period := self._rate.read():
            return f"Go samples its heap already, once in {size_text(period)}; nothing changed"
        if not self._rate.is_off_by_linker:
            raise PoireauError(f"{refusal}, since the program chose that. {_UNSET}")
        if not self._rate.is_certain:
            raise PoireauError(
                f"{refusal}, since in {self._program.version} the word to write cannot be told "
                f"for certain. {_REBUILD}"
            )
        self._rate.write(rate.DEFAULT)
        return f"Go's own sampling is on; the period is {size_text(rate.DEFAULT)}"

    def detach(self) -> str:
        """Only a program that cannot read its profile can have had the rate from us."""
        self._program.image.refresh()
        is_ours = self._rate.is_off_by_linker and self._rate.is_certain
        if not (is_ours and self._rate.read() == rate.DEFAULT):
            return "is not attached; nothing changed"
        self._rate.write(0)
        return "detached; Go's own sampling is off again"
