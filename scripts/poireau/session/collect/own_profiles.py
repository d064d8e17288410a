"""Follows the processes whose runtime keeps its own profile. Each stands where a ledger would.

Such a profile has no past and ends with its process, so it is polled, and the last reading is kept.
"""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from poireau import runtimes
from poireau.analysis.growth.polled import FEWEST_POLLS
from poireau.model.events import Turnover
from poireau.model.history import Polled
from poireau.model.polls import Polls, Sums
from poireau.model.process import Memory, Process, Source
from poireau.model.profile import BlindSpot
from poireau.model.samples import HeapState
from poireau.model.store import Store
from poireau.runtimes.base import OwnProfile, OwnReading, Runtime, UnreadableError
from poireau.target import library, procfs
from poireau.units import DEFAULT_PERIOD, counted, duration_text

_SHARE = 0.05  # of a core, for each process
_LEAST_SECONDS, _IDLE_SECONDS = 0.25, 5.0  # between polls: at first, and after a long watch
_POLLS_A_WATCH = 100
_LAST_READING = (
    "This is the last reading of its runtime's own profile, which ended with the process."
)


def _state(sums: Sums, polls: Polls) -> HeapState:
    freed = defaultdict(Turnover, {stack: Turnover(amount) for stack, amount in sums.freed.items()})
    state = HeapState(sums=sums.live, turnover=freed, period=sums.period, polls=polls)
    state.histories = {stack: [Polled(polls, stack)] for stack in polls.stacks()}
    return state


def _too_few(polls: Polls, collection_seconds: float | None) -> BlindSpot:
    """A watch begins with one level at hand."""
    opening = f"Not judged: {polls.heap.title} in {{who}}"
    if not polls.heap.is_collected:
        return BlindSpot.of("too_brief", f"{opening}, after one look.", "Run `poireau {pid}`.")
    seen = counted(max(len(polls.kept) - 1, 0), "garbage collection")
    finding = f"{opening}. {seen} ended while it was watched, and it takes {FEWEST_POLLS - 1}."
    step = "It has never collected, so look again when it has been at work."
    if collection_seconds is not None:
        enough = max(10, round(1.5 * FEWEST_POLLS * collection_seconds))
        finding += f" They come about {duration_text(collection_seconds)} apart."
        step = f"Run `poireau {{pid}} --for {enough}s`."
    return BlindSpot.of("few_collections", finding, step)


def _start(process: Process) -> float:
    return process.started or 0.0


def _has_library(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return library.is_loaded(pid)
    return False


class _Followed:
    def __init__(
        self, task: procfs.Task, runtime: Runtime, opened: OwnProfile | UnreadableError
    ) -> None:
        self.task, self.runtime = task, runtime
        self.process: Process | None = None
        self.problem = opened if isinstance(opened, UnreadableError) else None
        self.profile = None if isinstance(opened, UnreadableError) else opened
        self.reading = OwnReading([], [])
        self.polls: dict[str, Polls] = {}
        self.began = self.read_at = self.due = time.monotonic()
        self.memory: Memory | None = None
        self._is_first = True

    def read(self) -> bool:
        """False, with nothing changed, once it has gone."""
        began, memory = time.thread_time(), procfs.memory(self.task.pid)
        if not (memory and self.task.is_alive()):
            return False
        try:
            if self.profile:
                self.reading, self.problem = self.profile.read(), None
        except UnreadableError as error:
            self.reading, self.problem = OwnReading([], []), error
        except OSError:
            return False
        self.memory, self.read_at = Memory(*memory), time.monotonic()
        if not self.problem:
            self._keep(self.reading.sums, self.memory.anonymous)
        # The first reading also pays for the names.
        cost = 0.0 if self._is_first else time.thread_time() - began
        usual = min((self.read_at - self.began) / _POLLS_A_WATCH, _IDLE_SECONDS)
        self.due, self._is_first = self.read_at + max(_LEAST_SECONDS, usual, cost / _SHARE), False
        return True

    def _keep(self, heaps: list[Sums], anonymous: int) -> None:
        """Levels at another period, or from before a pause in sampling, are not comparable."""
        before, self.polls = self.polls, {}
        for sums in heaps:
            known = before.get(sums.heap.kind)
            polls = known if known and known.period == sums.period else Polls(sums)
            polls.add(sums, anonymous)
            self.polls[sums.heap.kind] = polls

    def blind_spots(self) -> Iterator[BlindSpot]:
        yield from self.reading.blind_spots
        short = (p for p in self.polls.values() if len(p.kept) < FEWEST_POLLS and not self.problem)
        if polls := next(short, None):
            yield _too_few(polls, self.reading.collection_seconds)

    def withdraw_from(self, process: Process) -> None:
        process.blind_spots = []
        for heap in self.runtime.heaps:
            process.heaps.pop(heap.kind, None)

    def close(self) -> None:
        if self.profile:
            self.profile.close()


class OwnProfiles:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.open: dict[int, _Followed] = {}  # by pid
        self._ended: list[Process] = []

    def add(self, pid: int) -> bool:
        """Whether its runtime keeps one, readable or not. Raises OSError."""
        if pid in self.open:
            return True
        if not ((task := procfs.task(pid)) and (runtime := runtimes.profiling_itself(pid))):
            return False
        try:
            followed = _Followed(task, runtime, runtime.open_profile(pid, self._store.stacks))
        except UnreadableError as error:
            followed = _Followed(task, runtime, error)
        if not followed.read():
            followed.close()
            return False
        self.open[pid] = followed
        self._publish(followed)
        return True

    def check_readable(self, pid: int) -> None:
        if problem := self.open[pid].problem:
            raise problem.refusal(pid)

    def look_at(self, pids: Iterable[int]) -> None:
        for pid in pids:
            with contextlib.suppress(OSError):
                self.add(pid)

    def seconds_to_wait(self) -> float:
        due = min((followed.due for followed in self.open.values()), default=float("inf"))
        return max(due - time.monotonic(), 0.0)

    def poll(self) -> None:
        """Reads those that are due. The store gets what they said at the next reload()."""
        for followed in list(self.open.values()):
            if time.monotonic() >= followed.due and not followed.read():
                self._end(followed)

    def reload(self) -> None:
        """For a report."""
        for followed in list(self.open.values()):
            is_fresh = time.monotonic() < followed.read_at + _LEAST_SECONDS / 2
            if (is_fresh and followed.task.is_alive()) or followed.read():
                self._publish(followed)
            else:
                self._end(followed)

    def publish(self) -> None:
        """Gives the store the latest readings. A ledger that was just found may be of one."""
        for followed in self.open.values():
            self._publish(followed)

    def watch(self, seconds: float) -> bool:
        """Polls for that long, or until all have ended or the user interrupts. Whether it did."""
        end, has_waited = time.monotonic() + seconds, False
        with contextlib.suppress(KeyboardInterrupt):
            while any(each.profile for each in self.open.values()) and time.monotonic() < end:
                time.sleep(max(min(self.seconds_to_wait(), end - time.monotonic()), 0.0))
                self.poll()
                has_waited = True
        return has_waited

    def close(self) -> None:
        while self.open:
            self.open.popitem()[1].close()

    def take_ended(self) -> list[Process]:
        """Those with no ledger that have ended since the last call."""
        ended, self._ended = self._ended, []
        return ended

    def _process(self, followed: _Followed) -> Process:
        """The one that its ledger has made, if it has a ledger too."""
        store, task, own = self._store, followed.task, followed.process
        same = (p for p in store.processes.values() if p.pid == task.pid and not p.is_over)
        latest = max((p for p in same if p.source.own_pid), key=_start, default=own)
        # A ledger may be that of the program which this one replaced.
        if latest and latest is not own and _has_library(task.pid):
            if own:
                followed.withdraw_from(own)
                if not own.source.sees_malloc:
                    store.retire(own)
            return latest
        if not own:
            key = task, followed.began
            own = store.process(key, task.pid, procfs.name(task.pid), DEFAULT_PERIOD, "running")
            own.started, own.source = followed.began, Source(is_complete=True, sees_malloc=False)
        return own

    def _publish(self, followed: _Followed) -> Process:
        process = followed.process = self._process(followed)
        followed.withdraw_from(process)
        for sums in followed.reading.sums:
            process.heaps[sums.heap.kind] = _state(sums, followed.polls[sums.heap.kind])
        if not process.source.sees_malloc:
            process.memory = followed.memory
            process.source = replace(process.source, as_of=followed.read_at)
            sampled = (sums for sums in followed.reading.sums if not sums.heap.is_counted)
            process.period = next((sums.period for sums in sampled), process.period)
        who = f"{process.name or 'process'} (pid {process.pid})"
        for spot in followed.blind_spots():
            parts = (text.format(who=who, pid=process.pid) for text in (spot.finding, spot.step))
            process.blind_spots.append(BlindSpot.of(spot.kind, *parts))
        if problem := followed.problem:
            finding = f"Not seen: the heap of {who}, since {problem}."
            process.blind_spots.append(BlindSpot.of("unreadable_profile", finding, problem.step))
        return process

    def _end(self, followed: _Followed) -> None:
        self.open.pop(followed.task.pid).close()
        process = self._publish(followed)
        if not process.source.sees_malloc:
            self._store.end(process, "ended", followed.read_at)
            process.ended_wall = time.time() - time.monotonic() + followed.read_at
            process.warning = _LAST_READING
            self._ended = [p for p in (*self._ended, process) if p.key in self._store.processes]
