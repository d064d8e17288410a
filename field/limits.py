"""A public leak runs into a real cgroup's limit, among healthy services under load."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from field import looks, releases, subjects
from field.harness import Check, repeating
from field.looks import DRIVERS, MIB
from field.reports import profile
from poireau.target import cgroup, procfs
from tools.support import CLI, TrialError, wait_for

_NEIGHBOURS = ("nginx", "haproxy", "memcached", "lighttpd", "sqlite3")
_LIMIT, _CACHED = 96 * MIB, 200 * MIB
_LINE = "ujson.dump("
_IDLE = 2000


@contextmanager
def _limited() -> Iterator[tuple[str, Path]]:
    """In version 2, a cgroup that holds processes can have no limits beneath it."""
    if not (hierarchy := cgroup.hierarchy()):
        raise TrialError("no memory cgroups are mounted")
    parent = cgroup.of(os.getpid()) if hierarchy.version == 1 else hierarchy.top
    name = os.path.join(parent or "/", f"poireau-field-{os.getpid()}")
    if not (folder := hierarchy.directory(name)):
        raise TrialError("our own cgroup is out of sight")
    folder.mkdir()
    try:
        file = "memory.limit_in_bytes" if hierarchy.version == 1 else "memory.max"
        (folder / file).write_text(str(_LIMIT))
        yield name, folder
    finally:
        wait_for(lambda: not (folder / "cgroup.procs").read_text(), "the cgroup to empty")
        folder.rmdir()


def _names_the_line(pid: int, when: str) -> Check:
    lines = (DRIVERS / "packages.py").read_text().splitlines()
    place = f"packages.py:{next(n for n, line in enumerate(lines, 1) if _LINE in line)}"
    done = subprocess.run([*CLI, str(pid)], capture_output=True, text=True, check=False)
    opening = " ".join(" ".join(done.stdout.split("\n\n")[:2]).split())
    return Check(
        f"{when}, `poireau PID` opens with {place}", place in opening, opening or done.stderr
    )


def _incident() -> Iterator[Check]:
    settings = {"PYTHONPATH": str(releases.wheel("ujson", "5.12.0"))}
    command = [*CLI, "exec", "--", sys.executable, str(DRIVERS / "packages.py"), "ujson"]
    with ExitStack() as stack:
        name, folder = stack.enter_context(_limited())
        inside = ["sh", "-c", f'echo $$ > {folder}/cgroup.procs && exec "$@"', "sh"]
        requests = []
        for each in _NEIGHBOURS:
            here = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
            started = subjects.started(subjects.SUBJECTS[each], here, {}, inside)
            requests.append(stack.enter_context(started)[1])
        # Page cache fills the cgroup, as it does in production.
        fill = ["dd", "if=/dev/zero", f"of={here}/log", "bs=1M", f"count={_CACHED // MIB}"]
        subprocess.run([*inside, *fill, "oflag=dsync", "status=none"], check=True)
        leaky = stack.enter_context(
            looks.running([*inside, *command], settings, stdout=subprocess.DEVNULL)
        )
        stack.enter_context(repeating(0.05, *requests))
        time.sleep(15)

        listing = profile("ps", "--cgroup", name)
        processes, limit = listing["processes"], listing["cgroups"][0]
        growing = [each["pid"] for each in processes if each["growth_bytes_per_second"]]
        seen = f"{len(growing)} of {len(processes)} processes growing"
        yield Check("`ps` picks the leaking process, and no other", growing == [leaky.pid], seen)
        yield _names_the_line(leaky.pid, "before the kill")

        wait_for(lambda: leaky.poll() is not None, "the kill", 600)
        said, real = limit["seconds_left"] or 0, time.time() - listing["time"]
        yield Check(
            "the time left is within 25% of the kill",
            leaky.returncode == -signal.SIGKILL and abs(said - real) <= real / 4,
            f"{said:.0f} s for {real:.0f} s, with {limit['page_cache_bytes'] // MIB} MiB of cache",
        )
        after = profile("ps", "--cgroup", name, "--for", "0")
        is_listed = leaky.pid in [death["pid"] for death in after["deaths"]]
        yield Check("`ps` lists the death", is_listed and after["cgroups"][0]["oom_kills"] == 1)
        yield _names_the_line(leaky.pid, "after the kill")
        for death in after["deaths"]:
            if death["pid"] == leaky.pid:
                os.unlink(death["ledger"])


def _crowd() -> Check:
    with ExitStack() as stack:
        for _ in range(_IDLE):
            stack.enter_context(looks.running(["sleep", "300"], {}))
        began, spent = time.monotonic(), os.times()
        listing = profile("ps")
        seconds, cpu = time.monotonic() - began, sum(os.times()[2:4]) - sum(spent[2:4])
        total = len(procfs.pids())
    return Check(
        f"among {_IDLE:,} idle processes, a watch of 10 s gives verdicts within 13 s",
        seconds < 13 and listing["slowest_visible_bytes_per_second"] is not None,
        f"{seconds:.1f} s, and {cpu:.1f} s of CPU, for {total:,} processes",
    )


def out_of_memory() -> Iterator[Check]:
    yield from _incident()
    yield _crowd()
