"""Runs a job under the library, and follows it to its end."""

import contextlib
import os
import signal
import tempfile
import time
from collections.abc import Iterable
from functools import partial

from poireau.analysis import blind_spots
from poireau.messages import PoireauError, say
from poireau.model.store import Store, Unseen
from poireau.session import launch
from poireau.session.collect.process_set import ProcessSet
from poireau.session.collect.unprofiled import UnprofiledProcesses
from poireau.session.config import RunConfig
from poireau.session.follow.job_ledgers import JobLedgers
from poireau.session.follow.live import LiveFeed
from poireau.session.reporter import Reporter
from poireau.sources.perf import targets as perf_targets
from poireau.sources.perf.feed import PerfFeed
from poireau.target import job as jobs
from poireau.target import library, procfs
from poireau.target.job import Job
from poireau.units import counted, size_text

_FEW_SAMPLES = 30
_LINGER_SECONDS = 1.4  # for descendants that outlive the job


def _ledger_directory(scratch: str) -> str:
    """A job may change user, so anyone who knows this random name may write there."""
    os.chmod(scratch, 0o711)
    directory = tempfile.mkdtemp(dir=scratch)
    os.chmod(directory, 0o1777)
    return directory


def _follow_perf(job: Job, reporter: Reporter, preloaded: str) -> None:
    processes, store = ProcessSet([job.pid]), reporter.store
    perf = PerfFeed(store.stacks, [perf_targets.in_file(preloaded)], processes.members)
    survey = UnprofiledProcesses(store, None, lists_idle=False)
    with contextlib.closing(LiveFeed(store, processes, None, perf)) as feed:
        job.start()
        ended = float("inf")
        while not feed.is_finished and time.monotonic() < ended + _LINGER_SECONDS + feed.delay:
            if not job.runs_on(0 if perf.is_busy() else 0.02) and not processes.is_gone(0):
                ended = min(ended, time.monotonic())
            feed.step()
            reporter.maintain()
            if processes.is_scan_due():
                began = time.monotonic()
                survey.add(processes.members())
                processes.scanned(began)
    for process in store.processes.values():  # it was still loading the library
        store.unseen.pop(process.pid or 0, None)
    for pid in processes.members():
        store.unseen.setdefault(pid, Unseen("left_running", pid, procfs.name(pid)))


def _take_stock(job: Job, store: Store, name: str, obstacles: Iterable[str]) -> None:
    """Adds what only the job's parent knows."""
    own = [process for process in store.processes.values() if process.pid == job.pid]
    for process in own:
        if process.is_over and process.state != "exited":
            process.state = "killed" if job.killed_by else "exited"
    if job.killed_by:
        say(
            f"the command was killed by signal {job.killed_by} ({signal.strsignal(job.killed_by)})."
        )
    # A program's own malloc may pass its calls on to ours.
    is_sampled = any(process.malloc.live or process.malloc.turnover for process in own)
    for kind in obstacles:
        if not is_sampled and not any(process.source.is_bypassed for process in own):
            store.unseen[job.pid] = Unseen(kind, job.pid, name)


def _advise_on_period(store: Store, period: int) -> None:
    freed = [store.retired, *(process.malloc.turnover for process in store.processes.values())]
    samples = sum(turnover.freed.samples for table in freed for turnover in table.values())
    samples += sum(len(process.malloc.live) for process in store.processes.values())
    period = max((process.period for process in store.processes.values()), default=period)
    spots = blind_spots.find(store, list(store.processes.values()), None)
    # No period shows more of a job that was not seen.
    is_hidden = blind_spots.hides_a_process(s for s in spots if s.kind != "no_process")
    is_hidden |= any(not process.source.sees_malloc for process in store.processes.values())
    if samples < _FEW_SAMPLES and period > 1 and not is_hidden:
        say(
            f"too few samples to rely on: {counted(samples, 'sample')} at a period of "
            f"{size_text(period)}. Try --period {max(period // 64, 1)}."
        )


def run(reporter: Reporter, config: RunConfig) -> int:
    """Reports, and returns the status to exit with."""
    path = jobs.locate(config.command)
    obstacles = launch.warn_of_obstacles(path, config.command)
    with tempfile.TemporaryDirectory(prefix="poireau-", ignore_cleanup_errors=True) as scratch:
        directory = _ledger_directory(scratch)
        preloaded = library.preloadable(library.own_file(library.LIBRARY), scratch)
        settings = {"POIREAU_QUIET": "1"} | config.settings
        if config.source != "perf":
            settings |= {"POIREAU_LEDGER_DIR": directory, "POIREAU_LEDGER_KEEP": "1"}
        place = partial(library.preloadable, scratch=scratch)
        environment = launch.environment_for(path, config.command, config.runtime, place) | settings
        job = Job(path, config.command, lambda _: environment)
        if config.source == "perf":
            _follow_perf(job, reporter, preloaded)
        else:
            JobLedgers(job, reporter, directory).follow()
    _take_stock(job, reporter.store, os.path.basename(path), obstacles)
    _advise_on_period(reporter.store, reporter.selection.period)
    try:
        with contextlib.suppress(BrokenPipeError):
            reporter.report()
    except PoireauError as error:
        error.status = job.status or error.status
        raise
    return job.status or reporter.status
