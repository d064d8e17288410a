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

_SECONDS = 0.15
_SIZES = {"128 B": 128, "16 KiB": 2**14}
_IN_PLACE = "preloaded, in place"


def _pairs(size: int, seconds: float, threads: int = 1) -> list[str]:
    return [built("pairs"), str(size), str(seconds), "leave", str(threads), "own"]


def _attach(pid: int, period: str = "auto") -> float:
    """The milliseconds for which it held a thread."""
    command = [*harness.CLI, "attach", str(pid), "--period", period]
    said = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return float(re.findall(r"held for ([\d.]+) ms", said)[0])


def _held(command: list[str]) -> float:
    with harness.start(command) as host:
        try:
            time.sleep(0.3)
            return _attach(host.pid)
        finally:
            host.kill()


def _nanoseconds(size: int, period: str) -> dict[str, float]:
    """All wait for a line, and then share a core."""
    setups = {"glibc": {}, _IN_PLACE: poireau(period, POIREAU_DIVERT="0"), "attached": {}}
    command = [*_pairs(size, _SECONDS), "wait"]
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
    rows = []
    for column, size in _SIZES.items():
        for label, period in PERIODS.items():
            found = [_nanoseconds(size, period) for _ in range(rounds)]
            times = {
                name: [each[name] for each in found] for name in ("glibc", _IN_PLACE, "attached")
            }
            rows.append([f"{column}, at {label}", *(spread(each, 1) for each in times.values())])
            multiples = ratios(times["attached"], times[_IN_PLACE])
            goals.append(target(f"attached over preloaded: {rows[-1][0]}", multiples, 1.05))
    table("Nanoseconds for a malloc and free pair", ["", "glibc", _IN_PLACE, "attached"], rows)
    targets(goals)
