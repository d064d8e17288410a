"""Say why a process is growing: which part of its RSS, which line, what holds it, and what to do.

`poireau PID` is the same. It includes descendants, and finds the ledger of one that was killed.
Where there is no history to read, it watches for a while. It only reads, unless it is given
--attach or --pause.

examples:
  poireau 1234
  poireau 1234 --attach --for 1m
  poireau 1234 -o heap.html
"""

import argparse
import contextlib
import sys

from poireau.commands import options, why
from poireau.messages import say
from poireau.session.collect import explaining
from poireau.session.reporter import Reporter
from poireau.target import procfs

_WATCH_SECONDS, _ATTACH_SECONDS = 10.0, 5.0


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("pids", nargs="+", type=options.pid, metavar="PID")
    add("--children", action="store_true", help=argparse.SUPPRESS)  # they always are included
    add(
        "--for",
        dest="seconds",
        type=options.duration,
        default=_WATCH_SECONDS,
        metavar="TIME",
        help=f"how long to watch, where there is no history to read ({_WATCH_SECONDS:g}s)",
    )
    add("--attach", action="store_true", help="first sample it, as `poireau attach` does")
    add("--ledger-dir", action="append", default=[], metavar="DIR", help="look there too")
    why.add_pause(parser)
    options.add_report(parser, is_brief=True)


def _attach(pids: list[int]) -> None:
    from poireau.attach.loading import Options
    from poireau.session.control import attaching

    for pid in filter(procfs.task, pids):
        with contextlib.redirect_stdout(sys.stderr):
            attaching.attach(
                pid, None, Options(_ATTACH_SECONDS, False), with_children=True, advises=False
            )
        say(f"it stays attached, so a later look sees more. `poireau detach {pid}` stops that.")


def main(arguments: argparse.Namespace) -> int:
    reporter = Reporter(options.report_config(arguments))
    plan = explaining.Plan(
        arguments.seconds,
        arguments.attach,
        why.longest_pause(arguments),
        arguments.ledger_dir,
        arguments.debug_dir,
    )
    if arguments.attach:
        _attach(arguments.pids)
    reporter.show(explaining.explain(reporter, arguments.pids, plan))
    return reporter.status
