"""Follow a running process and its descendants, or every profiled process.

Signals to the analyzer ask for a report at once:
  HUP   all live samples
  USR1  the old samples, which later reports of old samples then leave out
  USR2  recent frees and reallocs

example:
  poireau watch 1234 --every 1m --min-age 30s
"""

import argparse

from poireau.commands import options
from poireau.messages import PoireauError
from poireau.session.config import (
    WatchConfig,
)
from poireau.session.follow import watching
from poireau.session.follow.follower import OLD_AGE
from poireau.session.reporter import Reporter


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


def main(arguments: argparse.Namespace) -> int:
    if arguments.no_ledger and arguments.source == "ledger":
        raise PoireauError("--no-ledger and --source ledger leave nothing to follow. Drop one.")
    reporter = Reporter(options.report_config(arguments))
    config = WatchConfig(
        arguments.pid, arguments.source, not arguments.no_ledger, arguments.library
    )
    watching.watch(reporter, config, options.follow_config(arguments, arguments.min_age))
    return reporter.status
