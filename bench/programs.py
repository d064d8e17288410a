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
from bench.workloads import PROGRAMS, SCRIPTS, hangs, run_briefly
from poireau.units import AUTO

_JEMALLOC_PROFILER = "jemalloc's profiler, 512 KiB"


class _Cost(NamedTuple):
    """Of one program, by set-up and then by round."""

    cpu: dict[str, list[float]]
    rss: dict[str, list[float]]


def _measure(name: str, setups: dict[str, Settings], rounds: int) -> _Cost:
    PROGRAMS[name]({})  # fills the page cache
    usable = {setup: settings for setup, settings in setups.items() if not hangs(name, settings)}
    runs = share_a_core({n: partial(PROGRAMS[name], each) for n, each in usable.items()}, rounds)
    return _Cost(
        {setup: [usage.cpu for usage in found] for setup, found in runs.items()},
        {setup: [usage.peak_rss for usage in found] for setup, found in runs.items()},
    )


def automatic_period(plan: Plan) -> None:
    """Auto's budget is a share of the wall clock, so each process on its core multiplies it."""
    rows = []
    for name in plan.programs:
        cpu, rss = _measure(name, {"plain": {}, AUTO: harness.poireau(AUTO)}, plan.rounds or 10)
        allowed = 0.03 * median(rss["plain"]) + 2
        rows += [
            target(f"{name}, auto: CPU over plain", ratios(cpu[AUTO], cpu["plain"]), 1.015),
            target(f"{name}, auto: MiB added", differences(rss[AUTO], rss["plain"]), allowed, 1),
        ]
    targets(rows)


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
            ran = setup in cpu
            cpu_rows[-1].append(spread(ratios(cpu[setup], cpu[base]), 3) if ran else "hangs")
            memory_rows[-1].append(spread(differences(rss[setup], rss[base]), 1) if ran else "")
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
