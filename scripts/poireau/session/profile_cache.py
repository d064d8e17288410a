"""Fresh profiles of a changing set of processes, on demand, for `top` and `serve`."""

import time
from collections.abc import Sequence
from dataclasses import replace

from poireau.model.profile import Profile
from poireau.session.ledgers import Ledgers
from poireau.session.process_set import ProcessSet
from poireau.session.reporter import Profiler

_WORK_SHARE = 0.1


class ProfileCache:
    def __init__(
        self, profiler: Profiler, pids: Sequence[int], directory: str | None = None
    ) -> None:
        self._profiler = profiler
        self._directory = directory
        self._ledgers = Ledgers(profiler.heap)
        for pid in pids:
            self._ledgers.require(pid)
        self.processes = ProcessSet(pids)
        self._declined_before = 0
        self._profile: Profile | None = None
        self._taken = self._cost = 0.0

    def latest(self, max_age: float) -> Profile:
        """However often it is asked, it spends at most a tenth of the time reading."""
        self._profiler.maintain()
        began = time.monotonic()
        if not self._profile or began >= self._taken + max(max_age, self._cost / _WORK_SHARE):
            is_first = not self._profile  # which also pays for the symbols
            self._profile = self._take()
            self._taken = time.monotonic()
            self._cost = 0.0 if is_first else self._taken - began
        return self._profile

    def _take(self) -> Profile:
        profiler, heap = self._profiler, self._profiler.heap
        self._ledgers.reload()
        self._ledgers.look_at(self.processes.members())
        if self._directory:
            self._ledgers.look_in(self._directory, running_only=True)
        for process in [process for process in heap.processes.values() if process.is_over]:
            self._declined_before += process.declined
            heap.retire(process)
        whole = profiler.leaves_nothing_out
        profile = profiler.profile(replace(profiler.selection, with_emptied=whole))
        profile.declined_samples += self._declined_before
        return profile
