"""`watch` and `doctor` with the real perf of Debian 11 and of Debian 13."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from field import debian
from field.harness import Check
from tools.support import CLI, LIBRARY


def _watch(pid: int, settings: dict[str, str]) -> tuple[str, int]:
    """What it says on attaching, and how many samples it reports on Ctrl-C."""
    with subprocess.Popen(
        ["timeout", "-s", "KILL", "20", *CLI, "watch", str(pid), "--format", "json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=settings,
        text=True,
    ) as watch:
        said = ""
        while watch.stderr and "attached" not in said and (line := watch.stderr.readline()):
            said += line
        watch.send_signal(signal.SIGINT)
        report = watch.communicate()[0]
    return " ".join(said.split()), 0 if watch.returncode else json.loads(report)["samples"]


def watch_and_doctor() -> Iterator[Check]:
    profiled = {"LD_PRELOAD": str(LIBRARY), "POIREAU_SAMPLE_PERIOD_BYTES": "1"}
    for release, program, is_usable in (("11", "perf_5.10", False), ("13", "perf", True)):
        root = debian.system(release)
        with (
            tempfile.TemporaryDirectory() as place,
            subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=os.environ | profiled) as host,
        ):
            settings = os.environ | {
                "PERF": str(debian.wrapped(root, program, Path(place, "perf")))
            }
            doctor = subprocess.run(
                [*CLI, "doctor"], env=settings, capture_output=True, text=True, check=False
            )
            said, samples = _watch(host.pid, settings)
        verdict = next(line for line in doctor.stdout.splitlines() if "  recording  " in line)
        expected = "through perf" if is_usable else "Following the ledger instead"
        held = verdict.startswith("ok") if is_usable else "control commands" in verdict
        yield Check(f"doctor with Debian {release}'s perf", held, " ".join(verdict.split()))
        yield Check(f"watch with Debian {release}'s perf", expected in said and samples > 0, said)
