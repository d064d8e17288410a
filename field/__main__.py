import sys
import time
from collections.abc import Callable, Iterable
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

SECTIONS: dict[str, Callable[[], Iterable[Check]]] = {
    "programs": sweep.over_glibc,
    "allocators": lambda: sweep.over_allocators("13", allocators.NEWEST),
    "recorder": sweep.under_the_recorder,
    "extensions": lambda: extensions.on_sampled_blocks("13", allocators.NEWEST),
    "builds": lambda: builds.on_releases("11", "13"),
    "sid": lambda: chain(
        builds.on_releases("sid"), extensions.on_sampled_blocks("sid"), sweep.over_allocators("sid")
    ),
    "install": installs.fresh_debian,
    "perf": perfs.watch_and_doctor,
    "memory": resident.breakdowns,
    "daemons": daemons.under_load,
    "systemd": systemd.drop_in,
    "attach": attaching.at_random_moments,
    "gvisor": gvisor.sandbox,
    "vm-x86-64": lambda: machines.boot(machines.X86_64),
    "vm-arm64": lambda: machines.boot(machines.ARM64),
    "uptime": uptime.ten_million_samples,
    "python": cpython.every_version,
    "gunicorn": cpython.planted_leaks,
    "java": engines.java,
    "node": engines.node,
    "go": go_programs.go,
    "heap-leaks": collected.public_leaks,
    "heap-services": collected.healthy_services,
    "ruby": engines.ruby,
    "ffi": foreign.layers,
    "leaks": lambda: chain(leaks.real_leaks(), holders.public_leaks()),
    "web": holders.web_services,
    "why": lost.against_leak_sanitizer,
    "musl": musl.programs,
    "linked": linked.services,
    "limit": limits.out_of_memory,
    "healthy": healthy.healthy_services,
}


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


names, left_out = _sections_to_run()
failed = [name for name in names if _failures_of(name)]
print(left_out)
if failed:
    sys.exit(f"These sections failed: {' '.join(failed)}")
print("Every check that ran held." if left_out else "Every check held.")
