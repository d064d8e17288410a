"""Report what is live in a running process now. It needs no perf, and does not stop the process.

example:
  poireau snapshot 1234 -o heap.html
"""

import argparse

from poireau.commands import options
from poireau.session import family
from poireau.session.collect import snapshot
from poireau.session.reporter import Reporter


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pids", nargs="+", type=options.pid, metavar="PID")
    parser.add_argument("--children", action="store_true", help="include their descendants")
    parser.add_argument(
        "--for",
        dest="seconds",
        type=options.duration,
        default=0.0,
        metavar="TIME",
        help="watch a runtime that keeps no history for this long, to judge its growth",
    )
    options.add_report(parser, is_brief=True)


def main(arguments: argparse.Namespace) -> int:
    reporter = Reporter(options.report_config(arguments))
    descendants = snapshot.take(
        reporter.store, arguments.pids, with_children=arguments.children, seconds=arguments.seconds
    )
    reporter.report()
    family.say_left_out(descendants)
    return reporter.status
