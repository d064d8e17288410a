"""Follows a job through the ledgers that its processes leave in a directory of ours."""

import time

from poireau.analysis.rewinding import Rewinder
from poireau.model.estimates import total
from poireau.model.process import Process
from poireau.model.store import Unseen
from poireau.session.collect.execs import Execs
from poireau.session.collect.ledger import Ledger
from poireau.session.collect.ledgers import Ledgers
from poireau.session.collect.process_set import ProcessSet
from poireau.session.collect.unprofiled import UnprofiledProcesses
from poireau.session.reporter import Reporter
from poireau.target import procfs
from poireau.target.job import Job
from poireau.units import KIB

_POLL_SECONDS, _POLL_SHARE = 0.2, 0.02
_WORTH_UNDOING = 64 * KIB
_GRACE_SECONDS = 0.3  # for what ends with the job, as the far side of a pipe does


class JobLedgers:
    def __init__(self, job: Job, profiler: Reporter, directory: str) -> None:
        self._job = job
        self._profiler = profiler
        self._store = profiler.store
        self._directory = directory
        self._ledgers = Ledgers(self._store)
        self._unprofiled = UnprofiledProcesses(self._store, self._ledgers, lists_idle=False)
        self._processes = ProcessSet([job.pid])
        self._execs = Execs()
        self._rewinder = Rewinder(profiler.symbols, includes_exit=profiler.most_bytes is not None)
        self._cut_short: list[Process] = []
        if profiler.selection.view == "live":
            self._ledgers.before_closing = self._undo_teardown

    def _undo_teardown(self, ledger: Ledger) -> None:
        process = ledger.process
        if process.state != "exited" or total(process.malloc.peak.values()).bytes < _WORTH_UNDOING:
            return
        self._profiler.hold_modules()
        if self._rewinder.applies_to(process):
            frees = ledger.last_frees()
            self._profiler.hold_modules()
            self._cut_short += [] if self._rewinder.rewind(process, frees) else [process]

    def follow(self) -> None:
        """Reading running processes again is rationed. Collecting new files cannot be, or those
        of a job with many short children would fill the disk."""
        self._job.start()
        due = reload_due = time.monotonic() + _POLL_SECONDS / 4
        while self._job.runs_on(max(due - time.monotonic(), 0)):
            if (began := time.monotonic()) < due:
                continue
            if began >= reload_due:
                self._ledgers.reload()
                reload_due = began + (time.monotonic() - began) / _POLL_SHARE
            self._collect()
            due = began + _POLL_SECONDS
        if self._survivors():
            time.sleep(_GRACE_SECONDS)
        self._ledgers.reload()
        self._collect()
        self._execs.settle(self._store)
        for process in self._cut_short:
            self._store.unseen[process.pid or 0] = Unseen("teardown", process.pid, process.name)
        for pid in self._survivors():
            self._store.unseen.setdefault(pid, Unseen("left_running", pid, procfs.name(pid)))

    def _collect(self) -> None:
        self._ledgers.look_in(self._directory, removes_ended=True)
        if self._processes.is_scan_due():
            began = time.monotonic()
            self._unprofiled.add(self._processes.members())
            self._processes.scanned(began)
        self._profiler.maintain()
        self._ledgers.remove_closed()
        self._execs.note(self._store.processes.values())
        for process in list(self._store.processes.values()):
            is_dull = not (
                process.malloc.peak or process.malloc.live or process.faults or process.is_in_doubt
            )
            if process.is_over and process.pid != self._job.pid and is_dull:
                self._store.retire(process)

    def _survivors(self) -> list[int]:
        """A daemon has left its parent, but it has our directory in its environment or a ledger."""
        found = {process.pid for process in self._ledgers.open if process.pid}
        listed: set[int] = set()
        for _ in range(3):  # one may fork and exit between the listing and the look at it
            fresh = set(procfs.pids()) - listed
            listed |= fresh
            found.update(pid for pid in fresh if self._is_ours(pid))
        return sorted(pid for pid in {*found, *self._processes.members()} if procfs.task(pid))

    def _is_ours(self, pid: int) -> bool:
        return procfs.environment(pid).get("POIREAU_LEDGER_DIR") == self._directory
