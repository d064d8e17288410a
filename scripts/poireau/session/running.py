"""Runs a job under the library, and follows it to its end."""

import contextlib
import os
import signal
import tempfile
import time

from poireau.messages import PoireauError, say
from poireau.model.heap import Heap
from poireau.session.config import RunConfig
from poireau.session.ledgers import Ledgers
from poireau.session.live import LiveFeed
from poireau.session.process_set import ProcessSet
from poireau.session.reporter import Reporter
from poireau.sources.perf import targets as perf_targets
from poireau.sources.perf.feed import PerfFeed
from poireau.system import job as jobs
from poireau.system import library
from poireau.system.job import Job
from poireau.units import counted, size_text

_FEW_SAMPLES = 30
_POLL_SECONDS, _POLL_SHARE = 0.2, 0.02


def _ledger_directory(scratch: str) -> str:
    """A job may change user, so anyone who knows this random name may write there."""
    os.chmod(scratch, 0o711)
    directory = tempfile.mkdtemp(dir=scratch)
    os.chmod(directory, 0o1777)
    return directory


def _follow_ledgers(job: Job, reporter: Reporter, directory: str) -> None:
    ledgers, heap = Ledgers(reporter.heap), reporter.heap
    job.start()
    due, is_running = time.monotonic() + _POLL_SECONDS / 4, True
    while is_running:
        is_running = job.runs_on(max(due - time.monotonic(), 0))
        began = time.monotonic()
        if is_running and began < due:
            continue
        ledgers.reload()
        ledgers.look_in(directory)
        reporter.maintain()
        ledgers.remove_closed()
        for process in list(heap.processes.values()):
            if process.is_over and process.pid != job.pid and not (process.peak or process.faults):
                heap.retire(process)
        due = began + max(_POLL_SECONDS, (time.monotonic() - began) / _POLL_SHARE)


def _follow_perf(job: Job, reporter: Reporter, preloaded: str) -> None:
    processes, heap = ProcessSet([job.pid]), reporter.heap
    perf = PerfFeed(heap.stacks, [perf_targets.in_file(preloaded)], processes.members)
    with contextlib.closing(LiveFeed(heap, processes, None, perf)) as feed:
        job.start()
        deadline = float("inf")
        while not feed.is_finished and time.monotonic() < deadline:
            if not job.runs_on(0 if perf.is_busy() else 0.02) and not processes.is_gone(0):
                deadline = min(deadline, time.monotonic() + 3 * feed.delay)
            feed.step()
            reporter.maintain()


def _take_stock(job: Job, heap: Heap, period: int) -> None:
    own = [process for process in heap.processes.values() if process.pid == job.pid]
    for process in own:
        if process.is_over and process.state != "exited":
            process.state = "killed" if job.killed_by else "exited"
    if job.killed_by:
        say(
            f"the command was killed by signal {job.killed_by} ({signal.strsignal(job.killed_by)})."
        )
    freed = [heap.retired, *(process.turnover for process in heap.processes.values())]
    samples = sum(turnover.freed.samples for table in freed for turnover in table.values())
    samples += sum(len(process.live) for process in heap.processes.values())
    if samples < _FEW_SAMPLES:
        period = own[-1].period if own else period
        say(
            f"too few samples to rely on: {counted(samples, 'sample')} at a period of "
            f"{size_text(period)}. Try --period {max(period // 64, 1)}."
        )


def run(reporter: Reporter, config: RunConfig) -> int:
    """Reports, and returns the status to exit with."""
    path = jobs.locate(config.command)
    for obstacle in jobs.obstacles(path):
        say(obstacle)
    with tempfile.TemporaryDirectory(prefix="poireau-", ignore_cleanup_errors=True) as scratch:
        directory = _ledger_directory(scratch)
        preloaded = library.preloadable(library.own_file(library.LIBRARY), scratch)
        settings = {"POIREAU_QUIET": "1"} | config.settings
        if config.source != "perf":
            settings |= {"POIREAU_LEDGER_DIR": directory, "POIREAU_LEDGER_KEEP": "1"}
        environment = library.with_preload(preloaded) | settings
        job = Job(path, config.command, lambda _: environment)
        if config.source == "perf":
            _follow_perf(job, reporter, preloaded)
        else:
            _follow_ledgers(job, reporter, directory)
    _take_stock(job, reporter.heap, reporter.selection.period)
    try:
        with contextlib.suppress(BrokenPipeError):
            reporter.report()
    except PoireauError as error:
        error.status = job.status or error.status
        raise
    return job.status or reporter.status
