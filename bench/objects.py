"""What `poireau why` costs on Python's objects."""

import json
import subprocess
import sys
from collections.abc import Iterator
from time import perf_counter

from bench import harness
from bench.harness import Plan, ratios, target
from poireau.target import procfs
from poireau.units import MIB
from tools.support import CLI, ROOT

_SHAPES = {"records": "a dict of records", "chain": "one chain of instances"}
_WHOLE, _PART = 10_000_000, 1_000_000


def _ask(host: subprocess.Popen[str]) -> tuple[float, float]:
    """Seconds, and the analyzer's peak RSS over the heap. Only a right answer counts."""
    began = perf_counter()
    usage = harness.run([*CLI, "why", "--format=json", str(host.pid)])
    seconds, profile = perf_counter() - began, json.loads(usage.output)
    findings = (f for f in profile["findings"] if f.get("holder", {}).get("name") == "kept.KEPT")
    if sum(finding["bytes"] for finding in findings) < 0.8 * profile["bytes"]:
        raise SystemExit(f"the answer is wrong: {profile['findings'][:3]}")
    return seconds, usage.peak_rss * MIB / (procfs.memory(host.pid) or (1, 1))[1]


def rows(plan: Plan) -> Iterator[list[str]]:
    settings = harness.poireau("512K") | {"POIREAU_PYTHON_OBJECTS": "1"}
    for shape, name in _SHAPES.items():
        program = [sys.executable, str(ROOT / "bench/work/kept.py"), shape]
        commands = {str(n): [*program, str(n)] for n in (_WHOLE, _PART)}
        whole, part = harness.ask_in_turn(commands, settings, _ask, plan.rounds or 2).values()
        seconds, peaks = zip(*whole, strict=True)
        yield target(f"ten million Python objects in {name}: seconds", seconds, 20, 1)
        yield target("the analyzer's peak RSS over the heap", peaks, 0.5, 2)
        yield target(
            "seconds, over those for one million", ratios(seconds, [s for s, _ in part]), 12, 1
        )
