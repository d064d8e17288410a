"""Register, list or remove the library's probes, for use with perf by hand.

`remove` clears what `add` registered and what a killed `watch` left. Other probes stay.

example:
  poireau probes add 1234 && sudo perf record -e 'poireau:*' --call-graph dwarf -p 1234
"""

import argparse

from poireau.messages import printable, say
from poireau.sources.perf import probes as perf_probes
from poireau.sources.perf import targets as perf_targets
from poireau.target import library
from poireau.units import counted


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("add", "list", "remove"))
    parser.add_argument(
        "target", nargs="?", metavar="PID|FILE", help="for add; default: our library"
    )


def _add(name: str | None) -> None:
    name = name or str(library.own_file(library.LIBRARY))
    is_pid = name.isascii() and name.isdigit()
    targets = perf_targets.in_process(int(name)) if is_pid else [perf_targets.in_file(name)]
    group = perf_probes.LASTING_GROUP
    for target in targets:
        suffix = "{}_{}".format(*target.identity)
        known = [
            f"{g}:{e}"
            for g, e, _ in perf_probes.listed()
            if g == group and e.endswith(f"_{suffix}")
        ]
        print("\n".join(sorted(known or perf_probes.add(group, target, suffix))))


def main(arguments: argparse.Namespace) -> int:
    if arguments.action == "add":
        _add(arguments.target)
        return 0
    listed = perf_probes.listed()
    if arguments.action == "list":
        for group, event, place in listed:
            print(printable(f"{group}:{event} {place}{' stale' * perf_probes.is_stale(group)}"))
        if not listed:
            say("no probes are registered.")
        return 0
    ours = [g for g, _, _ in listed if g == perf_probes.LASTING_GROUP or perf_probes.is_stale(g)]
    for group in set(ours):
        perf_probes.remove(group)
    say(f"removed {counted(len(ours), 'probe')}.")
    return 0
