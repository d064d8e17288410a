"""Names JavaScript functions from the map of generated code that Node writes for perf."""

import contextlib
import os
import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from urllib.parse import unquote

from poireau.model.process import Process
from poireau.model.stacks import GENERATED, Frame
from poireau.system import files
from poireau.target import procfs, rights
from poireau.units import MIB

LARGEST = 256 * MIB
_LONGEST_LINE, _MOST_ENTRIES, _MOST_OVERLAPS = 4096, 4_000_000, 4_000_000
_ENTRY = re.compile(rb"(?:0x)?([0-9a-f]{1,16}) (?:0x)?([0-9a-f]{1,8}) (.*)\n")
# The mark after the colon is the compiler's tier.
_FUNCTION = re.compile(
    r"(?:JS|Script|Eval|LazyCompile|Function|InterpretedFunction):(?:[~^+*]'?)?(.*?):(\d{1,9})"
    r"(?::\d+)?"
)
_BEFORE_FILE = re.compile(r" (?=/|node:|file://)| (?=[^ ]*$)")
_CLOCK_SLACK = 0.02


def _held_open(pid: int) -> Iterator[str]:
    """Node keeps its map open, which finds it in any namespace and even once it is deleted."""
    own_pid = procfs.own_pid(pid)
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                target = os.readlink(entry).removesuffix(procfs.DELETED)
                if target.endswith(f"/perf-{own_pid}.map"):
                    yield entry.path


def find(process: Process, directories: Sequence[str]) -> int | None:
    """A descriptor. A map that was left by an earlier process, or by another user, is refused."""
    name = f"perf-{process.pid}.map"
    theirs = [f"/tmp/{name}"]
    if process.pid and not process.is_over:
        theirs = [*_held_open(process.pid), *theirs]
    for path in (*theirs, *(f"{directory}/{name}" for directory in directories)):
        try:
            with rights.of(process.source.owner if path in theirs else None):
                descriptor = files.open_regular(path)
        except OSError:
            continue
        status = os.fstat(descriptor)
        # It may have begun as root.
        is_anothers = process.source.owner and status.st_uid not in (0, process.source.owner[0])
        is_planted = path == theirs[-1] and is_anothers
        if not is_planted and status.st_mtime >= (process.started_wall or 0) - _CLOCK_SLACK:
            return descriptor
        os.close(descriptor)
    return None


def _frame(entry: bytes) -> Frame:
    found = _FUNCTION.fullmatch(entry.decode(errors="backslashreplace"))
    if not found:
        return GENERATED
    function, _, file = _BEFORE_FILE.sub("\n", found[1], count=1).partition("\n")
    if file.startswith("file://"):
        file = unquote(file.removeprefix("file://"))
    line = int(found[2]) or None
    return Frame(function or "(anonymous)", file or None, line, language="javascript")


def _covering(descriptor: int, addresses: Sequence[int]) -> Iterator[tuple[Sequence[int], bytes]]:
    with open(descriptor, "rb", closefd=False) as file:
        file.seek(0)
        for _ in range(_MOST_ENTRIES):
            line = file.readline(_LONGEST_LINE)
            if not line or file.tell() > LARGEST:
                return
            if entry := _ENTRY.fullmatch(line):
                start = int(entry[1], 16)
                first = bisect_left(addresses, start)
                last = bisect_left(addresses, start + int(entry[2], 16), first)
                if first < last:
                    yield addresses[first:last], entry[3]


def names(descriptor: int, addresses: Collection[int]) -> dict[int, Frame]:
    """The map has no times. So where an address was reused, the latest name is only likely."""
    if os.fstat(descriptor).st_size > LARGEST:
        return {}
    found: dict[int, Frame] = {}
    reused: set[int] = set()
    overlaps = 0
    for covered, entry in _covering(descriptor, sorted(addresses)):
        if (overlaps := overlaps + len(covered) + 10) > _MOST_OVERLAPS:
            return {}
        frame = _frame(entry)
        reused.update(address for address in covered if found.get(address, frame) != frame)
        found.update(dict.fromkeys(covered, frame))
    for address in reused:
        if function := found[address].function:
            found[address] = found[address]._replace(function=f"{function} [uncertain]")
    return found
