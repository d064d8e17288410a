"""What profiling costs real programs."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from glob import glob
from pathlib import Path
from statistics import median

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

_JEMALLOC_PROFILER = "jemalloc's profiler, 512 KiB"


def cpu_and_memory(plan: Plan) -> None:
    """A second plain run shows how much of a difference is noise."""
    compared: dict[str, Settings] = {
        "plain again": {},
        **{name: harness.poireau(period) for name, period in PERIODS.items()},
        **plan.other_settings(),
        _JEMALLOC_PROFILER: harness.jemalloc(19),
    }
    setups = compared | {"plain": {}, "jemalloc": harness.jemalloc()}
    bases = {setup: "jemalloc" if setup == _JEMALLOC_PROFILER else "plain" for setup in compared}
    cpu_rows, memory_rows, target_rows = [], [], []
    for name in plan.programs:
        PROGRAMS[name]({})  # fills the page cache
        stuck = [n for n, settings in plan.other_settings().items() if hangs(name, settings)]
        runs = share_a_core(
            {n: partial(PROGRAMS[name], each) for n, each in setups.items() if n not in stuck},
            plan.rounds or 6,
        )
        cpu = {setup: [usage.cpu for usage in found] for setup, found in runs.items()}
        rss = {setup: [usage.peak_rss for usage in found] for setup, found in runs.items()}
        slower = {n: ratios(cpu[n], cpu[base]) for n, base in bases.items() if n in runs}
        larger = {n: differences(rss[n], rss[base]) for n, base in bases.items() if n in runs}
        cells = ["hangs" if n in stuck else spread(slower[n], 3) for n in compared]
        cpu_rows.append([name, spread(cpu["plain"], 1), *cells])
        cells = ["hangs" if n in stuck else spread(larger[n], 1) for n in compared]
        memory_rows.append([name, spread(rss["plain"], 0), *cells])
        allowed = 0.03 * median(rss["plain"]) + 2
        target_rows += [
            target(f"{name}, auto: CPU over plain", slower["auto"], 1.015),
            target(f"{name}, auto: MiB added", larger["auto"], allowed, 1),
        ]
    title = "CPU time of real programs, as a multiple of their allocator's unprofiled"
    table(title, ["", "plain, seconds", *compared], cpu_rows)
    table("MiB added to their peak RSS", ["", "plain, in all", *compared], memory_rows)
    targets(target_rows)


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
