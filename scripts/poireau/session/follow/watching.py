"""Follows a running process and its descendants, or every profiled process."""

import contextlib

from poireau import runtimes
from poireau.messages import PoireauError, say
from poireau.model.store import Store
from poireau.session.collect.ledgers import Ledgers
from poireau.session.collect.process_set import ProcessSet
from poireau.session.config import FollowConfig, WatchConfig
from poireau.session.follow.follower import Follower, Signals
from poireau.session.follow.live import LiveFeed
from poireau.session.reporter import Reporter
from poireau.sources.ledger import access as ledger_access
from poireau.sources.perf import control as perf_control
from poireau.sources.perf import targets as perf_targets
from poireau.sources.perf.feed import PerfFeed
from poireau.sources.perf.tool import PerfError
from poireau.target import library, procfs


def _start_perf(store: Store, processes: ProcessSet, config: WatchConfig) -> PerfFeed:
    perf_control.check()
    targets = [perf_targets.in_file(path) for path in config.libraries]
    if not targets and config.pid:
        targets = perf_targets.in_process(config.pid) + perf_targets.among(processes.members())
    elif not targets:
        targets = perf_targets.everywhere()
    if not targets:
        raise PerfError("no copy of libpoireau.so was found to probe. Name one with --library.")
    return PerfFeed(
        store.stacks,
        perf_targets.distinct(targets),
        processes.members if config.pid else lambda: None,
    )


def _needs_no_library(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return bool(runtimes.profiling_itself(pid)) and not library.is_loaded(pid)
    return False


def _open_feed(reporter: Reporter, config: WatchConfig, signals: Signals) -> tuple[LiveFeed, str]:
    """Also names its sources. perf attaches first, so that no event falls between the two."""
    store, pid = reporter.store, config.pid
    if pid and not procfs.task(pid):
        raise ledger_access.no_such_process(pid)
    processes = ProcessSet([pid] if pid else None, reporter.selection.comm)
    ledgers = Ledgers(store) if config.uses_ledgers else None
    if ledgers and pid and _needs_no_library(pid):
        feed = LiveFeed(store, processes, ledgers, None)
        ledgers.require(pid)
        return feed, "its runtime's own profile"
    perf, perf_problem = None, ""
    try:
        with signals.interrupting():
            perf = None if config.source == "ledger" else _start_perf(store, processes, config)
    except PerfError as error:
        if config.source == "perf" or not ledgers:
            raise
        perf_problem = f"{error} "
    feed = LiveFeed(store, processes, ledgers, perf)
    sources = "perf" if not ledgers else "perf and the ledger" if perf else "the ledger"
    try:
        if ledgers and pid:
            ledgers.require(pid)
    except PoireauError as error:
        if not perf:
            raise PoireauError(
                f"{perf_problem}Also, {error}" if perf_problem else str(error)
            ) from error
        say(f"{error} Until then, only what is allocated from now on is seen.")
        sources = "perf"
    if perf_problem:
        say(f"{perf_problem}Following the ledger instead.")
    return feed, sources


def watch(reporter: Reporter, config: WatchConfig, following: FollowConfig) -> None:
    signals = Signals()
    follower = Follower(reporter, following)
    follower.targets = [config.pid] if config.pid else []
    feed, sources = _open_feed(reporter, config, signals)
    with contextlib.closing(feed):
        feed.settle()
        reporter.hold_modules()
        target = f"process {config.pid}" if config.pid else "every profiled process"
        say(f"attached to {target} through {sources}.")
        has_ended = follower.follow(feed, signals)
    if reporter.store.processes or not follower.has_reported_end:
        follower.finish("the process has ended" if has_ended else "stopped", 0)
    else:
        follower.peaks.report()
