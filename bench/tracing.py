"""The cost of recording a trace, and the speed and truth of its replay."""

import json
import os
import subprocess
from functools import partial
from pathlib import Path

from bench import harness
from bench.harness import Plan, Usage, interleave, ratios, spread, table
from bench.workloads import run_briefly
from tools.support import CLI, ROOT


def trace_and_replay(plan: Plan) -> None:
    rows, error_rows, trace = [], [], harness.scratch("job.trace")
    rounds = plan.rounds or 5
    helper = str(ROOT / "poireau-replay")

    def record(name: str) -> Usage:
        Path(trace).unlink(missing_ok=True)
        shim = {"LD_PRELOAD": str(ROOT / "libpoireau-trace.so"), "POIREAU_TRACE": trace}
        return run_briefly(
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
        runs = interleave(
            {"traced": partial(record, name), "plain": partial(run_briefly, name, {})}, rounds
        )
        slowdown = ratios(*([usage.cpu for usage in runs[k]] for k in ("traced", "plain")))
        result = json.loads(harness.run([*CLI, "replay", trace, "--format", "json"]).output)
        calls, glibc = result["calls"], result["allocators"][0]
        converting = [calls / 1e6 / harness.seconds(convert) for _ in range(rounds)]
        speeds = [calls / 1e6 / glibc[key] for key in ("seconds_low", "seconds", "seconds_high")]
        size = f"{os.path.getsize(trace) / calls:.1f}"
        rows.append(
            [name, f"{calls:,}", spread(slowdown), size, spread(converting, 1), spread(speeds, 1)]
        )
        for trial in result["allocators"]:
            preload = {} if trial is glibc else {"LD_PRELOAD": trial["library"]}
            real, replayed = run_briefly(name, preload).peak_rss, trial["peak_rss_bytes"] / 2**20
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
