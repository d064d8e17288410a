"""The cost of a call to malloc or free."""

import subprocess
from collections.abc import Callable
from functools import partial
from statistics import median

from bench import harness
from bench.harness import (
    PERIODS,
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
from tools.support import CLI

_SECONDS = 0.12
_SIZES = {"128 B": 128, "16 KiB": 2**14, "1 MiB": 2**20}
_OURS, _THEIRS = "Poireau, 512 KiB", "jemalloc's profiler, 512 KiB"
_AUTO = "Poireau, auto"

_Times = dict[str, list[float]]


def _pairs_command(column: str, threads: int = 1, whose: str = "own") -> list[str]:
    return [built("pairs"), *map(str, (_SIZES[column], _SECONDS, "leave", threads, whose))]


def _nanoseconds(command: list[str], settings: Settings) -> float:
    lines = harness.run(command, settings).output.splitlines()
    return float(next(line for line in lines if line[:1].isdigit()))


def _against(values: list[float], baseline: list[float]) -> str:
    return f"{spread(differences(values, baseline), 1)} ({median(ratios(values, baseline)):.2f}x)"


def _profilers(plan: Plan, tcmalloc: Settings) -> dict[str, tuple[str, Settings]]:
    """Each with the allocator that it is compared with."""
    ours = {SHIM: harness.shim()}
    ours |= {f"Poireau, {name}": poireau(period) for name, period in PERIODS.items()}
    ours[f"{RELEASE}, 512 KiB"] = poireau("512K", harness.released_library())
    ours |= {"with guards, 32 MiB": poireau("32M", POIREAU_GUARD="1"), **plan.other_settings()}
    sampler = tcmalloc | {"TCMALLOC_SAMPLE_PARAMETER": str(2**19)}
    return {name: ("glibc", settings) for name, settings in ours.items()} | {
        _THEIRS: ("jemalloc", harness.jemalloc(19)),
        "tcmalloc's sampler, 512 KiB": ("tcmalloc", sampler),
    }


def _pair_targets(times: dict[str, _Times]) -> list[list[str]]:
    small = times["128 B"]
    rows = [target("128 B, auto: over the shim", ratios(small[_AUTO], small[SHIM]), 1.05)]
    for column in ("16 KiB", "1 MiB"):
        found = times[column]
        ours = differences(found[_OURS], found["glibc"])
        theirs = differences(found[_THEIRS], found["jemalloc"])
        quantity = f"{column}, at 512 KiB: time added, over what jemalloc's profiler adds"
        rows.append(target(quantity, ratios(ours, theirs), 0.2))
    return rows


def pairs(plan: Plan) -> None:
    tcmalloc = {"LD_PRELOAD": harness.installed("libtcmalloc.so.4")}
    profilers = _profilers(plan, tcmalloc)
    every: dict[str, Settings] = {"glibc": {}, "jemalloc": harness.jemalloc(), "tcmalloc": tcmalloc}
    every |= {name: settings for name, (_, settings) in profilers.items()}
    times = {}
    for column in _SIZES:
        command = _pairs_command(column)
        setups = {name: partial(_nanoseconds, command, each) for name, each in every.items()}
        setups["heaptrack"] = partial(_nanoseconds, ["heaptrack", *command], {})
        # Auto's budget is a share of the wall clock, so each process on its core multiplies it.
        two = {SHIM: setups[SHIM], _AUTO: setups.pop(_AUTO)}
        found, apart = (share_a_core(group, plan.rounds or 10) for group in (setups, two))
        multiples = zip(ratios(apart[_AUTO], apart[SHIM]), found[SHIM], strict=True)
        times[column] = found | {_AUTO: [multiple * floor for multiple, floor in multiples]}
    bases = {name: base for name, (base, _) in profilers.items()} | {"heaptrack": "glibc"}
    rows = [["glibc alone, in all", *(spread(found["glibc"], 1) for found in times.values())]]
    rows += [
        [name, *(_against(found[name], found[base]) for found in times.values())]
        for name, base in bases.items()
    ]
    table("Nanoseconds added to a malloc and free pair, over its own allocator", ["", *times], rows)
    targets(_pair_targets(times))


def slowest_calls(plan: Plan) -> None:
    every: dict[str, Settings] = {"glibc": {}}
    every |= {f"Poireau, {name}": poireau(each) for name, each in PERIODS.items()}
    every |= plan.other_settings()
    every |= {"jemalloc": harness.jemalloc(), "its profiler, 512 KiB": harness.jemalloc(19)}
    times = [
        interleave(
            {n: partial(_nanoseconds, [built("tail"), str(size)], s) for n, s in every.items()},
            plan.rounds or 5,
        )
        for size in _SIZES.values()
    ]
    rows = [[name, *(spread(found[name], 0) for found in times)] for name in every]
    table("The 99.9th percentile of a malloc or a free, in nanoseconds", ["", *_SIZES], rows)


def _preloaded(command: list[str]) -> float:
    return _nanoseconds(command, poireau("32M") | {"LD_PRELOAD": harness.LIBRARY})  # not a copy


def _with_probes(command: list[str]) -> float:
    subprocess.run([*CLI, "probes", "add"], check=True, capture_output=True)
    try:
        return _preloaded(command)
    finally:
        subprocess.run([*CLI, "probes", "remove"], check=True, capture_output=True)


def _while_tracing(command: list[str]) -> float:
    tracer = [*CLI, "run", "--source", "perf", "--period", "32M", "--"]
    return _nanoseconds([*tracer, *command], {})


def probes(plan: Plan) -> None:
    if subprocess.run([*CLI, "probes", "list"], check=False, capture_output=True).returncode:
        print("\nperf cannot be used here, so the probes are not timed.")
        return
    setups: dict[str, Callable[[list[str]], float]] = {
        "preloaded": _preloaded,
        "probes registered": _with_probes,
        "tracing": _while_tracing,
    }
    times = [
        interleave(
            {name: partial(how, _pairs_command(column)) for name, how in setups.items()},
            plan.rounds or 5,
        )
        for column in _SIZES
    ]
    rows = [
        [name, *(spread(ratios(found[name], found["preloaded"])) for found in times)]
        for name in list(setups)[1:]
    ]
    table("A pair under perf, at 32 MiB, as a multiple of one without", ["", *_SIZES], rows)


def threads(plan: Plan) -> None:
    """These take turns, since threads contend only if they have several cores."""
    every = {name: poireau(period) for name, period in PERIODS.items()} | plan.other_settings()
    setups: dict[str, Settings] = {"glibc": {}, **every}
    rows = []
    for count, whose in ((2, "own"), (64, "own"), (2, "others"), (64, "others")):
        command = _pairs_command("128 B", count, whose)
        times = interleave(
            {n: partial(_nanoseconds, command, s) for n, s in setups.items()},
            plan.rounds or 9,
        )
        name = f"{count}, freeing {'their own' if whose == 'own' else 'each other'}"
        slower = (spread(ratios(times[setup], times["glibc"])) for setup in every)
        rows.append([name, spread(times["glibc"], 1), *slower])
    table("A 128 B pair among threads, as a multiple", ["threads", "glibc, ns", *every], rows)
