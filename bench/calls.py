"""The cost of a malloc and free pair, of threads, and of starting up."""

import subprocess
from collections.abc import Callable
from functools import partial
from statistics import median

from bench import harness
from bench.harness import (
    PERIODS,
    Settings,
    built,
    differences,
    interleave,
    ratios,
    share_a_core,
    spread,
    table,
)

_ROUNDS = 9
_COLUMNS = {  # size, pairs, and whether to touch
    "128 B": (128, 2_000_000, "leave"),
    "16 KiB": (16384, 500_000, "leave"),
    "1 MiB": (2**20, 20_000, "leave"),
    "1 MiB, touched": (2**20, 4_000, "touch"),
}


def _pair(
    column: str, settings: Settings, *before: str, threads: int = 1, whose: str = "own"
) -> float:
    size, count, touch = _COLUMNS[column]
    count = count // 50 if before else count  # heaptrack records every call
    words = map(str, (size, count, touch, threads, whose))
    lines = harness.run([*before, built("pairs"), *words], settings).output.splitlines()
    return float(next(line for line in lines if line[:1].isdigit()))


def _against(values: list[float], baseline: list[float]) -> str:
    return f"{spread(differences(values, baseline), 1)} ({median(ratios(values, baseline)):.2f}x)"


def pairs() -> None:
    jemalloc = {"LD_PRELOAD": harness.installed("libjemalloc.so.2")}
    tcmalloc = {"LD_PRELOAD": harness.installed("libtcmalloc.so.4")}
    baselines: dict[str, Settings] = {"glibc": {}, "jemalloc": jemalloc, "tcmalloc": tcmalloc}
    forwarding = built("forward", "-shared", "-fPIC", "-fno-plt", "-DFORWARD")
    profilers = {"a shim that only forwards": ("glibc", {"LD_PRELOAD": forwarding})}
    for period, log in PERIODS.items():
        profilers |= {
            f"Poireau, {period}": ("glibc", harness.poireau(log)),
            f"jemalloc's profiler, {period}": (
                "jemalloc",
                jemalloc | {"MALLOC_CONF": f"prof:true,lg_prof_sample:{log}"},
            ),
            f"tcmalloc's sampler, {period}": (
                "tcmalloc",
                tcmalloc | {"TCMALLOC_SAMPLE_PARAMETER": str(2**log)},
            ),
        }
    profilers["Poireau with guards, 32 MiB"] = ("glibc", harness.poireau(25, POIREAU_GUARD="1"))
    built("pairs")  # before several threads ask for it at once
    rows = {name: [name] for name in ("glibc alone, in all", *profilers, "heaptrack")}
    for column in _COLUMNS:
        every = baselines | {name: settings for name, (_, settings) in profilers.items()}
        setups = {name: partial(_pair, column, settings) for name, settings in every.items()}
        setups["heaptrack"] = partial(
            _pair, column, {}, "heaptrack", "-o", harness.scratch("heaptrack")
        )
        times = share_a_core(setups, _ROUNDS)
        rows["glibc alone, in all"].append(spread(times["glibc"], 1))
        for name in list(rows)[1:]:
            rows[name].append(_against(times[name], times[profilers.get(name, ("glibc",))[0]]))
    table(
        "Nanoseconds added to a malloc and free pair, over its own allocator",
        ["", *_COLUMNS],
        list(rows.values()),
    )


def _with_probes(column: str) -> float:
    subprocess.run([*harness.CLI, "probes", "add"], check=True, capture_output=True)
    try:
        return _pair(column, harness.poireau(25))
    finally:
        subprocess.run([*harness.CLI, "probes", "remove"], check=True, capture_output=True)


def _while_tracing(column: str) -> float:
    size, count, touch = _COLUMNS[column]
    job = [built("pairs"), str(size), str(count), touch, "1", "own"]
    return float(
        harness.run([*harness.CLI, "run", "--source", "perf", "--period", "32M", "--", *job]).output
    )


def probes() -> None:
    if subprocess.run(
        [*harness.CLI, "probes", "list"], check=False, capture_output=True
    ).returncode:
        print("\nperf cannot be used here, so the probes are not timed.")
        return
    setups: dict[str, Callable[[str], float]] = {
        "plain": lambda column: _pair(column, {}),
        "preloaded": lambda column: _pair(column, harness.poireau(25)),
        "probes registered": _with_probes,
        "tracing": _while_tracing,
    }
    columns = list(_COLUMNS)[:3]
    times = [
        interleave({name: partial(how, column) for name, how in setups.items()}, 5)
        for column in columns
    ]
    rows = [
        [name, *(spread(ratios(found[name], found["plain"])) for found in times)] for name in setups
    ]
    table("A pair under perf, at the default period, as a multiple of plain", ["", *columns], rows)


def threads() -> None:
    rows = []
    for count, whose in ((1, "own"), (2, "own"), (64, "own"), (2, "others"), (64, "others")):
        every: dict[str, Settings] = {"glibc": {}}
        every |= {period: harness.poireau(log) for period, log in PERIODS.items()}
        times = interleave(
            {n: partial(_pair, "128 B", s, threads=count, whose=whose) for n, s in every.items()},
            _ROUNDS,
        )
        name = f"{count}, freeing {'their own' if whose == 'own' else 'each other'}"
        rows.append(
            [
                name,
                spread(times["glibc"], 1),
                *(_against(times[p], times["glibc"]) for p in PERIODS),
            ]
        )
    table(
        "Nanoseconds added to a 128 B pair, by threads", ["threads", "glibc alone", *PERIODS], rows
    )


def start_up() -> None:
    def timed(library: str) -> float:
        return float(harness.run([built("starts"), library]).output)

    empty = built("forward", "-shared", "-fPIC")
    times = interleave(
        {"empty": partial(timed, empty), "ours": partial(timed, harness.LIBRARY)}, _ROUNDS
    )
    added = spread(differences(times["ours"], times["empty"]), 0)
    print(
        f"\nStart-up adds {added} microseconds to an empty preload's {spread(times['empty'], 0)}."
    )
