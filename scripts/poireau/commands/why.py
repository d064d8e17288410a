"""Say whether a running process's samples are lost, or what holds them, by following its pointers.

It reads all of the process's memory, prints none of it, and stops the process only with --pause.

example:
  poireau why 1234
"""

import argparse

from poireau.analysis.summary import chosen_processes
from poireau.commands import options
from poireau.commands.snapshot import configure as configure_snapshot
from poireau.messages import PoireauError
from poireau.session import family
from poireau.session.collect import snapshot
from poireau.session.reporter import Reporter
from poireau.system import arrays
from poireau.target.memory import require_pagemap

_LONGEST_PAUSE = 10.0


def configure(parser: argparse.ArgumentParser) -> None:
    configure_snapshot(parser)
    add_pause(parser)


def add_pause(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--pause",
        action="store_true",
        help="run a full collection first, where there is a collector, and stop it while it is "
        "read, which leaves less unknown; a blocked call may then return "
        "EINTR, or a write return short",
    )
    add(
        "--longest-pause",
        type=options.duration,
        metavar="TIME",
        help=f"after which it goes on, whatever happens ({_LONGEST_PAUSE:g}s)",
    )


def longest_pause(arguments: argparse.Namespace) -> float | None:
    if arguments.longest_pause is not None and not (arguments.pause and arguments.longest_pause):
        raise PoireauError("--longest-pause needs --pause, and a time above zero.")
    return (arguments.longest_pause or _LONGEST_PAUSE) if arguments.pause else None


def main(arguments: argparse.Namespace) -> int:
    if arguments.view not in (None, "live"):
        raise PoireauError("only live samples can be followed. Leave --view out.")
    longest = longest_pause(arguments)
    require_pagemap("why")
    arrays.require()
    from poireau.session.collect import why

    reporter = Reporter(options.report_config(arguments))
    reporter.output.require("text", "json", "html")
    left_out = snapshot.take(reporter.store, arguments.pids, with_children=arguments.children)
    processes = chosen_processes(reporter.store, reporter.selection)
    why.scan(reporter, processes, longest, arguments.debug_dir)
    reporter.report()
    family.say_left_out(left_out)
    return reporter.status
