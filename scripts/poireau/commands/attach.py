"""Sample a process that was started without the library. Reports cover what it allocates from now.

This is less safe than LD_PRELOAD. It stops one thread for some milliseconds, has it load a library,
and rewrites the process's pointers to malloc. It waits for a point where that should be safe, and
refuses otherwise; but it cannot see a program's own locks, so a hang is possible. A long wait in
that thread may end with EINTR. The library stays until the process exits or runs another program.
`poireau memory PID` only reads. docs/attach.md has the rest.

example:
  poireau attach 1234; sleep 60; poireau snapshot 1234; poireau detach 1234
"""

import argparse

from poireau.attach.loading import Options
from poireau.commands import options
from poireau.session.control import attaching


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("pid", type=options.pid, metavar="PID")
    add("--period", type=options.period, metavar="SIZE|auto", help="bytes between samples (auto)")
    add("--children", action="store_true", help="include its descendants")
    add(
        "--timeout",
        type=options.duration,
        default=5.0,
        metavar="TIME",
        help="how long to look for a safe point (5s)",
    )
    add(
        "--allow-seccomp",
        action="store_true",
        help="attach despite a seccomp filter; one that kills, and not only fails, may kill it",
    )


def main(arguments: argparse.Namespace) -> int:
    chosen = Options(arguments.timeout, arguments.allow_seccomp)
    return attaching.attach(
        arguments.pid, arguments.period, chosen, with_children=arguments.children
    )
