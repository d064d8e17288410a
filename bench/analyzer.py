"""The analyzer's speed and memory, and the verdict's error rates."""

import os
import signal
import sys
import time
from functools import partial
from pathlib import Path

from bench import harness, simulation
from bench.harness import CLI, interleave, ratios, spread, table
from poireau.system import procfs

_EVENTS = 300_000
_BARE_LOOP = "import sys\nfor line in open(sys.argv[1]): pass"


def _recording(events: int) -> str:
    """200 stacks of 20 frames, and about 1,000 samples live at a time."""
    stacks = [
        "".join(
            f"\t    {4096 + depth:12x} function_{site}_{depth}+0x1d (/opt/service/bin/service)\n"
            for depth in range(20)
        )
        for site in range(200)
    ]
    with open(path := harness.scratch(f"{events}.txt"), "w") as file:
        for number in range(events):
            frees = number > 2000 and number % 2
            kind, identifier = ("free", number - 1999) if frees else ("malloc", number + 2)
            file.write(
                f"service 41/41 [001] {100 + number / 1e3:.6f}: sdt_libpoireau:{kind}: "
                "(7f5a9c0018cb) "
                f"arg1={identifier} arg2={2**40 + 64 * identifier} arg3=4000 arg4=524288 "
                "arg5=4503599627370\n"
                f"{stacks[number // 2 % 200]}\n"
            )
    return path


def perf_text() -> None:
    short, long = _recording(_EVENTS // 10), _recording(_EVENTS)
    commands = {
        "bare": [sys.executable, "-c", _BARE_LOOP, long],
        "long": [*CLI, long],
        "short": [*CLI, short],
    }
    runs = interleave(
        {name: partial(harness.run, command) for name, command in commands.items()}, 5
    )
    cpu = {name: [usage.cpu for usage in found] for name, found in runs.items()}
    memory = ratios(*([usage.peak_rss for usage in runs[name]] for name in ("long", "short")))
    print(
        f"\nperf text takes {spread(ratios(cpu['long'], cpu['bare']))} times a bare loop over its "
        "lines,"
    )
    print(f"at {spread([_EVENTS / seconds for seconds in cpu['long']], 0)} events a second.")
    print(f"Ten times the events take {spread(memory)} times the memory.")
    os.unlink(long)


def _cpu_seconds(pids: list[int]) -> float:
    files = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in files) / 1e9


def snapshots() -> None:
    counts = (10_000, 100_000, 1_000_000)
    hosts = [
        harness.start([harness.built("holder", "-O0", "-g"), str(n)], harness.poireau(0))
        for n in counts
    ]
    for host in hosts:
        os.read(host.stdout.fileno() if host.stdout else 0, 1)
    setups = {
        f"{n:,}": partial(harness.run, [*CLI, "snapshot", str(host.pid)])
        for n, host in zip(counts, hosts, strict=True)
    }
    runs = interleave(setups, 3)
    rows = [
        [name, spread([u.cpu for u in found]), spread([u.peak_rss for u in found], 0)]
        for name, found in runs.items()
    ]
    table("A snapshot", ["live samples", "CPU seconds", "MiB"], rows)
    watch = harness.start([*CLI, "watch", str(hosts[0].pid)])
    time.sleep(4)
    family, shares = procfs.family([watch.pid]), []
    for _ in range(5):
        before = _cpu_seconds(family)
        time.sleep(2)
        shares.append((_cpu_seconds(family) - before) / 2 * 100)
    print(f"\nAn idle watch, with its perf, uses {spread(shares)}% of a core.")
    watch.send_signal(signal.SIGINT)
    for process in (watch, *hosts):
        process.communicate()


def verdicts() -> None:
    counts = (30, 100, 1000)
    kinds = simulation.LEAKS | simulation.OTHERS
    found = [simulation.rates(kinds, count, 500) for count in counts]
    rows = [[name, *(f"{rates[name]:.1%}" for rates in found)] for name in kinds]
    table("Sites called growing, from ages alone", ["", *(f"{n:,} samples" for n in counts)], rows)
