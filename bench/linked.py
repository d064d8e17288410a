"""The cost of an unsampled pair with the sampler linked in, and on musl."""

import shlex
import subprocess
from functools import partial
from statistics import median

from bench import harness
from bench.harness import Plan, Settings, differences, ratios, spread, table, target
from tools.support import CLI, ROOT

_PERIOD = {"POIREAU_SAMPLE_PERIOD_BYTES": "32M"}
_PROFILER = "jemalloc's profiler"


def _built(name: str, compiler: str, source: str, *flags: str) -> str:
    program = harness.scratch(name)
    options = ["-O2", "-fno-builtin", "-pthread", "-o", program]
    subprocess.run([compiler, ROOT / "bench" / source, *options, *flags], check=True)
    return program


def _link_flags(*options: str) -> list[str]:
    return shlex.split(subprocess.check_output([*CLI, "lib", "--link-flags", *options], text=True))


def _nanoseconds(program: str, settings: Settings) -> float:
    return float(harness.run([program, "128", "0.12", "leave", "1", "own"], settings).output)


def _times(plan: Plan, setups: dict[str, tuple[str, Settings]]) -> dict[str, list[float]]:
    runs = {name: partial(_nanoseconds, *setup) for name, setup in setups.items()}
    return harness.share_a_core(runs, plan.rounds or 20)


def _show(title: str, times: dict[str, list[float]]) -> dict[str, list[float]]:
    """Returns what each adds to the first."""
    base = next(iter(times.values()))
    added = {name: differences(values, base) for name, values in times.items()}
    rows = [[name, spread(times[name]), spread(added[name])] for name in times]
    table(title, ["", "ns", "added"], rows)
    return added


def pairs(plan: Plan) -> None:
    jemalloc = ["-l:libjemalloc_pic.a", "-lm"]
    plain = _built("plain", "cc", "pairs.c", *jemalloc)
    inlined = ["-include", str(ROOT / "bench/reported.h"), *_link_flags()]
    ours = {
        "poireau.h": _built("inlined", "cc", "pairs.c", *inlined, *jemalloc),
        "--wrap malloc": _built("wrap", "cc", "pairs.c", *_link_flags("--wrap=malloc"), *jemalloc),
    }
    setups: dict[str, tuple[str, Settings]] = {"jemalloc": (plain, {})}
    setups |= {name: (program, _PERIOD) for name, program in ours.items()}
    setups[_PROFILER] = (plain, {"MALLOC_CONF": "prof:true,lg_prof_sample:25"})
    added = _show("A pair of 128 B over a linked-in jemalloc, at 32 MiB", _times(plan, setups))
    most = max(1, median(added[_PROFILER]))
    rows = [target(f"{name}: ns added", added[name], most, 2) for name in ours]

    host = _built("musl", "musl-gcc", "pairs.c", str(ROOT / "bench/neighbours.c"))
    shim = _built("shim.so", "musl-gcc", "next.c", "-shared", "-fPIC", "-fno-plt")
    setups = {"musl": (host, {}), "a shim that only forwards": (host, {"LD_PRELOAD": shim})}
    times = _times(plan, setups | {"Poireau": (host, harness.poireau("32M"))})
    _show("A pair of 128 B on musl, at 32 MiB", times)
    over_shim = ratios(times["Poireau"], times["a shim that only forwards"])
    harness.targets([*rows, target("musl: over the shim", over_shim, 1.15)])
