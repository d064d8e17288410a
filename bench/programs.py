"""The cost to real programs, of profiling and of tracing."""

import json
import os
import re
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from glob import glob
from pathlib import Path

from bench import harness
from bench.harness import (
    PERIODS,
    ROOT,
    Settings,
    Usage,
    differences,
    interleave,
    ratios,
    share_a_core,
    spread,
    table,
)

_WORK = ROOT / "bench/work"
_PROGRAMS = {
    "Python": ["/usr/bin/python3", f"{_WORK}/objects.py"],
    "perl": ["perl", f"{_WORK}/hashes.pl"],
    "sqlite3": ["sqlite3", ":memory:", f".read {_WORK}/tables.sql"],
    "g++": ["g++", "-O2", "-S", "-o", "/dev/null", f"{_WORK}/templates.cc"],
    "Redis": ["redis-server", "--port", "0", "--save", "", "--unixsocket"],
}
_REPEATABLE = {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "1", "PERL_HASH_SEED": "1"}
_SETUPS: dict[str, Settings] = {
    "plain": {},
    **{period: harness.poireau(log) for period, log in PERIODS.items()},
    "guards, 32 MiB": harness.poireau(25, POIREAU_GUARD="1"),
}
_PROFILED = list(_SETUPS)[1:]


def _run(name: str, settings: Settings, *before: str) -> Usage:
    socket = harness.scratch(f"{threading.get_ident()}.socket")
    command = [*before, *_PROGRAMS[name], *[socket] * (name == "Redis")]
    process = harness.start(harness.measured(command, _REPEATABLE | settings))
    if name == "Redis":
        while not os.path.exists(socket):
            time.sleep(0.01)
        load = [
            "-n",
            "20000",
            "-r",
            "50000",
            "-P",
            "16",
            "-d",
            "100",
            "-t",
            "set,get,lpush,lpop,hset",
        ]
        harness.run(["redis-benchmark", "-s", socket, "-q", *load])
        harness.run(["redis-cli", "-s", socket, "shutdown", "nosave"])
    return harness.finish(process)


def cpu_and_memory() -> None:
    cpu_rows, memory_rows = [], []
    for name in _PROGRAMS:
        runs = share_a_core({setup: partial(_run, name, s) for setup, s in _SETUPS.items()}, 9)
        cpu = {setup: [usage.cpu for usage in found] for setup, found in runs.items()}
        rss = {setup: [usage.peak_rss for usage in found] for setup, found in runs.items()}
        tracked = "-"
        if name in list(_PROGRAMS)[:3]:
            pairs = {"plain": (), "tracked": ("heaptrack", "-o", harness.scratch("heaptrack"))}
            both = interleave(
                {k: partial(_run, name, {}, *before) for k, before in pairs.items()}, 2
            )
            tracked = spread(ratios(*([u.cpu for u in both[k]] for k in ("tracked", "plain"))), 1)
        cpu_rows.append(
            [name, *(spread(ratios(cpu[s], cpu["plain"]), 3) for s in _PROFILED), tracked]
        )
        added = (spread(differences(rss[s], rss["plain"]), 1) for s in _PROFILED)
        memory_rows.append([name, spread(rss["plain"], 0), *added])
    table(
        "CPU time of real programs, as a multiple of plain", ["", *_PROFILED, "heaptrack"], cpu_rows
    )
    table("MiB added to their peak RSS", ["", "plain, in all", *_PROFILED], memory_rows)


def _instructions(name: str, setup: str) -> int:
    log = harness.scratch(f"{name} {setup}")
    counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--trace-children=yes"]
    counter += ["--cachegrind-out-file=/dev/null", f"--log-file={log}.%p"]
    _run(name, {}, *counter, "env", *(f"{key}={value}" for key, value in _SETUPS[setup].items()))
    texts = (Path(path).read_text() for path in glob(f"{log}.*"))
    found = (number for text in texts for number in re.findall(r"I +refs: +([\d,]+)", text))
    return sum(int(number.replace(",", "")) for number in found)


def instructions() -> None:
    """valgrind gives the tracked heap no room, so this counts the unsampled path alone.

    Redis is left out, since its timers make the count depend on speed.
    """
    rows = []
    with ThreadPoolExecutor(2) as pool:
        for name in list(_PROGRAMS)[:4]:
            plain, profiled = pool.map(partial(_instructions, name), ["plain", "32 MiB"])
            rows.append([name, f"{profiled / plain:.4f}"])
    table("Their instructions, as a multiple of plain", ["", "unsampled calls"], rows)


def _seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def tracing() -> None:
    rows, error_rows, trace = [], [], harness.scratch("job.trace")
    helper = str(ROOT / "poireau-replay")

    def record(name: str) -> Usage:
        Path(trace).unlink(missing_ok=True)
        shim = {"LD_PRELOAD": str(ROOT / "libpoireau-trace.so"), "POIREAU_TRACE": trace}
        return _run(
            name,
            {},
            "sh",
            "-c",
            'POIREAU_TRACE_PID=$$ exec env "$@"',
            "sh",
            *(f"{k}={v}" for k, v in shim.items()),
        )

    def convert() -> None:
        subprocess.run([helper, "convert", trace], stdout=subprocess.DEVNULL, check=True)

    for name in ("Python", "perl"):
        runs = interleave({"traced": partial(record, name), "plain": partial(_run, name, {})}, 5)
        slowdown = ratios(*([usage.cpu for usage in runs[k]] for k in ("traced", "plain")))
        result = json.loads(harness.run([*harness.CLI, "replay", trace, "--format", "json"]).output)
        calls, glibc = result["calls"], result["allocators"][0]
        converting = [calls / 1e6 / _seconds(convert) for _ in range(5)]
        speeds = [calls / 1e6 / glibc[key] for key in ("seconds_low", "seconds", "seconds_high")]
        size = f"{os.path.getsize(trace) / calls:.1f}"
        rows.append(
            [name, f"{calls:,}", spread(slowdown), size, spread(converting, 1), spread(speeds, 1)]
        )
        for trial in result["allocators"]:
            preload = {} if trial is glibc else {"LD_PRELOAD": trial["library"]}
            real, replayed = _run(name, preload).peak_rss, trial["peak_rss_bytes"] / 2**20
            error_rows.append(
                [
                    name,
                    trial["name"],
                    f"{real:.1f}",
                    f"{replayed:.1f}",
                    f"{replayed / real - 1:+.0%}",
                ]
            )
    heading = [
        "",
        "calls",
        "recording, times plain",
        "bytes a call",
        "conversion, M calls/s",
        "replay, M calls/s",
    ]
    table("Trace and replay", heading, rows)
    table(
        "Peak RSS in MiB, really run and replayed",
        ["", "allocator", "real", "replayed", "error"],
        error_rows,
    )
