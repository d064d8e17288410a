"""The analyzer's speed and memory."""

import compileall
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path

from bench import harness
from bench.harness import LIBRARY, Plan, interleave, ratios, spread, table, target, targets
from poireau.target import procfs
from tools.support import CLI, ROOT

_EVENTS = 300_000
_MILLION = 1_000_000
_STACKS = 100_000
OURS = "now"
_SERVICE = [sys.executable, str(ROOT / "bench/work/service.py")]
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


def _holding(samples: int, library: str) -> AbstractContextManager[int]:
    command = [harness.built("holder", "-O0", "-g"), str(samples)]
    return _started(command, harness.poireau("1", library))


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


def checkouts() -> dict[str, Path]:
    return {OURS: ROOT, harness.RELEASE: harness.release()}


@cache
def cli(root: Path) -> list[str]:
    """With its bytecode, as any start but the first has it."""
    compileall.compile_dir(root / "scripts", quiet=2)
    return [sys.executable, str(root / "scripts/poireau.py")]


@contextmanager
def _started(command: list[str], settings: harness.Settings) -> Iterator[int]:
    """A host that writes once it is ready, and ends with its input."""
    with harness.start(command, settings) as host:
        os.read(host.stdout.fileno() if host.stdout else 0, 1)
        yield host.pid


def with_stacks(root: Path, *arguments: str) -> AbstractContextManager[int]:
    settings = harness.poireau("1", str(root / "libpoireau.so"))
    return _started([harness.built("stacks", "-O0", "-g"), *arguments], settings)


def _usage_table(title: str, runs: dict[str, list[harness.Usage]]) -> None:
    rows = [
        [name, spread([each.cpu for each in found]), spread([each.peak_rss for each in found], 0)]
        for name, found in runs.items()
    ]
    table(title, ["", "seconds of CPU", "peak MiB"], rows)


def many_stacks(plan: Plan) -> None:
    """Each reads a host with its own library. The old `why` is too slow to run unasked."""
    with ExitStack() as stack:
        setups = {}
        for name, root in checkouts().items():
            pid = str(stack.enter_context(with_stacks(root, str(_STACKS))))
            for command in ("snapshot", "why") if name == OURS or plan.rounds else ("snapshot",):
                setups[f"{command}, {name}"] = partial(harness.run, [*cli(root), command, pid])
        runs = harness.share_a_core(setups, plan.rounds or 2)
    _usage_table(f"{_STACKS:,} stacks, each with one block", runs)
    ours, why, before = (
        [usage.cpu for usage in runs[name]]
        for name in (f"snapshot, {OURS}", f"why, {OURS}", f"snapshot, {harness.RELEASE}")
    )
    memory, why_memory = (
        [usage.peak_rss for usage in runs[f"{name}, {OURS}"]] for name in ("snapshot", "why")
    )
    targets(
        [
            target(f"snapshot's time, over that of {harness.RELEASE}", ratios(ours, before), 0.25),
            target("its peak MiB", memory, 300, 0),
            target("why's time, over snapshot's", ratios(why, ours), 2),
            target("why's memory, over snapshot's", ratios(why_memory, memory), 2),
        ]
    )


def start_and_answer(plan: Plan) -> None:
    """The service is Python's own web server, with the recommended settings."""
    setups = {}
    with ExitStack() as stack:
        for name, root in checkouts().items():
            settings = harness.poireau("auto", str(root / "libpoireau.so"), PYTHONMALLOC="malloc")
            pid = str(stack.enter_context(_started(_SERVICE, settings)))
            commands = {"start": ["snapshot", "--help"], "snapshot": ["snapshot", pid]}
            for title, words in (
                commands | ({"PID": [pid, "--for", "1s"]} if name == OURS else {})
            ).items():
                setups[f"{title}, {name}"] = partial(harness.run, [*cli(root), *words])
        runs = interleave(dict(sorted(setups.items())), plan.rounds or 3)
    _usage_table("The start, and the answer on a small service", runs)
    targets([target("poireau PID, seconds of CPU", [u.cpu for u in runs[f"PID, {OURS}"]], 1)])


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
