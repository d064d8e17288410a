"""Replay a trace under each allocator, and compare their memory and time.

example:
  poireau replay job.trace --allocator glibc --allocator jemalloc
"""

import argparse
import contextlib
import os
import tempfile
from pathlib import Path

from poireau.commands import options
from poireau.commands.output import Output
from poireau.messages import PoireauError
from poireau.replay import render, replayer
from poireau.sources.files.inputs import Input
from poireau.system import library
from poireau.units import GIB, size_text

_FORMATS = ("text", "json", "html")
_LARGEST_UNPACKED = 64 * GIB


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("trace", metavar="FILE")
    add(
        "--allocator",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME",
        help="glibc, jemalloc, tcmalloc, mimalloc or a path; default: all that are installed",
    )
    add("--runs", type=options.count, default=3, metavar="N", help="of each allocator (3)")
    options.add_output(parser, _FORMATS)


def _check_room(needed: int) -> None:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > 0.8 * memory:
        raise PoireauError(
            f"a replay would touch {size_text(needed)}, and this machine has {size_text(memory)}. "
            "Replay it on a larger one."
        )


def main(arguments: argparse.Namespace) -> int:
    output = Output(arguments)
    output.require(*_FORMATS)
    output.spare([arguments.trace])
    names = dict.fromkeys(arguments.allocator)
    allocators = [replayer.allocator(name) for name in names] or replayer.all_installed()
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(contextlib.closing(Input(arguments.trace)))
        if source.sniff() != "trace":
            raise PoireauError(
                f"{source.label} is not a trace. Make one with `poireau trace -o FILE -- CMD`."
            )
        player = replayer.Replayer(
            stack.enter_context(source.unpacked(_LARGEST_UNPACKED)), source.label
        )
        _check_room(player.replay.peak_live_bytes)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="poireau-"))
        preloads = {
            a.name: a.path and library.preloadable(Path(a.path), scratch) for a in allocators
        }
        # Interleaved, so that a slow spell of the machine falls on all alike.
        rounds = [
            {n: player.run(n, p) for n, p in preloads.items()}
            for _ in range(max(arguments.runs, 1))
        ]
    replay = player.replay
    replay.allocators = [replayer.trial(name, [runs[name] for runs in rounds]) for name in preloads]
    if output.format == "text":
        output.write(render.as_text(replay, output.style))
    else:
        output.write(render.as_json(replay) if output.format == "json" else render.as_html(replay))
    return 0
