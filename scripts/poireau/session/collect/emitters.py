"""Works out which process each of perf's events belongs to, and when that process ends.

Our events name their image. The original library's do not, so only a pid, where perf prints one,
tells its processes apart.
"""

import itertools

from poireau.model.events import Birth, Ending, Event, State
from poireau.model.process import Process
from poireau.model.store import Store
from poireau.sources.perf.values import Batch, Emitter, TaskExit, TaskStart

_MOST_CACHED = 2000
_MOST_THREADS = 100_000
_EXIT_SECONDS = 0.2  # other threads may allocate for a moment after the exit probe
_Events = list[tuple[Process, Event]]


def _has_image(process: Process) -> bool:
    return isinstance(process.key, int)


class Emitters:
    def __init__(self, store: Store, state: State) -> None:
        self._store = store
        self._state: State = state
        self._by_pid: dict[int, Process] = {}
        self._pid_of_thread: dict[int, int] = {}
        self._threads: dict[int, set[int]] = {}
        self._known: dict[Emitter, Process] = {}
        # The exit probe also fires before an exec that fails.
        self._leaving: dict[Process, Ending] = {}
        self._serials = itertools.count()
        self.forks: list[tuple[int, int]] = []  # parent and child, for a live feed to take
        self.assumed_period = False

    def attribute(self, batch: Batch) -> _Events:
        """Also adds the batch's counts to the heap's."""
        store, known, leaving = self._store, self._known, self._leaving
        store.events += batch.events
        store.lost_events += batch.lost_events
        store.unrepaired_losses += batch.losses
        store.unparsed_lines += batch.unparsed_lines
        events: _Events = []
        for item in batch.items:
            if item[0] is not None:
                process, event = known.get(item[0]) or self._find(item[0]), item[1]
                if type(event) is Ending or process in leaving:
                    self._note_leaving(process, event, events)
                else:
                    events.append((process, event))
            elif isinstance(item[1], TaskStart):
                events += self._note_start(*item[1])
            elif isinstance(item[1], TaskExit):
                events += self._note_exit(*item[1])
        return events

    def _note_leaving(self, process: Process, event: Event, events: _Events) -> None:
        """A live feed waits for the kernel to confirm the end. A recording may lack the kernel's
        records, so there the process ends at once, and comes back if it goes on allocating."""
        if isinstance(event, Ending):
            self._leaving[process] = event
            if self._state == "running":
                return
        elif (event.time or 0) > (self._leaving[process].time or 0) + _EXIT_SECONDS:
            del self._leaving[process]
            if self._state != "running":
                self._store.apply(events)
                events[:] = [
                    (process, Birth(*sample[1:])) for sample in process.malloc.live.values()
                ]
                process.malloc.live.clear()
                process.state, process.ended, process.is_over = self._state, None, False
        events.append((process, event))

    def _confirm_end(self, pid: int) -> _Events:
        process = self._by_pid.get(pid)
        return [(process, self._leaving.pop(process))] if process in self._leaving else []

    def _find(self, emitter: Emitter) -> Process:
        who, image, period = emitter
        pid = who.pid or self._pid_of_thread.get(who.thread or 0)
        if image is not None:
            process = self._store.process(image, pid, who.name, period, self._state)
            process.pid = process.pid or pid or who.thread
            if not process.source.is_complete:  # else its ledger knows the current one
                process.period = max(process.period, period)
        else:
            self.assumed_period = True
            key = (pid, next(self._serials) if pid else 0)
            process = self._by_pid.get(pid or 0) or self._store.process(
                key, pid, who.name, period, self._state
            )
        if pid:
            self._by_pid[pid] = process
            self._note_thread(pid, who.thread or pid)
        if who.name and who.thread == process.pid:
            process.name = who.name
        if len(self._known) > _MOST_CACHED:
            self._known.clear()
        return self._known.setdefault(emitter, process)

    def forget(self, process: Process) -> None:
        self._known.clear()
        self._leaving.pop(process, None)
        if self._by_pid.get(process.pid or 0) is process:
            del self._by_pid[process.pid or 0]

    def _note_thread(self, pid: int, thread: int) -> None:
        if len(self._pid_of_thread) < _MOST_THREADS:
            self._pid_of_thread[thread] = pid
            self._threads.setdefault(pid, {pid}).add(thread)

    def _note_start(self, pid: int, thread: int, parent: int, time: float | None) -> _Events:
        self._note_thread(pid, thread)
        if pid != thread:
            return []
        if parent and self._state == "running":
            self.forks.append((parent, pid))
        process = self._by_pid.get(pid)
        if not process or _has_image(process):
            return self._confirm_end(pid)
        self.forget(process)  # the pid now stands for another image, whose ids start again
        return [(process, Ending("exited", time))]

    def _note_exit(self, pid: int, thread: int, time: float | None) -> _Events:
        """A clean exit of ours has fired its probe by now. A live feed asks /proc instead."""
        self._pid_of_thread.pop(thread, None)
        threads = self._threads.get(pid, {pid})
        threads.discard(thread)
        if threads:
            return self._confirm_end(pid) if pid == thread else []
        self._threads.pop(pid, None)
        process = self._by_pid.get(pid)
        if not process or self._state == "running":
            return self._confirm_end(pid)
        return [(process, Ending("killed" if _has_image(process) else "recorded", time))]
