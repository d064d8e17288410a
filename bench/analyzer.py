"""The analyzer's speed and memory."""

import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from bench import harness
from bench.harness import CLI, LIBRARY, Plan, interleave, ratios, spread, table, target, targets
from poireau.target import procfs

_EVENTS = 300_000
_MILLION = 1_000_000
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


def perf_text(plan: Plan) -> None:
    short, long = _recording(_EVENTS // 10), _recording(_EVENTS)
    commands = {
        "bare": [sys.executable, "-c", _BARE_LOOP, long],
        "long": [*CLI, long],
        "short": [*CLI, short],
    }
    runs = interleave(
        {name: partial(harness.run, command) for name, command in commands.items()},
        plan.rounds or 5,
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


@contextmanager
def _holding(samples: int, library: str) -> Iterator[int]:
    command = [harness.built("holder", "-O0", "-g"), str(samples)]
    with harness.start(command, harness.poireau("1", library)) as host:
        os.read(host.stdout.fileno() if host.stdout else 0, 1)
        yield host.pid


def _snapshot(cli: list[str], pid: int) -> tuple[float, float, float]:
    """Seconds, peak MiB, and the samples that the report says it read."""
    began = time.perf_counter()
    usage = harness.run([*cli, "snapshot", str(pid)])
    [samples, *_] = re.findall(r"from ([\d,]+) samples", usage.output)
    return time.perf_counter() - began, usage.peak_rss, int(samples.replace(",", ""))


def snapshots(plan: Plan) -> None:
    """Another build is read by the analyzer that lies beside it."""
    hosts = {f"{count:,}": (count, LIBRARY) for count in (10_000, 100_000, _MILLION)}
    hosts |= {other.library: (_MILLION, other.library) for other in plan.others}
    with ExitStack() as stack:
        setups = {
            name: partial(
                _snapshot,
                [sys.executable, str(Path(library).parent / "scripts/poireau.py")],
                stack.enter_context(_holding(count, library)),
            )
            for name, (count, library) in hosts.items()
        }
        runs = interleave(setups, plan.rounds or 3)
    seconds, memory, read = ({n: [run[i] for run in runs[n]] for n in runs} for i in range(3))
    rows = [[n, f"{min(read[n]):,}", spread(seconds[n]), spread(memory[n], 0)] for n in runs]
    table("A text snapshot", ["live samples", "read", "seconds", "peak MiB"], rows)
    ours = f"{_MILLION:,}"
    rows = [target("a million samples, peak MiB", memory[ours], 250, 0)]
    rows += [
        target(f"its time, over that of {name}", ratios(seconds[ours], seconds[name]), 0.25)
        for name in {other.library for other in plan.others}
    ]
    targets(rows)


def idle_watch(plan: Plan) -> None:
    with _holding(10_000, LIBRARY) as pid:
        watch = harness.start([*CLI, "watch", str(pid)])
        time.sleep(4)
        family, shares = procfs.family([watch.pid]), []
        for _ in range(plan.rounds or 5):
            before = _cpu_seconds(family)
            time.sleep(2)
            shares.append((_cpu_seconds(family) - before) / 2 * 100)
        watch.send_signal(signal.SIGINT)
        watch.communicate()
    print(f"\nAn idle watch, with its perf, uses {spread(shares)}% of a core.")
