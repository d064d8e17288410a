"""Record every malloc-family call of a command, for `poireau replay`. Exits with its status.

Each child gets a trace of its own, named FILE.PID.

example:
  poireau trace -o job.trace -- ./job --fast
"""

import argparse

from poireau.commands import options
from poireau.replay import tracing


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the trace")
    options.add_command(parser)


def main(arguments: argparse.Namespace) -> int:
    return tracing.trace(options.command(arguments), arguments.output)
