"""Accounts for the processes that should have a ledger, and have none that we read."""

import contextlib
import os
import time
from collections.abc import Iterable

from poireau import units
from poireau.messages import PoireauError
from poireau.model.process import Lineage, Memory, Process, Source
from poireau.model.store import Store, Unseen
from poireau.session.collect.ledgers import Ledgers
from poireau.session.config import PERIOD_VARIABLE
from poireau.sources.ledger import access as ledger_access
from poireau.sources.ledger import period as ledger_period
from poireau.target import library, obstacles, procfs

_LOADING_SECONDS = 0.1  # that a new program may need before it has mapped the library


class UnprofiledProcesses:
    """A process that has the library but no ledger is listed with no samples. A child's may begin
    at its first allocation, and up to version 1 at its first sample. Any other is unseen."""

    def __init__(self, store: Store, ledgers: Ledgers | None, *, lists_idle: bool = True) -> None:
        self._store = store
        self._ledgers = ledgers
        self._lists_idle = lists_idle
        self._idle: dict[int, Process] = {}

    def take(self, pids: Iterable[int]) -> None:
        """Forgets the unseen processes that have gone."""
        before, self._store.unseen = self._store.unseen, {}
        self.add(pids)
        if suspects := self._store.unseen.keys() - before.keys():
            time.sleep(_LOADING_SECONDS)
            for pid in suspects:
                del self._store.unseen[pid]
            self._examine_all(suspects)

    def add(self, pids: Iterable[int]) -> None:
        while self._idle:
            self._store.retire(self._idle.popitem()[1])
        self._examine_all(pids)

    def _examine_all(self, pids: Iterable[int]) -> None:
        store = self._store
        pids = list(pids)
        if self._ledgers:
            self._ledgers.look_at_own(pids)
        running = {p.pid: p for p in store.processes.values() if not p.is_over}
        for pid in pids:
            if pid in running or pid == os.getpid():
                store.unseen.pop(pid, None)
                continue
            task = procfs.task(pid)
            kind = task and self._examine(task, running)
            if kind and procfs.is_running(pid):  # one that is exiting has no mappings
                store.unseen[pid] = Unseen(kind, pid, procfs.name(pid))

    def _examine(self, task: procfs.Task, running: dict[int | None, Process]) -> str | None:
        """Why it cannot be seen, if so."""
        pid = task.pid
        try:
            if self._ledgers and (access := ledger_access.in_process(pid)):
                self._ledgers.add(access)
                return None
            found = obstacles.in_program(f"/proc/{pid}/exe")
            if not library.is_loaded(pid):
                return next((k for k in found if k != "own_allocator"), "no_ledger")
        except (PermissionError, PoireauError):
            return "unreadable" if self._ledgers else None
        except OSError:
            return None
        if "own_allocator" in found:
            return "own_allocator"
        if self._lists_idle:
            running[pid] = self._idle[pid] = self._list(task, running.get(procfs.forked_from(pid)))
        return None

    def _list(self, task: procfs.Task, parent: Process | None) -> Process:
        pid = task.pid
        period = parent.period if parent else _period_of(pid)
        process = self._store.process(task, pid, procfs.name(pid), period, "running")
        process.started = task.started
        process.source = Source(is_complete=True, as_of=time.monotonic())
        if memory := procfs.memory(pid):
            process.memory = Memory(*memory)
        if parent_pid := procfs.forked_from(pid):
            process.lineage = Lineage(None, parent_pid, None)
        return process


def _period_of(pid: int) -> int:
    with contextlib.suppress(OSError, PoireauError):
        if header := ledger_period.header(pid, or_parents=True):
            return header.period
    with contextlib.suppress(ValueError):
        return max(units.parse_size(procfs.environment(pid).get(PERIOD_VARIABLE, "")), 1)
    return units.DEFAULT_PERIOD
