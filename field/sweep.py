"""Every program of a Debian system behaves the same with the library as without it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path

from field import allocators, debian
from field.harness import Check
from field.reports import profile
from field.sandbox import PRELOAD, SHARED, Outcome, Sandbox, Settings, sandbox
from tools.support import TrialError

_ESSENTIAL = {"curl", "gdb", "gpg", "ls", "psql", "wget"}
_FEWEST_PROGRAMS, _MOST_FAULTS, _REPEATS = 400, 3, 10
_PLAIN_SECONDS, _PROFILED_SECONDS = 4, 30

Runner = Callable[[Sequence[str], Settings, float], Outcome]


@dataclass
class Tally:
    same: list[str] = field(default_factory=list)
    varying: list[str] = field(default_factory=list)  # only their status is compared
    endless: list[str] = field(default_factory=list)  # even without the library
    faults: list[str] = field(default_factory=list)

    @property
    def holds(self) -> bool:
        return not self.faults and set(self.same) >= _ESSENTIAL

    def __str__(self) -> str:
        parts = [f"{len(self.same)} the same"]
        for label, names in (("vary by themselves", self.varying), ("never end", self.endless)):
            if names:
                parts.append(f"{len(names)} {label} ({' '.join(names)})")
        if len(self.faults) >= _MOST_FAULTS:
            parts.append("stopped early")
        return "\n          ".join([", ".join(parts), *self.faults])


def at_both_periods(preload: str) -> dict[str, Settings]:
    return {
        "the default period": {"LD_PRELOAD": preload},
        "1 byte": {"LD_PRELOAD": preload, "POIREAU_SAMPLE_PERIOD_BYTES": "1"},
    }


def compare(
    run: Runner, programs: Sequence[str], plain: Settings, trials: dict[str, Settings]
) -> Tally:
    tally = Tally()
    for program in programs:
        if len(tally.faults) >= _MOST_FAULTS:
            break
        name, command = Path(program).name, [program, "--version"]
        patience = _PROFILED_SECONDS if name in _ESSENTIAL else _PLAIN_SECONDS
        expected = run(command, plain, patience)
        if expected.status != 0:
            command = [program, "--help"]
            expected = run(command, plain, patience)
        if expected.status is None:
            tally.endless.append(name)
            continue
        got = {label: run(command, trials[label], _PROFILED_SECONDS) for label in trials}
        if set(got.values()) == {expected}:
            tally.same.append(name)
            continue
        usual = {expected, *(run(command, plain, _PROFILED_SECONDS) for _ in range(_REPEATS))}
        statuses = {outcome.status for outcome in usual}
        faults = [
            f"{name} {command[1]}, at {label}: {outcome}, not {expected}"
            for label, outcome in got.items()
            if outcome.status not in statuses or (len(usual) == 1 and outcome != expected)
        ]
        tally.faults += faults[:1]
        if not faults:
            tally.varying.append(name)
    return tally


def _programs(box: Sandbox) -> list[str]:
    """Each file once, by one of its names."""
    search = ["find", "-L", "/usr/bin", "/usr/sbin", "/bin", "/sbin", "-maxdepth", "1"]
    listing = box.output(*search, "-type", "f", "-executable", "-printf", "%i %p\n")
    pairs = sorted((line.split(" ", 1) for line in listing.splitlines()), reverse=True)
    programs = {*dict(pairs).values()}
    programs |= {box.output("which", name).strip() for name in _ESSENTIAL}
    if len(programs) < _FEWEST_PROGRAMS:
        raise TrialError(f"only {len(programs)} programs were found")
    return sorted(programs)


def _why_not_in_use(box: Sandbox, preload: str, allocator: str) -> str:
    """A library that the loader skipped, or that never samples, would pass the sweep."""
    bindings = box.run(["sort"], {"LD_PRELOAD": allocator, "LD_DEBUG": "bindings"}).errors
    if not re.search(rf"to \S*{allocator or 'libc.so.6'} .*`malloc'", bindings):
        return f"{allocator} does not replace malloc"
    box.output("mkdir", f"{SHARED}/ledgers")
    settings = {"POIREAU_LEDGER_DIR": f"{SHARED}/ledgers", "POIREAU_LEDGER_KEEP": "1"}
    settings |= at_both_periods(preload)["1 byte"]
    maps = box.run(["sort", "/proc/self/maps"], settings, _PROFILED_SECONDS)
    if maps.status != 0 or PRELOAD not in maps.output or allocator not in maps.output:
        return f"it was not loaded: sort gave {maps}"
    if not profile("report", "--view", "allocated", box.shared / "ledgers")["bytes"]:
        return "it took no sample in sort"
    return ""


def _sweep(source: str, allocator: str) -> Check:
    claim = f"over {allocators.title(source, allocator)}"
    with allocators.sandbox_with(source) as (box, files):
        beneath = files.get(allocator, "")
        preload = f"{PRELOAD} {beneath}".strip()
        if reason := _why_not_in_use(box, preload, beneath):
            return Check(claim, False, reason)
        tally = compare(box.run, _programs(box), {"LD_PRELOAD": beneath}, at_both_periods(preload))
    return Check(claim, tally.holds, str(tally))


def _record(release: str) -> Check:
    with sandbox(debian.system(release)) as box:
        settings = {"LD_PRELOAD": f"{SHARED}/libpoireau-trace.so", "POIREAU_TRACE_PID": "0"}
        settings["POIREAU_TRACE"] = f"{SHARED}/trace"
        tally = compare(box.run, _programs(box), {}, {"recording": settings})
        traces = len(list(box.shared.glob("trace.*")))
    held = tally.holds and traces >= _FEWEST_PROGRAMS
    return Check(f"Debian {release} under the recorder", held, f"{traces} traces, {tally}")


def _in_parallel(sweeps: Iterable[Callable[[], Check]]) -> Iterator[Check]:
    with ThreadPoolExecutor(3) as pool:
        yield from pool.map(lambda sweep: sweep(), sweeps)


def over_glibc() -> Iterator[Check]:
    return _in_parallel(partial(_sweep, release, "glibc") for release in ("11", "12", "13"))


def over_allocators(*sources: str) -> Iterator[Check]:
    return _in_parallel(partial(_sweep, *pair) for pair in product(sources, allocators.FILES))


def under_the_recorder() -> Iterator[Check]:
    return _in_parallel(partial(_record, release) for release in ("11", "13"))
