"""What the library adds to starting a program, and to a fork."""

import tempfile
from functools import partial

from bench import harness
from bench.harness import (
    LIBRARY,
    RELEASE,
    SHIM,
    Plan,
    Settings,
    built,
    differences,
    interleave,
    poireau,
    ratios,
    share_a_core,
    spread,
    table,
    target,
    targets,
)

_ROUNDS = 9
_FORKS = 400
# At this period, a block of this size is all but sure to be sampled.
_PERIOD, _LOG_PERIOD, _SURE = "4K", 12, 100_000


def _microseconds(command: list[str], settings: Settings) -> float:
    return float(harness.run(command, settings).output)


def _builds(plan: Plan) -> dict[str, str]:
    both = {"Poireau": LIBRARY, RELEASE: harness.released_library()}
    return both | {other.library: other.library for other in plan.others}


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


def _cpu_of_a_fork(size: int, settings: Settings) -> float:
    return harness.run([built("forks"), str(size), str(_FORKS)], settings).cpu * 1e6 / _FORKS


def forks(plan: Plan) -> None:
    every = {SHIM: harness.shim()}
    for name, library in _builds(plan).items():
        folder = tempfile.mkdtemp(dir=harness.SCRATCH.name)
        every[name] = poireau(_PERIOD, library)
        every[f"{name}, ledger directory"] = poireau(_PERIOD, library, POIREAU_LEDGER_DIR=folder)
    every |= {"jemalloc": harness.jemalloc(), "jemalloc's profiler": harness.jemalloc(_LOG_PERIOD)}
    built("forks")  # before several threads need it
    idle, sampling = (
        share_a_core(
            {name: partial(_cpu_of_a_fork, size, each) for name, each in every.items()},
            plan.rounds or 10,
        )
        for size in (0, _SURE)
    )
    rows = [
        [
            name,
            *(
                f"{spread(t[name], 0)} ({spread(ratios(t[name], t[SHIM]))})"
                for t in (idle, sampling)
            ),
        ]
        for name in every
    ]
    heading = ["", "that allocates nothing", "that takes a sample"]
    table("Microseconds of CPU for a forked child, and as a multiple of the shim's", heading, rows)
    targets(
        [
            target(f"an idle fork over the shim's: {name}", ratios(idle[name], idle[SHIM]), 1.05)
            for name in ("Poireau", "Poireau, ledger directory")
        ]
    )
