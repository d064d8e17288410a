"""How long `poireau attach` holds a thread, and what the host pays afterwards."""

import os
import random
import re
import subprocess
import time
from contextlib import ExitStack
from functools import partial

from bench import harness
from bench.harness import PERIODS, Plan, built, poireau, ratios, spread, table, target, targets
from tools.support import CLI, ROOT

_SECONDS = 0.15
_PAIRS = [*((128, label) for label in PERIODS), (2**14, "512 KiB")]
# The line comes before the work, and the CPU time after it.
_PERL = """use Time::HiRes 'clock'; <STDIN>; $began = clock;
    open $quiet, '>', \\$said; select $quiet; do shift or die; print STDOUT clock - $began"""
_SETUPS = ("glibc", "preloaded, in place", "attached")


def _pairs(size: int, seconds: float, threads: int = 1) -> list[str]:
    return [built("pairs"), str(size), str(seconds), "leave", str(threads), "own"]


def _attach(pid: int, period: str = "auto") -> float:
    """The milliseconds for which it held a thread."""
    command = [*CLI, "attach", str(pid), "--period", period]
    said = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return float(re.findall(r"held for ([\d.]+) ms", said)[0])


def _held(command: list[str]) -> float:
    with harness.start(command) as host:
        try:
            time.sleep(0.3)
            return _attach(host.pid)
        finally:
            host.kill()


def _costs(command: list[str], period: str) -> dict[str, float]:
    """All wait for a line, then share a core, and print what their work cost."""
    setups = dict(zip(_SETUPS, ({}, poireau(period, POIREAU_DIVERT="0"), {}), strict=True))
    with ExitStack() as stack:
        order = random.sample(list(setups), len(setups))
        hosts = {name: stack.enter_context(harness.start(command, setups[name])) for name in order}
        _attach(hosts["attached"].pid, period)
        for host in hosts.values():
            os.sched_setaffinity(host.pid, {max(os.sched_getaffinity(0))})
        for host in hosts.values():
            print(file=host.stdin, flush=True)
        return {name: float(host.communicate()[0]) for name, host in hosts.items()}


def attach(plan: Plan) -> None:
    rounds = plan.rounds or 7
    hosts = {
        "C, two threads in malloc": _pairs(128, 60, 2),
        "Python, busy": ["/usr/bin/python3", "-c", "while True: bytes(1000)"],
        "node, on a timer": ["node", "-e", "setInterval(() => Buffer.alloc(1e4), 1)"],
        "Redis, idle": ["redis-server", "--port", "0", "--unixsocket", "redis.sock"],
    }
    held = harness.interleave({name: partial(_held, each) for name, each in hosts.items()}, rounds)
    goals = [target(f"ms that a thread is held: {name}", held[name], 100, 1) for name in held]
    works = {
        f"ns for a pair of {size:,} B, at {label}": ([*_pairs(size, _SECONDS), "wait"], label)
        for size, label in _PAIRS
    }
    script = str(ROOT / "bench/work/hashes.pl")
    works["seconds of perl, at 512 KiB"] = (["perl", "-e", _PERL, script, "2"], "512 KiB")
    rows = []
    for work, (command, label) in works.items():
        found = [_costs(command, PERIODS[label]) for _ in range(rounds)]
        costs = [[each[name] for each in found] for name in _SETUPS]
        rows.append([work, *map(spread, costs)])
        goals.append(target(f"attached over preloaded: {work}", ratios(costs[2], costs[1]), 1.05))
    table("An attached host and a preloaded one", ["", *_SETUPS], rows)
    targets(goals)
