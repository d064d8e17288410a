"""What profiling costs real programs."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from glob import glob
from pathlib import Path
from statistics import median
from typing import NamedTuple

from bench import harness
from bench.harness import (
    PERIODS,
    RELEASE,
    SHIM,
    Plan,
    Settings,
    differences,
    ratios,
    share_a_core,
    spread,
    table,
    target,
    targets,
)
from bench.workloads import PROGRAMS, SCRIPTS, run_briefly
from poireau.units import AUTO

_JEMALLOC_PROFILER = "jemalloc's profiler, 512 KiB"


class _Cost(NamedTuple):
    """Of one program, by set-up and then by round."""

    cpu: dict[str, list[float]]
    rss: dict[str, list[float]]


def _measure(name: str, setups: dict[str, Settings], rounds: int) -> _Cost:
    runs = share_a_core({n: partial(PROGRAMS[name], each) for n, each in setups.items()}, rounds)
    return _Cost(
        {setup: [usage.cpu for usage in found] for setup, found in runs.items()},
        {setup: [usage.peak_rss for usage in found] for setup, found in runs.items()},
    )


def _points(cost: _Cost, setup: str, base: str) -> list[float]:
    return [100 * (ratio - 1) for ratio in ratios(cost.cpu[setup], cost.cpu[base])]


def automatic_period(plan: Plan) -> None:
    """Auto's budget is a share of the wall clock, so it shares its core with the shim alone."""
    rounds, shim = plan.rounds or 10, harness.shim()
    others = {"plain": {}, SHIM: shim, "jemalloc": harness.jemalloc()}
    others[_JEMALLOC_PROFILER] = harness.jemalloc(19)
    builds = {"Poireau": harness.LIBRARY, RELEASE: harness.released_library()}
    rows, goals = [], []
    for name in plan.programs:
        rest = _measure(name, others, rounds)  # first, since it also fills the page cache
        ours, released = (
            _measure(name, {SHIM: shim, AUTO: harness.poireau(AUTO, library)}, rounds)
            for library in builds.values()
        )
        floor, theirs = _points(rest, SHIM, "plain"), _points(rest, _JEMALLOC_PROFILER, "jemalloc")
        over_shim = _points(ours, AUTO, SHIM)
        over_plain = [a + b + a * b / 100 for a, b in zip(floor, over_shim, strict=True)]
        columns = (floor, over_plain, theirs, over_shim, _points(released, AUTO, SHIM))
        rows.append([name, *(spread(column, 1) for column in columns)])
        most = 2 if name == "PostgreSQL" else 1
        added = differences(ours.rss[AUTO], ours.rss[SHIM])
        goals += [
            target(f"{name}: % over the shim", over_shim, most, 1),
            target(
                f"{name}: points over jemalloc's profiler", differences(over_plain, theirs), 0, 1
            ),
            target(f"{name}: MiB added", added, 0.03 * median(ours.rss[SHIM]) + 2, 1),
        ]
    heading = ["", "the shim", "Poireau", _JEMALLOC_PROFILER]
    heading += [f"{build}, over the shim" for build in builds]
    table("Percent of CPU added to real programs, with auto", heading, rows)
    targets(goals)


def fixed_periods(plan: Plan) -> None:
    """A second plain run shows how much of a difference is noise."""
    compared: dict[str, Settings] = {
        "plain again": {},
        **{name: harness.poireau(period) for name, period in PERIODS.items() if period != AUTO},
        **plan.other_settings(),
        _JEMALLOC_PROFILER: harness.jemalloc(19),
    }
    setups = compared | {"plain": {}, "jemalloc": harness.jemalloc()}
    bases = {setup: "jemalloc" if setup == _JEMALLOC_PROFILER else "plain" for setup in compared}
    cpu_rows, memory_rows = [], []
    for name in plan.programs:
        cpu, rss = _measure(name, setups, plan.rounds or 6)
        cpu_rows.append([name, spread(cpu["plain"], 1)])
        memory_rows.append([name, spread(rss["plain"], 0)])
        for setup, base in bases.items():
            cpu_rows[-1].append(spread(ratios(cpu[setup], cpu[base]), 3))
            memory_rows[-1].append(spread(differences(rss[setup], rss[base]), 1))
    title = "CPU time of real programs, as a multiple of their allocator's unprofiled"
    table(title, ["", "plain, seconds", *compared], cpu_rows)
    table("MiB added to their peak RSS", ["", "plain, in all", *compared], memory_rows)


def guards_and_heaptrack(plan: Plan) -> None:
    guarded, rows = harness.poireau("32M", POIREAU_GUARD="1"), []
    for name in SCRIPTS:
        setups = {
            "plain": partial(run_briefly, name, {}),
            "guards": partial(run_briefly, name, guarded),
            "heaptrack": partial(run_briefly, name, {}, "heaptrack"),
        }
        runs = share_a_core(setups, plan.rounds or 6)
        plain, guards, tracked = ([usage.cpu for usage in runs[setup]] for setup in setups)
        rows.append([name, spread(ratios(guards, plain), 3), spread(ratios(tracked, plain), 1)])
    title = "CPU time of brief runs, as a multiple of plain"
    table(title, ["", "guards, 32 MiB", "heaptrack"], rows)


def _instructions(name: str, settings: Settings) -> int:
    log = harness.scratch(f"{name} {bool(settings)}")
    counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--trace-children=yes"]
    counter += ["--cachegrind-out-file=/dev/null", f"--log-file={log}.%p"]
    run_briefly(name, {}, *counter, "env", *(f"{key}={value}" for key, value in settings.items()))
    texts = (Path(path).read_text() for path in glob(f"{log}.*"))
    found = (number for text in texts for number in re.findall(r"I +refs: +([\d,]+)", text))
    return sum(int(number.replace(",", "")) for number in found)


def instructions(plan: Plan) -> None:
    """The count does not depend on the machine's load, but leaves out the kernel's work."""
    rows = []
    with ThreadPoolExecutor(2) as pool:
        for name in SCRIPTS:
            plain, profiled = pool.map(partial(_instructions, name), [{}, harness.poireau("32M")])
            rows.append([name, f"{profiled / plain:.4f}"])
    table("Instructions of brief runs, as a multiple of plain", ["", "32 MiB"], rows)
