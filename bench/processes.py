"""What the library adds to starting a program, and to a fork."""

import tempfile
from functools import partial
from statistics import median

from bench import harness
from bench.harness import (
    LIBRARY,
    Plan,
    Settings,
    built,
    differences,
    interleave,
    poireau,
    spread,
    table,
    target,
    targets,
)

_ROUNDS = 9
# At this period, a block of this size is all but sure to be sampled.
_PERIOD, _SURE = "4K", 100_000


def _microseconds(command: list[str], settings: Settings) -> float:
    return float(harness.run(command, settings).output)


def _builds(plan: Plan) -> dict[str, str]:
    return {"Poireau": LIBRARY} | {other.library: other.library for other in plan.others}


def start_up(plan: Plan) -> None:
    builds = _builds(plan)
    times = interleave(
        {
            name: partial(_microseconds, [built("starts"), library], {})
            for name, library in {"empty": built("forward", "-shared", "-fPIC"), **builds}.items()
        },
        plan.rounds or _ROUNDS,
    )
    rows = [["an empty preload, in all", spread(times["empty"], 0)]]
    rows += [[name, spread(differences(times[name], times["empty"]), 0)] for name in builds]
    table("Microseconds added to starting a program", ["", ""], rows)


def forks(plan: Plan) -> None:
    every: dict[str, Settings] = {}
    for name, library in _builds(plan).items():
        folder = tempfile.mkdtemp(dir=harness.SCRATCH.name)
        every[name] = poireau(_PERIOD, library)
        every[f"{name}, ledger directory"] = poireau(_PERIOD, library, POIREAU_LEDGER_DIR=folder)
    setups: dict[str, Settings] = {"plain": {}, **every}
    plain, added = [], []
    for size in (0, _SURE):
        command = [built("forks"), str(size)]
        times = interleave(
            {n: partial(_microseconds, command, s) for n, s in setups.items()},
            plan.rounds or _ROUNDS,
        )
        plain.append(spread(times["plain"], 0))
        added.append({name: differences(times[name], times["plain"]) for name in every})
    rows = [[name, *(spread(found[name], 0) for found in added)] for name in every]
    heading = ["", "that allocates nothing", "that takes a sample"]
    table("Microseconds added to a forked child", heading, [["plain, in all", *plain], *rows])
    ours, *others = (name for name in every if name.endswith("directory"))
    if others:
        sampled = added[-1]
        targets(
            [
                target(f"µs added, against half of {n}", sampled[ours], median(sampled[n]) / 2, 0)
                for n in others
            ]
        )
