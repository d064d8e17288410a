"""Runs set-ups in turn, round after round, and prints medians with their spread."""

import os
import random
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import median, quantiles
from typing import Any, NamedTuple, TypeVar

from tools import support
from tools.support import ROOT

LIBRARY = str(support.LIBRARY)
SCRATCH = tempfile.TemporaryDirectory(prefix="poireau-bench-")
os.chmod(SCRATCH.name, 0o755)  # PostgreSQL does not run as root
PERIODS = {"32 MiB": "32M", "512 KiB": "512K", "auto": "auto"}
RELEASE = "84f72c1"  # the last one, which the costs are set beside
SHIM = "a shim that only forwards"
_BUILDING = threading.Lock()

Settings = dict[str, str]
_Result = TypeVar("_Result")


class Build(NamedTuple):
    """Another build of the library, to set beside this one."""

    period: str
    library: str

    @property
    def name(self) -> str:
        return f"{self.library}, {self.period}"


@dataclass(frozen=True)
class Plan:
    rounds: int | None
    programs: Sequence[str]
    others: Sequence[Build]

    def other_settings(self) -> dict[str, Settings]:
        return {other.name: poireau(*other) for other in self.others}


class Usage(NamedTuple):
    cpu: float
    peak_rss: float  # MiB
    output: str


def scratch(name: str) -> str:
    return os.path.join(SCRATCH.name, name)


@cache
def built(name: str, *flags: str) -> str:
    command = ["cc", "-O2", "-fno-builtin", "-pthread", *flags, ROOT / f"bench/{name}.c"]
    return str(support.compiled(command, SCRATCH.name, name))


@cache
def release() -> Path:
    """A built checkout of RELEASE."""
    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    archive = subprocess.run(
        ["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=False
    )
    if archive.returncode:
        raise SystemExit(f"this needs commit {RELEASE}. Run: git fetch --unshallow")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    subprocess.run(["./make.sh"], cwd=folder, check=True)
    return folder


def released_library() -> str:
    return str(release() / "libpoireau.so")


def installed(pattern: str) -> str:
    return support.system_libraries(pattern)[0]


@cache
def _readable_copy(library: str) -> str:
    folder = tempfile.mkdtemp(dir=SCRATCH.name)
    os.chmod(folder, 0o755)
    return shutil.copy(library, folder)


def poireau(period: str, library: str = LIBRARY, **extra: str) -> Settings:
    return {"LD_PRELOAD": _readable_copy(library), "POIREAU_SAMPLE_PERIOD_BYTES": period, **extra}


def shim() -> Settings:
    return {"LD_PRELOAD": built("forward", "-shared", "-fPIC", "-fno-plt", "-DFORWARD")}


def jemalloc(log_period: int | None = None) -> Settings:
    profiler = {"MALLOC_CONF": f"prof:true,lg_prof_sample:{log_period}"} if log_period else {}
    return {"LD_PRELOAD": installed("libjemalloc.so.2"), **profiler}


def finish(process: subprocess.Popen[str]) -> Usage:
    output, _, usage = process.communicate()[0].rpartition("usage ")
    if process.returncode:
        raise SystemExit(f"{process.args!r} failed with status {process.returncode}")
    cpu, peak_rss = map(float, usage.split())
    return Usage(cpu, peak_rss, output)


def start(
    command: Sequence[str], settings: Settings | None = None, **options: Any
) -> subprocess.Popen[str]:
    return subprocess.Popen(
        command,
        env=os.environ | (settings or {}),
        cwd=SCRATCH.name,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        **options,
    )


def measured(command: Sequence[str], settings: Settings | None = None) -> list[str]:
    """The command line that finish() needs."""
    with _BUILDING:  # the first calls may come from several threads
        usage = built("usage")
    return [
        usage,
        *(f"{key}={value}" for key, value in (settings or {}).items()),
        "--",
        *command,
    ]


def run(command: Sequence[str], settings: Settings | None = None) -> Usage:
    return finish(start(measured(command, settings)))


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def interleave(
    setups: Mapping[str, Callable[[], _Result]], rounds: int
) -> dict[str, list[_Result]]:
    results: dict[str, list[_Result]] = {name: [] for name in setups}
    for number in range(rounds):
        for name in reversed(list(setups)) if number % 2 else setups:
            results[name].append(setups[name]())
    return results


def ask_in_turn(
    commands: Mapping[str, Sequence[str]],
    settings: Settings,
    ask: Callable[[subprocess.Popen[str]], _Result],
    rounds: int,
) -> dict[str, list[_Result]]:
    """Starts hosts that each print a line once they have built their heap."""
    with ExitStack() as stack:
        hosts = {
            name: stack.enter_context(start(each, settings)) for name, each in commands.items()
        }
        if not all(host.stdout and host.stdout.readline() for host in hosts.values()):
            raise SystemExit("a host did not start. This section needs 5 GiB of free memory")
        return interleave({name: partial(ask, host) for name, host in hosts.items()}, rounds)


def share_a_core(
    setups: Mapping[str, Callable[[], _Result]], rounds: int
) -> dict[str, list[_Result]]:
    """The scheduler interleaves them, so a change in the machine's speed hits all alike.

    Two rounds run at a time, each on a core of its own.
    """
    cores = sorted(os.sched_getaffinity(0))[-2:]

    def one_round() -> dict[str, _Result]:
        with ThreadPoolExecutor(len(setups)) as pool:
            order = random.sample(list(setups), len(setups))
            started = {name: pool.submit(setups[name]) for name in order}
            return {name: future.result() for name, future in started.items()}

    def take_a_core() -> None:
        os.sched_setaffinity(0, {cores.pop()})  # for this thread, and whatever it starts

    with ThreadPoolExecutor(len(cores), initializer=take_a_core) as lanes:
        found = [future.result() for future in [lanes.submit(one_round) for _ in range(rounds)]]
    return {name: [results[name] for results in found] for name in setups}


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


def target(quantity: str, values: Sequence[float], most: float, digits: int = 3) -> list[str]:
    """A row for targets(). It is too close to call when the limit is within the spread."""
    low, _, high = quantiles(values, method="inclusive")
    outcome = "met" if median(values) <= most else "**missed**"
    close = ", within the spread" if abs(median(values) - most) < (high - low) / 2 else ""
    return [quantity, spread(values, digits), f"{most:,.{digits}f}", outcome + close]


def targets(rows: Sequence[Sequence[str]]) -> None:
    table("Targets", ["", "measured", "at most", ""], rows)
