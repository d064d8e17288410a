import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from field import (
    allocators,
    attaching,
    builds,
    collected,
    cpython,
    daemons,
    debian,
    engines,
    extensions,
    foreign,
    go_programs,
    gvisor,
    healthy,
    holders,
    installs,
    leaks,
    limits,
    linked,
    lost,
    machines,
    musl,
    perfs,
    resident,
    sweep,
    systemd,
    uptime,
)
from field.harness import Check
from tools.support import TrialError

_Sections = dict[str, Callable[[], Iterable[Check]]]
# These are brief, and their leaks' pace follows the CPU that they get.
_ALONE: _Sections = {
    "leaks": lambda: chain(leaks.real_leaks(), holders.public_leaks()),
    "limit": limits.out_of_memory,
}
# These mostly wait, and judge growth, so their programs must keep their pace. Longest first.
_PACED: _Sections = {
    "healthy": healthy.healthy_services,
    "heap-services": collected.healthy_services,
    "heap-leaks": collected.public_leaks,
    "go": go_programs.go,
    "web": holders.web_services,
    "gunicorn": cpython.planted_leaks,
    "daemons": daemons.under_load,
    "linked": linked.services,
    "systemd": systemd.drop_in,
    "memory": resident.breakdowns,
    "perf": perfs.watch_and_doctor,
    "gvisor": gvisor.sandbox,
}
_BUSY: _Sections = {
    "vm-arm64": lambda: machines.boot(machines.ARM64),
    "vm-x86-64": lambda: machines.boot(machines.X86_64),
    "attach": attaching.at_random_moments,
    "allocators": lambda: sweep.over_allocators("13", allocators.NEWEST),
    "why": lost.against_leak_sanitizer,
    "programs": sweep.over_glibc,
    "java": engines.java,
    "node": engines.node,
    "python": cpython.every_version,
    "ruby": engines.ruby,
    "install": installs.fresh_debian,
    "musl": musl.programs,
    "uptime": uptime.ten_million_samples,
    "recorder": sweep.under_the_recorder,
    "extensions": lambda: extensions.on_sampled_blocks("13", allocators.NEWEST),
    "builds": lambda: builds.on_releases("11", "13"),
    "ffi": foreign.layers,
    "sid": lambda: chain(
        builds.on_releases("sid"), extensions.on_sampled_blocks("sid"), sweep.over_allocators("sid")
    ),
}
SECTIONS = _ALONE | _PACED | _BUSY


def _failures_of(name: str) -> int:
    print(f"\n{name}", flush=True)
    began, failures = time.monotonic(), 0
    try:
        for check in SECTIONS[name]():
            failures += not check.held
            seen = f": {check.seen}" if check.seen else ""
            print(f"  {'ok  ' if check.held else 'FAIL'}  {check.claim}{seen}", flush=True)
    except TrialError as error:
        failures += 1
        print(f"  FAIL  {error}")
    print(f"  took {time.monotonic() - began:.0f} s")
    return failures


def _sections_to_run() -> tuple[list[str], str]:
    """And what is left out. Only a run of everything leaves anything out."""
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"There is no section {unknown.pop()}. Pick from: {' '.join(SECTIONS)}")
    try:
        if not sys.argv[1:]:
            debian.unpacked("sid", "debian-archive-keyring")
    except TrialError as error:
        rest = [name for name in SECTIONS if name != "sid"]
        return rest, f"\nLeft out sid, since apt cannot use it from this mirror: {error}"
    return sys.argv[1:] or list(SECTIONS), ""


def _holds_apart(name: str) -> bool:
    """In a process of its own, whose output comes in one piece."""
    polite = ["nice", "-n", "19"] if name in _BUSY else []
    command = [*polite, sys.executable, "-m", "field", name]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    print(done.stdout.decode(errors="replace").rstrip(), flush=True)
    return done.returncode == 0


def _run_side_by_side(names: list[str]) -> list[str]:
    """Returns those that failed. The sections that only compute get the time that is left over."""
    failed = [name for name in names if name in _ALONE and not _holds_apart(name)]
    rest = [name for name in names if name not in _ALONE]
    with ThreadPoolExecutor(2) as paced, ThreadPoolExecutor(os.cpu_count()) as busy:
        runs = {n: (paced if n in _PACED else busy).submit(_holds_apart, n) for n in rest}
    return failed + [name for name, run in runs.items() if not run.result()]


names, left_out = _sections_to_run()
if len(names) == 1:
    sys.exit(1 if _failures_of(names[0]) else 0)
failed = _run_side_by_side(names)
print(left_out)
if failed:
    sys.exit(f"These sections failed: {' '.join(failed)}")
print("Every check that ran held." if left_out else "Every check held.")
