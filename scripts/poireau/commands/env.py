"""Print the recommended settings: NAME=value a line, unquoted, as an env file has them.

examples:
  env $(poireau env) ./server
  poireau env python > /etc/server/poireau.env
"""

import argparse

from poireau.messages import say
from poireau.runtimes.settings import CHOICES, with_settings
from poireau.session.config import PERIOD_VARIABLE
from poireau.session.launch import RECOMMENDED
from poireau.target import library
from poireau.units import AUTO


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runtime", nargs="?", choices=CHOICES, help="add that language's settings")


def main(arguments: argparse.Namespace) -> int:
    settings = {"LD_PRELOAD": library.for_preload(), PERIOD_VARIABLE: AUTO} | RECOMMENDED
    if runtime := CHOICES.get(arguments.runtime):
        settings = with_settings(settings, runtime, library.for_preload)
        if runtime.remark:
            say(runtime.remark)
    for name, value in settings.items():
        print(f"{name}={value}")
    return 0
