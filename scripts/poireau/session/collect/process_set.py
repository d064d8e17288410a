"""The processes being followed: some roots and their descendants, or everything."""

import re
import time
from collections.abc import Iterable, Sequence

from poireau.target import procfs

_SCAN_SHARE = 0.002  # of a core


class ProcessSet:
    def __init__(self, roots: Sequence[int] | None, comm: re.Pattern[str] | None = None) -> None:
        """Among everything, only processes whose name matches `comm` are worth a look."""
        self._comm = comm
        self.is_everyone = roots is None
        self._alive: dict[int, procfs.Task] = {}
        self._departed: dict[int, float] = {}  # and when that was noticed
        self._next_scan = 0.0
        self.admit(roots or [])

    def admit(self, pids: Iterable[int]) -> None:
        for pid in pids:
            if task := procfs.task(pid):
                self._alive[pid] = task
            else:
                self._departed[pid] = time.monotonic()

    def __contains__(self, pid: object) -> bool:
        return self.is_everyone or pid in self._alive or pid in self._departed

    def _prune(self) -> None:
        now = time.monotonic()
        for pid in [pid for pid, task in self._alive.items() if not task.is_alive()]:
            del self._alive[pid]
            self._departed[pid] = now
        self._departed = {pid: when for pid, when in self._departed.items() if when > now - 30}

    def is_gone(self, for_seconds: float) -> bool:
        if self.is_everyone or any(task.is_alive() for task in self._alive.values()):
            return False
        self._prune()
        return max(self._departed.values(), default=0) <= time.monotonic() - for_seconds

    def members(self) -> list[int]:
        if self.is_everyone:
            comm = self._comm
            return [p for p in procfs.pids() if not comm or comm.search(procfs.name(p) or "")]
        self._prune()
        self.admit(pid for pid in procfs.family(self._alive) if pid not in self._alive)
        return list(self._alive)

    def is_scan_due(self) -> bool:
        return time.monotonic() >= self._next_scan

    def scanned(self, began: float) -> None:
        """The more a look through /proc costs, the rarer it is."""
        now = time.monotonic()
        self._next_scan = now + min(max((now - began) / _SCAN_SHARE, 0.5), 60)
