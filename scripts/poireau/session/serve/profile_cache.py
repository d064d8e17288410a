"""Fresh profiles of a changing set of processes, on demand, for `top` and `serve`."""

import time
from collections.abc import Sequence

from poireau.analysis import blind_spots
from poireau.analysis.allocations import Allocations
from poireau.analysis.summary import chosen_processes
from poireau.model.profile import BlindSpot, Death, Profile
from poireau.session.collect.ledgers import Ledgers
from poireau.session.collect.process_set import ProcessSet
from poireau.session.collect.unprofiled import UnprofiledProcesses
from poireau.session.reporter import Profiler
from poireau.session.serve.endings import Endings

_WORK_SHARE, _IDLE_SECONDS = 0.1, 5.0
_DEATH_NEWS_SECONDS, _MOST_DEATHS = 3600, 100


class ProfileCache:
    def __init__(
        self,
        profiler: Profiler,
        pids: Sequence[int],
        directory: str | None = None,
        *,
        counts_allocations: bool = False,
    ) -> None:
        self._profiler = profiler
        self._directory = directory
        self._ledgers = Ledgers(profiler.store)
        for pid in pids:
            self._ledgers.require(pid)
        self.processes = ProcessSet(pids)
        self._unprofiled = UnprofiledProcesses(profiler.store, self._ledgers)
        self.allocations = Allocations(profiler.symbols, profiler.ignored)  # as of the latest
        self._counts_allocations = counts_allocations
        self._endings = Endings(pids)
        self._declined_before = 0
        self._profile: Profile | None = None
        self._final: Profile | None = None  # of the last processes to end
        self._deaths: list[Death] = []
        self._ended_growing: tuple[BlindSpot, float] | None = None  # the latest, and when
        self.read_at = 0.0  # when the latest reading began
        self._taken = self._cost = 0.0

    def interval(self, max_age: float) -> float:
        """However often it is asked, it spends at most a tenth of the time reading."""
        return max(max_age, self._cost / _WORK_SHARE)

    def latest(self, max_age: float) -> Profile:
        self._profiler.maintain()
        began = time.monotonic()
        if not self._profile or began >= self._taken + self.interval(max_age):
            is_first = not self._profile  # which also pays for the symbols
            self._profile = self._take()
            self.read_at, self._taken = began, time.monotonic()
            self._cost = 0.0 if is_first else self._taken - began
        return self._profile

    def poll(self) -> float:
        """For between requests, where a runtime keeps no history. Returns when to come again."""
        self._ledgers.own.poll()
        return min(self._ledgers.own.seconds_to_wait(), _IDLE_SECONDS)

    def wait_for_reading(self, since: float) -> float:
        """The seconds until there can be a reading that began at `since`; 0 once there is one."""
        if self.read_at < since <= time.monotonic():
            self.latest(0)
        if self.read_at >= since:
            return 0.0
        return max(max(since, self._taken + self._cost / _WORK_SHARE) - time.monotonic(), 0.001)

    def latest_or_final(self, max_age: float) -> Profile:
        """While no process runs, what the last ones held as they ended."""
        profile = self.latest(max_age)
        return profile if profile.processes else self._final or profile

    def last(self) -> Profile:
        """For when the processes have gone, which cannot wait for its turn."""
        self._profile = None
        return self.latest_or_final(0)

    def _take(self) -> Profile:
        profiler, store = self._profiler, self._profiler.store
        self._ledgers.reload()
        if self._directory:
            self._ledgers.look_in(self._directory, running_only=True)
        self._unprofiled.take(self.processes.members())
        selection = profiler.selection
        chosen = chosen_processes(store, selection)
        profiler.hold_modules()
        if self._counts_allocations:
            self.allocations.update(chosen, store.processes.keys())
        self._deaths[:0] = blind_spots.deaths(chosen)
        since = time.time() - _DEATH_NEWS_SECONDS
        self._deaths = [death for death in self._deaths if (death.time or 0) > since][:_MOST_DEATHS]
        self._endings.update(chosen, since)
        last = self._profile
        if chosen and all(process.is_over for process in chosen):
            last = self._final = profiler.profile(selection)
            last.notes[:0] = self._endings.notes()
        ended = {process.pid for process in chosen if process.is_over}
        if last and ended and (spot := blind_spots.ended_while_growing(last, ended)):
            self._ended_growing = spot, time.time()
        for process in [process for process in store.processes.values() if process.is_over]:
            self._declined_before += process.declined
            store.retire(process)
        profile = profiler.profile(selection)
        profile.declined_samples += self._declined_before
        if not profile.processes and not profile.blind_spots:
            blind_spots.add_to(profile, [blind_spots.ALL_GONE])
        if self._ended_growing and self._ended_growing[1] > since:
            blind_spots.add_to(profile, [self._ended_growing[0]])
        profile.deaths = list(self._deaths)
        profile.notes[:0] = self._endings.notes()
        return profile
