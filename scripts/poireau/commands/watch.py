"""Follow a running process and its descendants, or every profiled process.

Signals to the analyzer ask for a report at once:
  HUP   all live samples
  USR1  the old samples, which later reports of old samples then leave out
  USR2  recent frees and reallocs

example:
  poireau watch 1234 --every 1m --min-age 30s
"""

import argparse
import contextlib

from poireau.commands import options
from poireau.commands.follower import OLD_AGE, Follower, Signals
from poireau.commands.reporter import Reporter
from poireau.messages import PoireauError, say
from poireau.model.heap import Heap
from poireau.session.ledgers import Ledgers
from poireau.session.live import LiveFeed
from poireau.session.process_set import ProcessSet
from poireau.sources.ledger import access as ledger_access
from poireau.sources.perf import targets as perf_targets
from poireau.sources.perf import tool as perf_tool
from poireau.sources.perf.feed import PerfFeed
from poireau.sources.perf.tool import PerfError
from poireau.system import procfs


def _target(text: str) -> int | None:
    return None if text == "*" else options.pid(text)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("pid", nargs="?", type=_target, metavar="PID", help="none, or '*', for every process")
    add(
        "--source",
        choices=("auto", "perf", "ledger"),
        default="auto",
        help="auto uses perf if it can, perf insists on it, and ledger does without",
    )
    add("--no-ledger", action="store_true", help="use perf's events alone")
    add(
        "--library",
        action="append",
        default=[],
        metavar="FILE",
        help="probe this copy of libpoireau.so, in place of those that are found",
    )
    options.add_following(parser)
    options.add_report(parser, OLD_AGE)


def _start_perf(heap: Heap, family: ProcessSet, arguments: argparse.Namespace) -> PerfFeed:
    perf_tool.binary()
    targets = [perf_targets.in_file(path) for path in arguments.library]
    if not targets and arguments.pid:
        targets = perf_targets.in_process(arguments.pid) + perf_targets.among(family.members())
    elif not targets:
        targets = perf_targets.everywhere()
    if not targets:
        raise PerfError("no copy of libpoireau.so was found to probe. Name one with --library.")
    return PerfFeed(
        heap, perf_targets.distinct(targets), family.members if arguments.pid else lambda: None
    )


def _open_feed(heap: Heap, arguments: argparse.Namespace) -> tuple[LiveFeed, str]:
    """Also names its sources. perf attaches first, so that no event falls between the two."""
    pid = arguments.pid
    if pid and not procfs.task(pid):
        raise ledger_access.no_such_process(pid)
    if arguments.no_ledger and arguments.source == "ledger":
        raise PoireauError("--no-ledger and --source ledger leave nothing to follow. Drop one.")
    family = ProcessSet([pid] if pid else None, arguments.comm)
    ledgers = None if arguments.no_ledger else Ledgers(heap)
    perf, perf_problem = None, ""
    try:
        perf = None if arguments.source == "ledger" else _start_perf(heap, family, arguments)
    except PerfError as error:
        if arguments.source == "perf" or not ledgers:
            raise
        perf_problem = f"{error} "
    feed = LiveFeed(heap, family, ledgers, perf)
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


def main(arguments: argparse.Namespace) -> int:
    signals = Signals()
    reporter = Reporter(arguments)
    follower = Follower(reporter, arguments, arguments.min_age)
    follower.targets = [arguments.pid]
    feed, sources = _open_feed(reporter.heap, arguments)
    with contextlib.closing(feed):
        feed.settle()
        reporter.hold_modules()
        target = f"process {arguments.pid}" if arguments.pid else "every profiled process"
        say(f"attached to {target} through {sources}.")
        has_ended = follower.follow(feed, signals)
    if reporter.heap.processes or not follower.has_reported_end:
        follower.finish("the process has ended" if has_ended else "stopped", 0)
    else:
        follower.peaks.report()
    return reporter.status
