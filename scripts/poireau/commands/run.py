"""Profile a command and its children, and exit with its status. It needs no root and no perf.

The report goes to standard error unless -o is given (-o - is standard output).

examples:
  poireau run -- ./server --port 8080
  poireau run --view peak -o peak.html -- make -j4
"""

import argparse
import contextlib
import os
import signal
import sys
import tempfile
import time

from poireau.commands import options
from poireau.commands.output import Output
from poireau.commands.reporter import Reporter
from poireau.messages import PoireauError, say
from poireau.model.heap import Heap
from poireau.session.ledgers import Ledgers
from poireau.session.live import LiveFeed
from poireau.session.process_set import ProcessSet
from poireau.sources.perf import targets as perf_targets
from poireau.sources.perf.feed import PerfFeed
from poireau.system import job as jobs
from poireau.system import library
from poireau.system.job import Job
from poireau.units import KIB, counted, size_text

_DEFAULT_PERIOD = 512 * KIB
_FEW_SAMPLES = 30
_POLL_SECONDS, _POLL_SHARE = 0.2, 0.02


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--source", choices=("auto", "ledger", "perf"), default="auto", help="auto is the ledger")
    add("--guard", action="store_true", help="catch misuse of sampled blocks with guard pages")
    options.add_report(parser)
    options.add_command(parser)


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
        reporter.keep_house()
        ledgers.remove_closed()
        for process in list(heap.processes.values()):
            if process.is_over and process.pid != job.pid and not (process.peak or process.faults):
                heap.retire(process)
        due = began + max(_POLL_SECONDS, (time.monotonic() - began) / _POLL_SHARE)


def _follow_perf(job: Job, reporter: Reporter, preloaded: str) -> None:
    family, heap = ProcessSet([job.pid]), reporter.heap
    perf = PerfFeed(heap, [perf_targets.in_file(preloaded)], family.members)
    with contextlib.closing(LiveFeed(heap, family, None, perf)) as feed:
        job.start()
        deadline = float("inf")
        while not feed.is_finished and time.monotonic() < deadline:
            if not job.runs_on(0 if perf.is_busy() else 0.02) and not family.is_gone(0):
                deadline = min(deadline, time.monotonic() + 3 * feed.delay)
            feed.step()
            reporter.keep_house()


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
        say(
            f"too few samples to rely on: {counted(samples, 'sample')} at a period of "
            f"{size_text(period)}. Try --period {max(period // 64, 1)}."
        )


def main(arguments: argparse.Namespace) -> int:
    command = options.command(arguments)
    path = jobs.locate(command)
    period = options.chosen_period(arguments, _DEFAULT_PERIOD)
    reporter = Reporter(arguments, Output(arguments, sys.stderr), period)
    for obstacle in jobs.obstacles(path):
        say(obstacle)
    with tempfile.TemporaryDirectory(prefix="poireau-", ignore_cleanup_errors=True) as scratch:
        directory = _ledger_directory(scratch)
        preloaded = library.preloadable(library.own_file(library.LIBRARY), scratch)
        settings = {options.PERIOD_VARIABLE: str(period), "POIREAU_QUIET": "1"}
        if arguments.guard:
            settings["POIREAU_GUARD"] = "1"
        if arguments.source != "perf":
            settings |= {"POIREAU_LEDGER_DIR": directory, "POIREAU_LEDGER_KEEP": "1"}
        environment = library.with_preload(preloaded) | settings
        job = Job(path, command, lambda _: environment)
        if arguments.source == "perf":
            _follow_perf(job, reporter, preloaded)
        else:
            _follow_ledgers(job, reporter, directory)
    _take_stock(job, reporter.heap, period)
    try:
        with contextlib.suppress(BrokenPipeError):
            reporter.report()
    except PoireauError as error:
        error.status = job.status or error.status
        raise
    return job.status or reporter.status
