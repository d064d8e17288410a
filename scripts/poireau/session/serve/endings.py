"""Remembers the processes that ended unseen, so that later profiles still mention them."""

import time
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from poireau.model.process import Process
from poireau.target import procfs
from poireau.units import counted, duration_text, moment_text, size_text

_MOST_KEPT = 1000


class _Ending(NamedTuple):
    noticed: float  # in seconds since 1970
    sentence: str


def _sentence(process: Process) -> str:
    name = f"{process.name or 'A process'} (pid {process.pid})"
    if process.state == "exited":
        return f"{name} exited at {moment_text(process.ended_wall or time.time())}."
    gap = time.monotonic() - (process.ended or time.monotonic())
    rss = f", with an RSS of {size_text(process.memory.resident)}" if process.memory else ""
    return (
        f"{name} has ended. It was last read at {moment_text(time.time() - gap)}{rss}, and may "
        f"have run for {duration_text(gap)} more. To know how a process ends, and what it holds "
        "then, start it with `poireau exec`."
    )


class Endings:
    """A kill that left a ledger is a death, which the profile lists by itself."""

    def __init__(self, roots: Iterable[int]) -> None:
        self._roots = set(roots)
        self._of_roots: dict[int, str] = {}
        self._others: deque[_Ending] = deque(maxlen=_MOST_KEPT)

    def update(self, processes: Iterable[Process], since: float) -> None:
        """Give each process that is over once. Only of a root is news kept from before `since`."""
        for process in processes:
            pid = process.pid or 0
            if process.state not in ("ended", "exited") or procfs.task(pid):  # as after an exec
                continue
            if pid in self._roots:
                self._of_roots[pid] = _sentence(process)
            elif process.state == "ended":
                self._others.append(_Ending(time.time(), _sentence(process)))
        while self._others and self._others[0].noticed < since:
            self._others.popleft()

    def notes(self) -> list[str]:
        notes = list(self._of_roots.values())
        if self._others:
            others = counted(len(self._others) - 1, "other process", "other processes")
            more = f" {others} ended lately too." * (len(self._others) > 1)
            notes.append(self._others[-1].sentence + more)
        return notes
