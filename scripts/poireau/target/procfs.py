"""What /proc says about a process. Any of them may vanish between two calls."""

import contextlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

DELETED = " (deleted)"
_EXITING, _FORKED, _KERNEL = 4, 0x40, 0x200000  # PF_EXITING, PF_FORKNOEXEC and PF_KTHREAD
_USAGE = re.compile(
    rb"\nVmRSS:\s*(\d+).*?\nRssAnon:\s*(\d+).*?\nRssShmem:\s*(\d+).*?\nVmSwap:\s*(\d+)", re.DOTALL
)


class Task(NamedTuple):
    """One process, told apart from a later one with the same pid."""

    pid: int
    start_ticks: int

    def is_alive(self) -> bool:
        return task(self.pid) == self

    @property
    def started(self) -> float:
        """By CLOCK_MONOTONIC."""
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - self.start_ticks / os.sysconf("SC_CLK_TCK")
        return time.monotonic() - age


class Mapping(NamedTuple):
    start: int
    end: int
    inode: int
    path: str
    access: str = ""  # as in "rw-p"


def _read(pid: int | str, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def _stat(pid: int) -> list[bytes]:
    """The fields after the name, so that index 0 is field 3 of proc(5)."""
    return _read(pid, "stat").rpartition(b")")[2].split()


def task(pid: int) -> Task | None:
    fields = _stat(pid)
    # A leader that has exited stays, as a zombie, while its other threads run.
    if not fields or (int(fields[6]) & _EXITING and int(fields[17]) <= 1):
        return None
    return Task(pid, int(fields[19]))


def is_running(pid: int) -> bool:
    """Stricter than task(): false as soon as the leader begins to exit."""
    fields = _stat(pid)
    return bool(fields) and not int(fields[6]) & _EXITING


def is_kernel_thread(pid: int) -> bool:
    fields = _stat(pid)
    return bool(fields and int(fields[6]) & _KERNEL)


def process_of(thread: int) -> int:
    """The pid that the thread belongs to. An unknown id is returned as it is."""
    return int(status(thread).get("Tgid", [str(thread)])[0])


def parent(pid: int) -> int | None:
    fields = _stat(pid)
    return int(fields[1]) if fields else None


def forked_from(pid: int) -> int | None:
    """Its parent, if it has run no other program since the fork."""
    fields = _stat(pid)
    return int(fields[1]) if fields and int(fields[6]) & _FORKED else None


def own_pid(pid: int) -> int:
    """What it is called in its own pid namespace."""
    return int(status(pid).get("NSpid", [str(pid)])[-1])


def pids() -> list[int]:
    return [int(entry) for entry in os.listdir("/proc") if entry.isdigit()]


def family(roots: Iterable[int]) -> list[int]:
    """The roots and all their descendants."""
    children = defaultdict(list)
    for pid in pids():
        if fields := _stat(pid):
            children[int(fields[1])].append(pid)
    found = list(roots)
    for pid in found:
        found += children.pop(pid, [])
    return list(dict.fromkeys(found))


def status(pid: int) -> dict[str, list[str]]:
    lines = (line.partition(":") for line in _read(pid, "status").decode("latin-1").split("\n"))
    return {key: value.split() for key, _, value in lines if key}


def name(pid: int) -> str | None:
    return _read(pid, "comm").removesuffix(b"\n").decode(errors="backslashreplace") or None


def memory(pid: int) -> tuple[int, int] | None:
    """Resident bytes, and the anonymous part of them."""
    fields = _read(live_thread(pid), "statm").split()
    pages = [int(field) * os.sysconf("SC_PAGE_SIZE") for field in fields]
    return (pages[1], pages[1] - pages[2]) if pages and pages[1] else None


class Usage(NamedTuple):
    resident: int
    private: int  # anonymous, whether resident or swapped out
    shared: int  # the resident part of tmpfs files and shared memory that it maps


def usage(pid: int) -> Usage | None:
    """Any user may read this of any process, and it costs the process nothing."""
    found = _USAGE.search(_read(pid, "status")) or _USAGE.search(_read(live_thread(pid), "status"))
    if not found:
        return None
    resident, anonymous, shared, swapped = (int(field) * 1024 for field in found.groups())
    return Usage(resident, anonymous + swapped, shared)


def private_bytes(pid: int) -> int | None:
    return found.private if (found := usage(pid)) else None


def threads(pid: int) -> list[int]:
    try:
        return [int(entry) for entry in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def environment(pid: int) -> dict[str, str]:
    pairs = (os.fsdecode(entry).partition("=") for entry in _read(pid, "environ").split(b"\0"))
    return {key: value for key, _, value in pairs if key}


def arguments(pid: int) -> list[str]:
    return os.fsdecode(_read(pid, "cmdline")).split("\0")[:-1]


def clock_offset(pid: int) -> float:
    """How far the process's CLOCK_MONOTONIC is ahead of ours."""

    def offset(who: int | str) -> float:
        fields = _read(who, "timens_offsets").split()
        return int(fields[1]) + int(fields[2]) / 1e9 if len(fields) > 2 else 0.0

    return offset(pid) - offset("self")


def live_thread(pid: int) -> int:
    """A thread whose /proc entries work, which the leader's do not once it has exited."""
    if _stat(pid)[:1] == [b"Z"]:
        return next((thread for thread in threads(pid) if thread != pid), pid)
    return pid


def mappings(pid: int) -> list[Mapping]:
    """Raises OSError when the process is gone or not ours to look at."""
    with open(f"/proc/{live_thread(pid)}/maps", "rb") as file:
        rows = [os.fsdecode(line).rstrip("\n").split(None, 5) for line in file]
    return [
        Mapping(int(start, 16), int(end, 16), int(row[4]), "".join(row[5:]), row[1])
        for row in rows
        for start, _, end in [row[0].partition("-")]
    ]


def has_other_mounts(root: str) -> bool:
    """`root` is /proc/PID/root. False if that process has gone, or is not ours to look at."""
    with contextlib.suppress(OSError):
        return os.readlink(f"{os.path.dirname(root)}/ns/mnt") != os.readlink("/proc/self/ns/mnt")
    return False


def ways_to(pid: int, mapping: Mapping) -> list[str]:
    """Paths that may lead to a mapped file, whatever its namespace, and even if it is deleted."""
    return [
        f"/proc/{pid}/map_files/{mapping.start:x}-{mapping.end:x}",
        f"/proc/{pid}/root{mapping.path}",
        mapping.path,
    ]


def system_call(thread: int) -> list[int]:
    """The arguments, stack pointer and program counter of a thread that waits. Else empty."""
    return [int(field, 16) for field in _read(thread, "syscall").split()[1:]]


def epoll_data(pid: int) -> list[int]:
    """The user data of each descriptor in its epoll sets, which is often a pointer."""
    thread, found = live_thread(pid), []
    with contextlib.suppress(OSError):
        for entry in os.listdir(f"/proc/{thread}/fd"):
            with contextlib.suppress(OSError):
                if os.readlink(f"/proc/{thread}/fd/{entry}") == "anon_inode:[eventpoll]":
                    found += re.findall(rb" data: +([0-9a-f]+)", _read(thread, f"fdinfo/{entry}"))
    return [int(word, 16) for word in found]
