"""Profile a command and its children, and exit with its status. It needs no root and no perf.

The report goes to standard error unless -o is given (-o - is standard output).

examples:
  poireau run -- ./server --port 8080
  poireau run --view peak -o peak.html -- make -j4
"""

import argparse
import sys

from poireau.commands import options
from poireau.session import running
from poireau.session.config import (
    RunConfig,
)
from poireau.session.reporter import Reporter
from poireau.units import KIB

_DEFAULT_PERIOD = 512 * KIB


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--source", choices=("auto", "ledger", "perf"), default="auto", help="auto is the ledger")
    add("--guard", action="store_true", help="catch misuse of sampled blocks with guard pages")
    options.add_report(parser)
    options.add_command(parser)


def main(arguments: argparse.Namespace) -> int:
    period = options.chosen_period(arguments, _DEFAULT_PERIOD)
    settings = {"POIREAU_GUARD": "1"} if arguments.guard else {}
    config = RunConfig(options.command(arguments), settings, arguments.source)
    return running.run(Reporter(options.report_config(arguments, period), sys.stderr), config)
