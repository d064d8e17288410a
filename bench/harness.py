"""Runs set-ups in turn, round after round, and prints medians with their spread."""

import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from glob import glob
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple, TypeVar

ROOT = Path(__file__).resolve().parents[1]
LIBRARY = str(ROOT / "libpoireau.so")
CLI = [sys.executable, str(ROOT / "scripts/poireau.py")]
SCRATCH = tempfile.TemporaryDirectory(prefix="poireau-bench-")
PERIODS = {"32 MiB": 25, "512 KiB": 19}

Settings = dict[str, str]
_Result = TypeVar("_Result")


class Usage(NamedTuple):
    cpu: float
    peak_rss: float  # MiB
    output: str


def scratch(name: str) -> str:
    return os.path.join(SCRATCH.name, name)


@cache
def built(name: str, *flags: str) -> str:
    target = scratch(name + "".join(flags))
    source = ROOT / f"bench/{name}.c"
    subprocess.run(
        ["cc", "-O2", "-fno-builtin", "-pthread", *flags, source, "-o", target], check=True
    )
    return target


_USAGE = built("usage")


def installed(pattern: str) -> str:
    return sorted(glob(f"/usr/lib/*/{pattern}"))[0]


def poireau(log_period: int, **extra: str) -> Settings:
    return {"LD_PRELOAD": LIBRARY, "POIREAU_SAMPLE_PERIOD_BYTES": str(2**log_period), **extra}


def finish(process: subprocess.Popen[str]) -> Usage:
    output, _, usage = process.communicate()[0].rpartition("usage ")
    if process.returncode:
        raise SystemExit(f"{process.args!r} failed with status {process.returncode}")
    cpu, peak_rss = map(float, usage.split())
    return Usage(cpu, peak_rss, output)


def start(command: Sequence[str], settings: Settings | None = None) -> subprocess.Popen[str]:
    return subprocess.Popen(
        command,
        env=os.environ | (settings or {}),
        cwd=SCRATCH.name,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )


def measured(command: Sequence[str], settings: Settings | None = None) -> list[str]:
    """The command line that finish() needs."""
    return [
        _USAGE,
        *(f"{key}={value}" for key, value in (settings or {}).items()),
        "--",
        *command,
    ]


def run(command: Sequence[str], settings: Settings | None = None) -> Usage:
    return finish(start(measured(command, settings)))


def interleave(
    setups: Mapping[str, Callable[[], _Result]], rounds: int
) -> dict[str, list[_Result]]:
    results: dict[str, list[_Result]] = {name: [] for name in setups}
    for number in range(rounds):
        for name in reversed(list(setups)) if number % 2 else setups:
            results[name].append(setups[name]())
    return results


def share_a_core(
    setups: Mapping[str, Callable[[], _Result]], rounds: int
) -> dict[str, list[_Result]]:
    """The scheduler interleaves them, so a change in the machine's speed hits all alike."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    results: dict[str, list[_Result]] = {name: [] for name in setups}
    with ThreadPoolExecutor(len(setups)) as pool:
        for _ in range(rounds):
            started = {
                name: pool.submit(setups[name]) for name in random.sample(list(setups), len(setups))
            }
            for name, future in started.items():
                results[name].append(future.result())
    os.sched_setaffinity(0, cores)
    return results


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median, and half the distance between the quartiles."""
    low, _, high = quantiles(values, method="inclusive")
    return f"{median(values):,.{digits}f} ±{(high - low) / 2:,.{digits}f}"


def ratios(values: Sequence[float], baseline: Sequence[float]) -> list[float]:
    return [value / base for value, base in zip(values, baseline, strict=True)]


def differences(values: Sequence[float], baseline: Sequence[float]) -> list[float]:
    return [value - base for value, base in zip(values, baseline, strict=True)]


def table(title: str, heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(f"\n{title}\n")
    for row in (heading, ["---"] * len(heading), *rows):
        print("| " + " | ".join(row) + " |", flush=True)
