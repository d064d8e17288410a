"""Replay a trace under each allocator, and compare their memory and time.

example:
  poireau replay job.trace --allocator glibc --allocator jemalloc
"""

import argparse

from poireau.commands import options
from poireau.replay import comparison, render, replayer
from poireau.session.output import Output

_FORMATS = ("text", "json", "html")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("trace", metavar="FILE")
    add(
        "--allocator",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME",
        help=f"{replayer.choices()} or a path; default: all that are installed",
    )
    add("--runs", type=options.count, default=3, metavar="N", help="of each allocator (3)")
    options.add_output(parser, _FORMATS)


def main(arguments: argparse.Namespace) -> int:
    output = Output(options.output_config(arguments))
    output.require(*_FORMATS)
    output.spare([arguments.trace])
    replay = comparison.compare(arguments.trace, arguments.allocator, arguments.runs)
    if output.format == "text":
        output.write(render.as_text(replay, output.style))
    elif output.format == "json":
        output.write(render.as_json(replay))
    else:
        output.write(render.as_html(replay, arguments.trace))
    return 0
