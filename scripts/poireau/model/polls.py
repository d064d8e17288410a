"""The past of a heap that keeps none: its sums by stack, at the moments when they were read."""

from collections.abc import Iterator
from typing import NamedTuple

from poireau.model.estimates import Amount
from poireau.model.heaps import Heap
from poireau.model.stacks import Stack

_MOST_POLLS = 96


class Sums(NamedTuple):
    """One reading of one heap."""

    heap: Heap
    live: dict[Stack, Amount]
    freed: dict[Stack, Amount]
    period: int
    time: float | None  # when they held. None if they include garbage, and so are no level
    began_late: bool = False  # it has older objects, which were not sampled


class Held(NamedTuple):
    bytes: float = 0.0
    objects: float = 0.0
    variance: float = 0.0
    freed_variance: float = 0.0  # of all that had been freed by then


class Poll(NamedTuple):
    time: float
    held: dict[Stack, Held]  # of the stacks that held anything
    anonymous: int  # the process's resident bytes


class Polls:
    """The older they are, the further apart."""

    def __init__(self, first: Sums) -> None:
        self.heap, self.period, self.began_late = first.heap, first.period, first.began_late
        self.kept: list[Poll] = []

    def add(self, sums: Sums, anonymous: int) -> None:
        """A second reading of one moment corrects the first."""
        if sums.time is None:
            return
        before, nothing = self.kept[-1].held if self.kept else {}, Amount()
        held = {}
        for stack, live in sums.live.items():
            freed = sums.freed.get(stack, nothing).variance
            now = (live.bytes, live.objects, live.variance, freed)
            held[stack] = before[stack] if before.get(stack) == now else Held(*now)
        if self.kept and self.kept[-1].time >= sums.time:
            self.kept[-1] = self.kept[-1]._replace(held=held)
        else:
            self.kept.append(Poll(sums.time, held, anonymous))
        if len(self.kept) > _MOST_POLLS:
            del self.kept[min(self._gaps())[1]]

    def _gaps(self) -> Iterator[tuple[float, int]]:
        """The gap that would be left without each, against its age and the whole."""
        times = [poll.time for poll in self.kept]
        for n in range(1, len(times) - 1):
            scale = times[-1] - times[n] + (times[-1] - times[0]) / 4
            yield (times[n + 1] - times[n - 1]) / scale, n

    @property
    def seconds(self) -> float:
        return self.kept[-1].time - self.kept[0].time if self.kept else 0.0

    def stacks(self) -> set[Stack]:
        return set[Stack]().union(*(poll.held for poll in self.kept))
