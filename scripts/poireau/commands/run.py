"""Profile a command and its children, and exit with its status. It needs no root and no perf.

The report goes to standard error unless -o is given (-o - is standard output).

examples:
  poireau run -- ./server --port 8080
  poireau run --view peak -o peak.html -- make -j4
"""

import argparse
import sys

from poireau.commands import options
from poireau.messages import say
from poireau.runtimes.settings import CHOICES
from poireau.session.config import PERIOD_VARIABLE, RunConfig
from poireau.session.follow import running
from poireau.session.reporter import Reporter
from poireau.units import KIB

_DEFAULT_PERIOD = 512 * KIB


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--source", choices=("auto", "ledger", "perf"), default="auto", help="auto is the ledger")
    add("--guard", action="store_true", help="catch misuse of sampled blocks with guard pages")
    add("--runtime", choices=CHOICES, help="for a command that hides it, as a shell script does")
    options.add_report(parser, is_brief=True)
    options.add_command(parser)


def main(arguments: argparse.Namespace) -> int:
    period = options.chosen_period(arguments, _DEFAULT_PERIOD)
    settings = {PERIOD_VARIABLE: str(period)} | ({"POIREAU_GUARD": "1"} if arguments.guard else {})
    if runtime := CHOICES.get(arguments.runtime):
        say(runtime.remark)
    config = RunConfig(options.command(arguments), settings, arguments.source, arguments.runtime)
    return running.run(Reporter(options.report_config(arguments, period), sys.stderr), config)
