"""Become a command, with the settings for its runtime and a ledger that outlives a kill.

It keeps the pid, streams and signals, so it can stand before any service's command line. A setting
that would break the command is left out, with a word on standard error. POIREAU_ variables that
are set already are kept.

example:
  poireau exec -- gunicorn shop:app
"""

import argparse

from poireau.commands import options
from poireau.messages import PoireauError, say
from poireau.runtimes.settings import CHOICES
from poireau.session import launch
from poireau.session.config import PERIOD_VARIABLE
from poireau.session.control import ledger_directory
from poireau.target import job, library
from poireau.units import AUTO


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--runtime", choices=CHOICES, help="for a command that hides it, as a shell script does")
    add("--period", type=options.period, metavar="SIZE|auto", help="bytes between samples (auto)")
    options.add_command(parser)


def _environment(arguments: argparse.Namespace, path: str, command: list[str]) -> dict[str, str]:
    launch.warn_of_obstacles(path, command)
    environment = launch.environment_for(path, command, arguments.runtime, library.for_preload)
    environment.setdefault(PERIOD_VARIABLE, AUTO)
    if arguments.period:
        environment[PERIOD_VARIABLE] = str(arguments.period)
    if not environment.get(ledger_directory.VARIABLE):
        if directory := ledger_directory.prepare():
            environment[ledger_directory.VARIABLE] = directory
            environment.setdefault("POIREAU_LEDGER_LIMIT", str(ledger_directory.MOST_ENDED))
        else:
            say(f"the ledger will not outlive a kill. Set {ledger_directory.VARIABLE} for that.")
    return environment


def main(arguments: argparse.Namespace) -> int:
    command = options.command(arguments)
    path = job.locate(command)
    try:
        environment = _environment(arguments, path, command)
    except PoireauError as error:
        say(f"starting it unsampled: {error}")
        environment = library.own_environment()
    job.become(path, command, environment)
