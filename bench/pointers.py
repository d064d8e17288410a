"""What `poireau why` costs, on heaps that are hard to scan."""

import json
import subprocess
from time import perf_counter

from bench import harness, objects
from bench.harness import Plan, built, ratios, target, targets
from tools.support import CLI

_SHAPES = {
    "list": "one list of 32-byte blocks",
    "tree": "a tree of 48-byte blocks with three pointers each",
    "data": "4 KiB blocks of random bytes",
}
_WHOLE, _PART = 2048, 512  # MiB


def _ask(host: subprocess.Popen[str]) -> tuple[float, float]:
    """Seconds, and the analyzer's peak RSS in MiB. Only a right answer counts."""
    began = perf_counter()
    usage = harness.run([*CLI, "why", "--format=json", str(host.pid)])
    seconds = perf_counter() - began
    sites = {site["frames"][0]["function"]: site for site in json.loads(usage.output)["sites"]}
    kept, lost = sites["kept"], sites["lost"]
    held = sum(root["samples"] for root in kept["holding"]["roots"] if root["name"] == "held")
    if held != kept["samples"] or lost["holding"]["lost"] < 0.8 * lost["samples"]:
        raise SystemExit(f"the answer is wrong: {kept['holding']}, {lost['holding']}")
    return seconds, usage.peak_rss


def why(plan: Plan) -> None:
    rows: list[list[str]] = []
    settings = harness.poireau("512K")
    for shape, name in _SHAPES.items():
        commands = {str(size): [built("pointers"), shape, str(size)] for size in (_WHOLE, _PART)}
        whole, part = harness.ask_in_turn(commands, settings, _ask, plan.rounds or 2).values()
        seconds, peaks = zip(*whole, strict=True)
        growth = ratios(seconds, [each * _WHOLE / _PART for each, _ in part])
        rows += (
            target(f"2 GiB in {name}: seconds", seconds, 30, 1),
            target("the analyzer's peak RSS over the heap", [p / _WHOLE for p in peaks], 0.5, 2),
            target("seconds a GiB, over those at 512 MiB", growth, 1.25, 2),
        )
    targets([*rows, *objects.rows(plan)])
