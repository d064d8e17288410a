"""The real programs. Each does a fixed piece of work, of about two seconds."""

import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from glob import glob
from pathlib import Path
from typing import Any

from bench import harness
from bench.harness import Settings, Usage
from poireau.target import procfs
from tools.support import ROOT

_WORK = ROOT / "bench/work"
_REPEATABLE = {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "1", "PERL_HASH_SEED": "1"}
_NOBODY = 65534
_UNPRIVILEGED: dict[str, Any] = {} if os.geteuid() else {"user": _NOBODY, "group": _NOBODY}
_BRIEF_SHARE = 8
_INITIALISING = threading.Lock()

# From a number of turns to a command, and the turns of a whole run.
SCRIPTS: dict[str, tuple[Callable[[int], list[str]], int]] = {
    "Python": (lambda turns: ["/usr/bin/python3", f"{_WORK}/objects.py", str(turns)], 26),
    "perl": (lambda turns: ["perl", f"{_WORK}/hashes.pl", str(turns)], 10),
    "sqlite3": (lambda turns: ["sqlite3", ":memory:", *[f".read {_WORK}/tables.sql"] * turns], 8),
}
# Left to itself, V8 collects by the wall clock, which stretches on a shared core.
_NODE = ["node", "--single-threaded", "--predictable-gc-schedule", f"{_WORK}/replies.js", "64"]
_COMPILER = ["g++", "-O0", "-S", "-o", "/dev/null", f"{_WORK}/templates.cc"]


def _job(command: Sequence[str], settings: Settings, *before: str) -> Usage:
    return harness.run([*before, *command], _REPEATABLE | settings)


def run_briefly(name: str, settings: Settings, *before: str) -> Usage:
    """A script, for tools that slow it manyfold."""
    command, turns = SCRIPTS[name]
    return _job(command(turns // _BRIEF_SHARE), settings, *before)


def _wait_until(ready: Callable[[], bool], server: subprocess.Popen[str]) -> None:
    deadline = time.monotonic() + 60
    while not ready():
        if time.monotonic() > deadline:
            for pid in procfs.family([server.pid]):
                os.kill(pid, signal.SIGKILL)
        if server.poll() is not None:
            raise SystemExit(f"{server.args!r} ended with status {server.returncode}")
        time.sleep(0.02)


def _redis(settings: Settings) -> Usage:
    socket = os.path.join(tempfile.mkdtemp(dir=harness.SCRATCH.name), "socket")
    command = ["redis-server", "--port", "0", "--save", "", "--unixsocket", socket]
    server = harness.start(harness.measured(command, settings))
    _wait_until(lambda: os.path.exists(socket), server)
    # With one client, the server reads the same batches in every run.
    load = "-q -c 1 -P 100 -n 400000 -r 50000 -d 100 -t set,get,lpush,lpop,hset"
    try:
        harness.run(["redis-benchmark", "-s", socket, *load.split()])
    finally:
        harness.run(["redis-cli", "-s", socket, "shutdown", "nosave"])
    return harness.finish(server)


def _postgres_tool(name: str) -> str:
    return sorted(glob(f"/usr/lib/postgresql/*/bin/{name}"))[-1]


def _database_folder() -> str:
    folder = tempfile.mkdtemp(dir=harness.SCRATCH.name)
    os.chown(folder, _UNPRIVILEGED.get("user", -1), -1)
    return folder


@cache
def _empty_database() -> str:
    folder = _database_folder()
    command = [_postgres_tool("initdb"), "--no-sync", "--auth=trust", "--username=bench", folder]
    harness.finish(harness.start(harness.measured(command), **_UNPRIVILEGED))
    return folder


def _postgres(settings: Settings) -> Usage:
    """The server's CPU includes its children's. Its peak RSS is that of the largest."""
    folder = _database_folder()
    with _INITIALISING:
        empty = _empty_database()
    subprocess.run(["cp", "-a", f"{empty}/.", folder], check=True)
    command = [_postgres_tool("postgres"), "-D", folder, "-k", folder, "-h", "", "-F"]
    command += ["--autovacuum=off", "--jit=off"]
    server = harness.start(harness.measured(command, settings), **_UNPRIVILEGED)
    status = Path(folder, "postmaster.pid")
    _wait_until(lambda: status.exists() and "\nready" in status.read_text(), server)
    load = ["--no-vacuum", "--connect", "--transactions=80", f"--file={_WORK}/reports.sql"]
    try:
        harness.run([_postgres_tool("pgbench"), "-h", folder, "-U", "bench", *load, "postgres"])
    finally:
        os.kill(int(status.read_text().split()[0]), signal.SIGINT)
    usage = harness.finish(server)
    shutil.rmtree(folder)
    return usage


PROGRAMS: dict[str, Callable[[Settings], Usage]] = {
    **{name: partial(_job, command(turns)) for name, (command, turns) in SCRIPTS.items()},
    "g++": partial(_job, _COMPILER),
    "node": partial(_job, _NODE),
    "Redis": _redis,
    "PostgreSQL": _postgres,
}
