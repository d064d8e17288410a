"""Show the sampling period of a running process, or change it without a restart.

Estimates stay unbiased across a change. A shorter period sees what is allocated from then on in
finer detail.

examples:
  poireau period 1234
  poireau period 1234 auto --children
"""

import argparse

from poireau.commands import options
from poireau.session.control import periods


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("pid", type=options.pid, metavar="PID")
    add("period", nargs="?", type=options.period, metavar="SIZE|auto", help="bytes between samples")
    add("--children", action="store_true", help="include its descendants")


def main(arguments: argparse.Namespace) -> int:
    return periods.run(arguments.pid, arguments.period, with_children=arguments.children)
