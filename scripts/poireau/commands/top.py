"""Show the heap of a process and its descendants, live.

example:
  poireau top 1234
"""

import argparse
import contextlib
import os
import select
import sys
import termios
import tty
from collections.abc import Iterator

from poireau.commands import options
from poireau.messages import say
from poireau.session.reporter import Profiler
from poireau.session.serve.profile_cache import ProfileCache

_MOVES = {b"\x1b[A": -1, b"\x1bOA": -1, b"k": -1, b"\x1b[B": 1, b"\x1bOB": 1, b"j": 1}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", type=options.pid, metavar="PID")
    parser.add_argument(
        "--every", type=options.duration, default=1.0, metavar="TIME", help="between updates (1s)"
    )
    options.add_selection(parser)


@contextlib.contextmanager
def _keyboard() -> Iterator[list[int]]:
    if not os.isatty(0):
        yield []
        return
    settings = termios.tcgetattr(0)
    try:
        tty.setcbreak(0)
        yield [0]
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, settings)


def main(arguments: argparse.Namespace) -> int:
    from rich.console import Console
    from rich.live import Live

    from poireau.render.text import top_screen

    cache = ProfileCache(Profiler(options.profile_config(arguments)), [arguments.pid])
    console, selected = Console(), 0
    profile = cache.latest(0)
    if sys.stdout.isatty():
        with (
            contextlib.suppress(KeyboardInterrupt),
            _keyboard() as keyboard,
            Live(console=console, screen=True, auto_refresh=False) as live,
        ):
            keys = b""
            while b"q" not in keys and not cache.processes.is_gone(0):
                profile = cache.latest_or_final(arguments.every)
                selected += sum(keys.count(key) * move for key, move in _MOVES.items())
                selected = max(min(selected, len(top_screen.listed(profile)) - 1), 0)
                live.update(top_screen.render(profile, selected, *console.size), refresh=True)
                ready = select.select(keyboard, [], [], min(max(arguments.every, 0.1), 1))[0]
                keys = (os.read(0, 64) or b"q") if ready else b""
    if cache.processes.is_gone(0):
        profile = cache.last()
    console.print(top_screen.render(profile, selected, *console.size))
    if cache.processes.is_gone(0):
        say(f"process {arguments.pid} has ended.")
    return 0
