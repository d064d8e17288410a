"""What sampling the Java and JavaScript heaps costs a web service, beside the runtimes' own tools.

The set-ups of a round run side by side, and get the same requests in turn.
"""

import http.client
import os
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from bench import harness
from bench.harness import Plan, Settings
from field import looks, web_services

_ROUNDS = 8
_WARM_UP_SECONDS, _SECONDS_A_ROUND = 25, 5
_BATCH = 20
_OURS = "with its heap"
_RECORDING = "-XX:StartFlightRecording=settings=profile,path-to-gc-roots=false"


class _Setup(NamedTuple):
    flags: list[str]
    settings: Settings


def _cpu(pid: int) -> float:
    """Of the threads that are alive, but for the JIT's, whose work comes in bursts."""
    threads = Path(f"/proc/{pid}/task").iterdir()
    working = (each for each in threads if "Compiler" not in (each / "comm").read_text())
    return sum(int((each / "schedstat").read_text().split()[0]) for each in working) / 1e9


def _load(connections: Mapping[str, http.client.HTTPConnection], seconds: float) -> None:
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        for connection in connections.values():
            for item in range(_BATCH):
                connection.request("GET", f"/page.html?item={item}")
                if not connection.getresponse().read():
                    raise SystemExit("a service gave an empty reply")


def _measure(name: str, other: str, flag: str, rounds: int) -> dict[str, list[float]]:
    service = web_services.SERVICES[name]()
    ours = looks.recommended(service.runtime)
    setups = {
        "plain": _Setup([], {}),
        "native memory only": _Setup([], ours | {"POIREAU_COLLECTED_HEAP": "0"}),
        _OURS: _Setup([], ours),
        other: _Setup([flag], {}),
    }
    with ExitStack() as stack:
        pids, connections = {}, {}
        for title, (flags, settings) in setups.items():
            port = web_services.free_port()
            command = [service.command[0], *flags, *service.command[1:], str(port)]
            host = subprocess.Popen(
                command,
                env=os.environ | service.environment | settings,
                cwd=harness.SCRATCH.name,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            stack.enter_context(host)
            stack.callback(host.send_signal, signal.SIGTERM)
            web_services.wait_until_listening(host.poll, port)
            pids[title], connections[title] = (
                host.pid,
                http.client.HTTPConnection("127.0.0.1", port),
            )
        _load(connections, _WARM_UP_SECONDS)
        used: dict[str, list[float]] = {title: [] for title in setups}
        for _ in range(rounds):
            before = {title: _cpu(pid) for title, pid in pids.items()}
            _load(connections, _SECONDS_A_ROUND)
            for title, pid in pids.items():
                used[title].append(_cpu(pid) - before[title])
    return {title: harness.ratios(used[title], used["plain"]) for title in list(setups)[1:]}


def web_services_cost(plan: Plan) -> None:
    targets = []
    for name, other, flag in (
        ("Spring Boot", "JFR, settings=profile", _RECORDING),
        ("Express", "--heap-prof", "--heap-prof"),
    ):
        ratios = _measure(name, other, flag, plan.rounds or _ROUNDS)
        rows = [[title, harness.spread(each, 3)] for title, each in ratios.items()]
        harness.table(f"{name}, with the period `auto`", ["", "CPU, as a ratio to plain"], rows)
        targets.append(harness.target(f"{name}, {_OURS}", ratios[_OURS], 1.02))
    harness.targets(targets)
