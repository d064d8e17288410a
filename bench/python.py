"""What Python frames and small objects cost a Flask service, beside memray."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import cache, partial

from bench import harness
from bench.harness import Plan, Settings, Usage
from poireau.target import procfs
from tools.support import ROOT

_PYTHON = "/usr/bin/python3"
_PACKAGES = ("flask==3.1.2", "gunicorn==23.0.0", "memray==1.19.1")
_REQUESTS, _ROUNDS = 2500, 6
_PERIOD = "512K"


@cache
def _packages() -> str:
    folder = harness.scratch("python")
    pip = [sys.executable, "-m", "pip", "--python", _PYTHON, "install", "--quiet"]
    subprocess.run([*pip, "--target", folder, *_PACKAGES], check=True)
    return folder


def _serve(settings: Settings, before: Sequence[str] = ()) -> Usage:
    """The server's CPU, from its start to its end."""
    with tempfile.TemporaryDirectory(dir=harness.SCRATCH.name) as folder:
        socket = os.path.join(folder, "socket")
        command = [_PYTHON, "-B", *(word.format(folder) for word in before), "-m", "gunicorn"]
        command += [f"--bind=unix:{socket}", f"--chdir={ROOT}/field/services", "shop:app"]
        common = {"PYTHONPATH": _packages(), "PYTHONHASHSEED": "1"}
        server = harness.start(harness.measured(command, common | settings))
        while not os.path.exists(socket):
            if server.poll() is not None:
                raise SystemExit(f"{command} ended with status {server.returncode}")
            time.sleep(0.05)
        try:
            pages = f"http://shop/page.html?item=[1-{_REQUESTS}]"
            harness.run(["curl", "--fail", "--fail-early", "--unix-socket", socket, pages])
        finally:
            os.kill(procfs.family([server.pid])[1], signal.SIGTERM)
        return harness.finish(server)


def flask_service(plan: Plan) -> None:
    _packages()
    ours = partial(harness.poireau, _PERIOD)
    memray = ("-m", "memray", "run", "--quiet", "--follow-fork", "--output={}/memray")
    setups = {
        "plain": partial(_serve, {}),
        "native frames only": partial(_serve, ours(POIREAU_LANGUAGES="0")),
        "Python frames": partial(_serve, ours()),
        "frames and small objects": partial(_serve, ours(POIREAU_PYTHON_OBJECTS="1")),
        "memray": partial(_serve, {}, memray),
        "memray with small objects": partial(_serve, {}, (*memray, "--trace-python-allocators")),
    }
    results = harness.share_a_core(setups, plan.rounds or _ROUNDS)
    cpu = {name: [usage.cpu for usage in usages] for name, usages in results.items()}
    harness.table(
        f"gunicorn and Flask, {_REQUESTS:,} requests, at a period of {_PERIOD}",
        ["", "CPU, as a ratio to plain"],
        [[name, harness.spread(harness.ratios(cpu[name], cpu["plain"]), 3)] for name in cpu][1:],
    )
    frames = harness.ratios(cpu["Python frames"], cpu["native frames only"])
    objects = harness.ratios(cpu["frames and small objects"], cpu["Python frames"])
    harness.targets(
        [
            harness.target("Python frames, to native frames only", frames, 1.01),
            harness.target("small objects, to Python frames", objects, 1.05),
        ]
    )
