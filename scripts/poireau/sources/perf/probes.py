"""Registers the library's probes with the kernel, in groups of our own.

A follower's group is named after its process, so that a later run can tell when it is stale.
Event names get a suffix, because perf refuses a name that any group has.
"""

import contextlib
import os
import re
from collections.abc import Sequence

from poireau.sources.perf import tool as perf_tool
from poireau.sources.perf.targets import Target
from poireau.sources.perf.tool import PerfError
from poireau.target import procfs
from poireau.target.elf import Elf

LASTING_GROUP = "poireau"
TRACEFS = ("/sys/kernel/tracing", "/sys/kernel/debug/tracing")
_FOLLOWER_GROUP = re.compile(r"poireau_(\d+)_(\d+)")
_LISTED = re.compile(r"^ *(\w*poireau\w*):(\w+) +(.*)$", re.MULTILINE)
# The library's probes are untrusted too, and these words go to root.
_NAME = re.compile(r"[a-z_]{1,24}")
_OPERAND = re.compile(r"-?[1248]@(?:%[re]([abcd]x|[sd]i|[sb]p)|%(r\d\d?)d?|[xw](\d\d?))")
_MOST_PROBES = 32


def own_group() -> str:
    task = procfs.task(os.getpid())
    return f"poireau_{os.getpid()}_{task.start_ticks if task else 0}"


def listed() -> list[tuple[str, str, str]]:
    """The group, event and description of each probe of the library, whoever registered it."""
    text = perf_tool.run("list probes", ["probe", "--list", "*poireau*:*"])
    return _LISTED.findall(text.decode(errors="backslashreplace"))


def is_stale(group: str) -> bool:
    match = _FOLLOWER_GROUP.fullmatch(group)
    return match is not None and not procfs.Task(int(match[1]), int(match[2])).is_alive()


def remove(group: str) -> None:
    perf_tool.run(f"remove the probes {group}:*", ["probe", "--del", f"{group}:*"])


def remove_stale() -> None:
    for group in {group for group, _, _ in listed() if is_stale(group)}:
        with contextlib.suppress(PerfError):  # in use from another pid namespace
            remove(group)


def _definitions(target: Target, suffix: str) -> dict[str, tuple[int, str]]:
    """The file offset and arguments of each event."""
    found = {}
    for probe in Elf(target.descriptor).probes()[:_MOST_PROBES]:
        operands = [_OPERAND.fullmatch(operand) for operand in probe.operands]
        if probe.provider == "libpoireau" and _NAME.fullmatch(probe.name) and all(operands):
            registers = (m[1] or m[2] or f"x{m[3]}" for m in operands if m)
            arguments = " ".join(f"arg{n}=%{r}:u64" for n, r in enumerate(registers, start=1))
            found[f"{probe.name}_{suffix}"] = (probe.file_offset, arguments)
    return found


def _leads_to(path: str, target: Target) -> bool:
    try:
        return not re.search(r"\s", path) and os.path.samestat(
            os.stat(path), os.fstat(target.descriptor)
        )
    except OSError:
        return False


def _write_directly(lines: list[str]) -> None:
    """perf resolves links itself, so only the kernel can follow one to a deleted file."""
    control = next(
        (f"{d}/uprobe_events" for d in TRACEFS if os.path.exists(f"{d}/uprobe_events")), ""
    )
    try:
        descriptor = os.open(control, os.O_WRONLY | os.O_APPEND)  # truncating removes every probe
        try:
            for line in lines:
                os.write(descriptor, line.encode())
        finally:
            os.close(descriptor)
    except OSError as error:
        raise perf_tool.failure("register the probes", str(error).encode()) from error


def add(group: str, target: Target, suffix: str) -> list[str]:
    """Returns the events' full names."""
    definitions = _definitions(target, suffix)
    link = f"/proc/self/fd/{target.descriptor}"
    path = os.readlink(link)
    options = [f"--add={group}:{name}={at:#x} {args}" for name, (at, args) in definitions.items()]
    if not definitions:
        raise PerfError(f"{path} has no probes that perf can read. Rebuild it with ./make.sh.")
    is_here = _leads_to(path, target)
    if not is_here and os.geteuid() == 0:
        _write_directly(
            [f"p:{group}/{n} {link}:{at:#x} {a}\n" for n, (at, a) in definitions.items()]
        )
    elif is_here or _leads_to(f"/proc/{target.pid}/root{path}", target):
        # A user whose sudo covers perf alone has no other way.
        namespace = [] if is_here else [f"--target-ns={target.pid}"]
        perf_tool.run("register the probes", ["probe", *namespace, "-x", path, *options])
    else:
        raise PerfError(
            f"perf cannot name {path}, which is deleted or has a space in it. Run this as root."
        )
    return [f"{group}:{name}" for name in definitions]


def add_own(targets: Sequence[Target]) -> list[str]:
    """The caller must remove own_group() afterwards, even if this fails."""
    return [
        event
        for index, target in enumerate(targets)
        for event in add(own_group(), target, f"{os.getpid()}_{index}")
    ]
