"""Say what a running process's RSS is made of. It needs no library, and does not stop the process.

example:
  poireau memory 1234 --children
"""

import argparse

from poireau.commands import options
from poireau.render.text.full_report import MEMORY_ONLY
from poireau.session import family
from poireau.session.collect import snapshot
from poireau.session.reporter import Reporter
from poireau.target.memory import require_pagemap


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pids", nargs="+", type=options.pid, metavar="PID")
    parser.add_argument("--children", action="store_true", help="include their descendants")
    parser.add_argument(
        "--budget", type=options.duration, default=10.0, metavar="TIME", help="of CPU (10s)"
    )
    options.add_report(parser, is_brief=True)


def main(arguments: argparse.Namespace) -> int:
    require_pagemap("memory")
    reporter = Reporter(options.report_config(arguments))
    reporter.rss_poller.seconds = max(arguments.budget, 0.001)
    left_out = snapshot.take_any(reporter.store, arguments.pids, with_children=arguments.children)
    reporter.report(occasion=MEMORY_ONLY)
    family.say_left_out(left_out)
    return reporter.status
