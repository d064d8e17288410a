"""Say which process is growing, and how long until a limit is met. It needs no library.

examples:
  poireau ps
  poireau ps --cgroup /system.slice/shop.service --for 1m
"""

import argparse

from poireau.commands import options
from poireau.render.export import json_listing
from poireau.render.text import listing_screen
from poireau.session.collect import listing
from poireau.session.output import Output


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("pids", nargs="*", type=options.pid, metavar="PID", help="only these and their descendants")
    add("--cgroup", metavar="PATH", help="only the processes in this cgroup, or beneath it")
    add(
        "--for",
        dest="seconds",
        type=options.duration,
        default=10.0,
        metavar="TIME",
        help="how long to watch (10s)",
    )
    add(
        "--top",
        type=options.count,
        default=listing_screen.USUAL_TOP,
        metavar="N",
        help="rows of processes in the text (%(default)s; 0 for all)",
    )
    options.add_output(parser, ("text", "json"))


def main(arguments: argparse.Namespace) -> int:
    output = Output(options.output_config(arguments))
    output.require("text", "json")
    found = listing.take(arguments.pids, arguments.cgroup, arguments.seconds)
    is_json = output.format == "json"
    output.write(
        json_listing.render(found) if is_json else listing_screen.render(found, output.style)
    )
    return 0
