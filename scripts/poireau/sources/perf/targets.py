"""Works out which copies of the library to probe."""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterable
from typing import NamedTuple

from poireau.messages import PoireauError
from poireau.sources.ledger import access as ledger_access
from poireau.sources.perf import tool as perf_tool
from poireau.system import files
from poireau.target import library, procfs

_MMAP = re.compile(
    rb"PERF_RECORD_MMAP2 [^[]*\[0x(\w+)\(0x(\w+)\) @ \w+ \w+:\w+ (\d+) \d+\]: \S+ (/.*)"
)


class Target(NamedTuple):
    descriptor: int
    pid: int | None  # a process that has it mapped

    @property
    def identity(self) -> tuple[int, int]:
        status = os.fstat(self.descriptor)
        return status.st_dev, status.st_ino


def _mappings_from_perf(pid: int) -> list[procfs.Mapping]:
    """For a process whose /proc entries are closed to us, but not to perf."""
    arguments = ["record", "-q", "-o", "-", "--no-bpf-event", "-e", "dummy:u", "-p", str(pid)]
    recording = perf_tool.run(
        f"look at process {pid}", [*arguments, "--", perf_tool.binary(), "version"]
    )
    command = [perf_tool.binary(), "script", "-i", "-", "--show-mmap-events"]
    text = subprocess.run(command, input=recording, capture_output=True, check=False).stdout
    return [
        procfs.Mapping(
            int(start, 16), int(start, 16) + int(size, 16), int(inode), os.fsdecode(path)
        )
        for start, size, inode, path in _MMAP.findall(text)
    ]


def in_process(pid: int) -> list[Target]:
    try:
        mappings = procfs.mappings(pid)
    except PermissionError:
        mappings = _mappings_from_perf(pid)
    except OSError as error:
        raise ledger_access.no_such_process(pid) from error
    if found := [Target(descriptor, pid) for descriptor in library.among(pid, mappings)]:
        return found
    if ours := next((m.path for m in mappings if "libpoireau" in m.path and ".so" in m.path), None):
        raise perf_tool.PerfError(
            f"process {pid} uses {ours}, which this user cannot open. Run this as root."
        )
    raise ledger_access.not_loaded(pid)


def in_file(path: str) -> Target:
    try:
        descriptor = files.open_regular(path)
    except OSError as error:
        raise PoireauError(f"cannot read {path}: {error.strerror}. Check the path.") from error
    if not library.has_probes(descriptor):
        os.close(descriptor)
        raise PoireauError(f"{path} has no libpoireau probes. `poireau lib` prints the right file.")
    return Target(descriptor, None)


def among(pids: Iterable[int]) -> list[Target]:
    """Those that we can see, and that have kept the library's name."""
    found: list[Target] = []
    for pid in pids:
        with contextlib.suppress(OSError):
            named = [m for m in procfs.mappings(pid) if "libpoireau" in m.path]
            found = distinct(found + [Target(d, pid) for d in library.among(pid, named)])
    return found


def everywhere() -> list[Target]:
    """Our own copy too, for the processes that start later."""
    found = among(procfs.pids())
    with contextlib.suppress(PoireauError):
        found.append(in_file(str(library.own_file(library.LIBRARY))))
    return distinct(found)


def distinct(targets: Iterable[Target]) -> list[Target]:
    kept: dict[tuple[int, int], Target] = {}
    for target in targets:
        if kept.setdefault(target.identity, target) is not target:
            os.close(target.descriptor)
    return list(kept.values())
