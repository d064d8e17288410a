"""Stop sampling a process that `poireau attach` was used on. It does not stop the process.

The library stays loaded, since unloading it is not safe. Earlier samples stay in the books until
they are freed, and `poireau attach` resumes.

example:
  poireau detach 1234 --children
"""

import argparse

from poireau.commands import options
from poireau.session.control import attaching


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", type=options.pid, metavar="PID")
    parser.add_argument("--children", action="store_true", help="include its descendants")


def main(arguments: argparse.Namespace) -> int:
    return attaching.detach(arguments.pid, with_children=arguments.children)
