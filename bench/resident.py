"""What a breakdown of RSS costs the analyzer, and what the mapping hooks cost a host."""

import json
import subprocess
import sys
from collections.abc import Callable
from functools import partial

from bench import harness
from bench.harness import Plan, Settings, Usage, built, ratios, share_a_core, target, targets
from bench.workloads import PROGRAMS
from tools.support import ROOT

_SHAPES = {
    "4 KiB blocks, 131,000 of them free": ["malloc", "4080"],
    "1 MiB blocks": ["malloc", "1048576"],
    "64 KiB mappings": ["mmap", "65536"],
}


def _look(pid: int) -> None:
    command = [sys.executable, f"{ROOT}/scripts/poireau.py", "memory", "--format=json", str(pid)]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    if report["memory_details"]["is_out_of_time"] or report["memory"]["unknown"] > 2**26:
        raise SystemExit(f"the breakdown is not whole: {report['memory']}")


def breakdown(plan: Plan) -> None:
    rows = []
    for name, words in _SHAPES.items():
        pipe = subprocess.PIPE
        with subprocess.Popen([built("resident"), *words], stdin=pipe, stdout=pipe) as host:
            if not host.stdout or not host.stdout.readline():
                raise SystemExit("this section needs 4 GiB of free memory")
            times = [harness.seconds(partial(_look, host.pid)) for _ in range(plan.rounds or 5)]
        rows.append(target(f"seconds for `poireau memory` on 4 GiB in {name}", times, 2, 2))
    targets(rows)


def hooks(plan: Plan) -> None:
    """The baseline has the library but records no mapping, so only the hooks' work differs."""
    classes = harness.scratch("classes")
    subprocess.run(["javac", "-d", classes, ROOT / "bench/work/Churn.java"], check=True)
    java = ["java", "-XX:+UseSerialGC", "-Xbatch", "-cp", classes, "Churn"]
    setups = {
        "off": harness.poireau("auto", POIREAU_MAPPINGS="0"),
        "on": harness.poireau("auto"),
    }
    rows = []
    jobs: dict[str, Callable[[Settings], Usage]] = {
        "node": PROGRAMS["node"],
        "Java": partial(harness.run, java),
    }
    for name, job in jobs.items():
        job({})  # fills the page cache
        runs = share_a_core({n: partial(job, s) for n, s in setups.items()}, plan.rounds or 8)
        off, on = ([usage.cpu for usage in runs[setup]] for setup in setups)
        rows.append(target(f"{name}: CPU with mappings over without", ratios(on, off), 1.01))
    targets(rows)
