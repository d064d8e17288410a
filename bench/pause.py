"""How long `poireau why --pause` stops a JVM."""

import subprocess

from bench import harness
from bench.harness import Plan
from field import looks, reports
from tools.support import ROOT

_COLLECTORS = ("G1", "Parallel", "Serial")
_MILLIONS = (1, 10)


def _stopped(host: subprocess.Popen[str]) -> float:
    """The seconds since it was last asked."""
    print(file=host.stdin, flush=True)
    return float(host.stdout.readline() if host.stdout else "")


def _ask(host: subprocess.Popen[str]) -> float:
    """Only a right answer counts."""
    _stopped(host)
    profile = reports.profile("why", host.pid, "--pause", "--longest-pause=1m")
    [heap] = profile["heaps"]
    roots = [root for site in heap["sites"] for root in site["holding"]["roots"]]
    if sum(root["samples"] for root in roots if root["name"] == "Kept.ALL") < 0.8 * heap["samples"]:
        raise SystemExit(f"the answer is wrong: {roots[:9]}")
    return _stopped(host)


def java(plan: Plan) -> None:
    classes, settings, rows = harness.scratch("kept"), looks.recommended("java"), []
    subprocess.run(["javac", "-d", classes, ROOT / "bench/work/Kept.java"], check=True)
    for name in _COLLECTORS:
        program = ["java", f"-XX:+Use{name}GC", "-cp", classes, "Kept"]
        commands = {str(n): [*program, str(n * 10**6)] for n in _MILLIONS}
        stops = harness.ask_in_turn(commands, settings, _ask, plan.rounds or 3)
        rows.append([name, *(harness.spread([s / n for s in stops[str(n)]]) for n in _MILLIONS)])
    harness.table(
        "Microseconds stopped for each object", ["", *map("{} million".format, _MILLIONS)], rows
    )
