"""Works out which process each of perf's events belongs to, and when that process ends.

Our events name their image. The original library's do not, so only a pid, where perf prints one,
tells its processes apart.
"""

from collections.abc import Hashable
from typing import NamedTuple

from poireau.model.events import Ending, Event, Process, State
from poireau.model.heap import Heap
from poireau.units import LARGEST_PERIOD

_MOST_CACHED = 2000
_MOST_THREADS = 100_000


class Who(NamedTuple):
    name: str | None
    pid: int | None
    thread: int | None


def _has_image(process: Process) -> bool:
    return isinstance(process.key, int)


class Origins:
    def __init__(self, heap: Heap, period: int, state: State) -> None:
        self._heap = heap
        self._period = period  # for events that carry none
        self._state: State = state
        self._by_pid: dict[int, Process] = {}
        self._pid_of_thread: dict[int, int] = {}
        self._threads: dict[int, set[int]] = {}
        self.known: dict[Hashable, Process] = {}  # by the arguments of find()
        self.forks: list[tuple[int, int]] = []  # parent and child, for a live feed to take
        self.starts = 0
        self.assumed_period = False

    def find(self, who: Who, period_text: bytes | None, image: bytes | None) -> Process:
        period = int(period_text, 0) if period_text and image else self._period
        if not 1 <= period <= LARGEST_PERIOD:
            raise ValueError(period)
        pid = who.pid or self._pid_of_thread.get(who.thread or 0)
        if image:
            process = self._heap.process(int(image, 0), pid, who.name, period, self._state)
            process.pid = process.pid or pid or who.thread
        else:
            self.assumed_period = True
            key = (pid, self._heap.events if pid else 0)
            process = self._by_pid.get(pid or 0) or self._heap.process(
                key, pid, who.name, period, self._state
            )
        if pid:
            self._by_pid[pid] = process
            self._note_thread(pid, who.thread or pid)
        if who.name and who.thread == process.pid:
            process.name = who.name
        if len(self.known) > _MOST_CACHED:
            self.known.clear()
        return self.known.setdefault((who, period_text, image), process)

    def forget(self, process: Process) -> None:
        self.known.clear()
        if self._by_pid.get(process.pid or 0) is process:
            del self._by_pid[process.pid or 0]

    def _note_thread(self, pid: int, thread: int) -> None:
        if len(self._pid_of_thread) < _MOST_THREADS:
            self._pid_of_thread[thread] = pid
            self._threads.setdefault(pid, {pid}).add(thread)

    def note_start(self, pid: int, thread: int, parent: int, time: float | None) -> list[Event]:
        """For a new thread, a fork, or an exec, which has no parent."""
        self.starts += 1
        self._note_thread(pid, thread)
        if pid != thread:
            return []
        if parent and self._state == "running":
            self.forks.append((parent, pid))
        process = self._by_pid.get(pid)
        if not process or _has_image(process):
            return []
        self.forget(process)  # the pid now stands for another image, whose ids start again
        return [Ending(process, "exited", time)]

    def note_exit(self, pid: int, thread: int, time: float | None) -> list[Event]:
        """A clean exit of ours has fired its probe by now. A live feed asks /proc instead."""
        self._pid_of_thread.pop(thread, None)
        threads = self._threads.get(pid, {pid})
        threads.discard(thread)
        if threads:
            return []
        self._threads.pop(pid, None)
        process = self._by_pid.get(pid)
        if not process or self._state == "running":
            return []
        return [Ending(process, "killed" if _has_image(process) else "recorded", time)]
