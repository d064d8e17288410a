"""The memory limits over a process: those of its cgroups, version 1 or 2, and the machine's."""

import functools
import os
import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from poireau.model.limits import Limit
from poireau.units import KIB

_UNLIMITED = 2**62  # version 1 says so with a number above this, and version 2 with "max"


def _read(path: Path | str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _table(path: Path | str) -> dict[str, int]:
    return {key: int(value) for key, value in re.findall(r"(?m)^(\w+):? +(\d+)", _read(path))}


def _number(path: Path, default: int = 0) -> int:
    text = _read(path).strip()
    return int(text) if text.isdigit() else default


def machine() -> Limit | None:
    info = {key: value * KIB for key, value in _table("/proc/meminfo").items()}
    if "MemAvailable" not in info:
        return None
    return Limit(
        None,
        info["MemTotal"],
        info["MemTotal"] - info["MemAvailable"],
        info.get("Shmem", 0),
        max(info["MemAvailable"] - info["MemFree"], 0),
        info.get("SwapFree", 0),
        _table("/proc/vmstat").get("oom_kill", 0),
    )


class Hierarchy(NamedTuple):
    """Where the memory controller is mounted. A cgroup is named as in /proc/PID/cgroup."""

    version: int
    top: str  # the cgroup at the mount point, which a container may have in place of "/"
    mount: Path

    def directory(self, name: str) -> Path | None:
        """None for a cgroup that is out of our sight."""
        path = PurePosixPath(name)
        if ".." in path.parts or not path.is_relative_to(self.top):
            return None
        return self.mount / path.relative_to(self.top)

    def of(self, pid: int) -> str | None:
        for line in _read(f"/proc/{pid}/cgroup").split("\n"):
            controllers, _, name = line.partition(":")[2].partition(":")
            if name and ("memory" if self.version == 1 else "") in controllers.split(","):
                return name
        return None

    def named(self, text: str) -> str | None:
        """From a cgroup's name or its directory, as a user gives it."""
        given = Path(os.path.realpath(text))
        if given.is_relative_to(self.mount):
            name = os.path.join(self.top, given.relative_to(self.mount))
        else:
            name = "/" + text.lstrip("/")
        name = os.path.normpath(name)
        directory = self.directory(name)
        return name if directory and os.path.isdir(directory) else None

    def limit(self, name: str, outermost: Limit) -> Limit | None:
        """None if the cgroup has no limit of its own. `outermost` is the machine's."""
        if not (folder := self.directory(name)):
            return None
        if self.version == 2:
            found = _version_2(name, folder, outermost.swap_room)
        else:
            found = _version_1(name, folder, outermost.swap_room, is_top=name == self.top)
        return found if found and found.limit_bytes < _UNLIMITED else None


def _version_1(name: str, folder: Path, free_swap: int, *, is_top: bool) -> Limit | None:
    if not (stat := _table(folder / "memory.stat")):
        return None
    limit = _number(folder / "memory.limit_in_bytes", _UNLIMITED)
    if is_top:  # the limits of its ancestors show only here
        limit = min(limit, stat.get("hierarchical_memory_limit", limit))
    cache = stat.get("total_active_file", 0) + stat.get("total_inactive_file", 0)
    # Version 1 does not say how much kernel memory is a cache of files' names. Usually most is.
    cache += _number(folder / "memory.kmem.usage_in_bytes")
    swap = stat.get("hierarchical_memsw_limit", _UNLIMITED) - limit - stat.get("total_swap", 0)
    return Limit(
        name,
        limit,
        max(_number(folder / "memory.usage_in_bytes") - cache, 0),
        stat.get("total_shmem", 0),
        cache,
        max(min(swap, free_swap), 0),
        _table(folder / "memory.oom_control").get("oom_kill", 0),
    )


def _version_2(name: str, folder: Path, free_swap: int) -> Limit | None:
    limit = _number(folder / "memory.max", _UNLIMITED)
    if limit == _UNLIMITED or not (stat := _table(folder / "memory.stat")):
        return None
    cache = sum(stat.get(key, 0) for key in ("active_file", "inactive_file", "slab_reclaimable"))
    swap = _number(folder / "memory.swap.max", _UNLIMITED) - _number(folder / "memory.swap.current")
    return Limit(
        name,
        limit,
        max(_number(folder / "memory.current") - cache, 0),
        stat.get("shmem", 0),
        cache,
        max(min(swap, free_swap), 0),
        _table(folder / "memory.events").get("oom_kill", 0),
    )


def _unescaped(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), text)


@functools.cache
def hierarchy() -> Hierarchy | None:
    """Where both versions are mounted, the controller belongs to the first if it names it."""
    found = []
    for line in _read("/proc/self/mountinfo").split("\n"):
        ours, _, theirs = (part.split(" ") for part in line.partition(" - "))
        if theirs[0] == "cgroup2" or (theirs[0] == "cgroup" and "memory" in theirs[-1].split(",")):
            version = 2 if theirs[0] == "cgroup2" else 1
            found.append(Hierarchy(version, _unescaped(ours[3]), Path(_unescaped(ours[4]))))
    return min(found, key=lambda each: (each.version, len(each.top)), default=None)


def of(pid: int) -> str | None:
    return found.of(pid) if (found := hierarchy()) else None


def lineage(name: str) -> list[str]:
    """The cgroup and its ancestors, innermost first."""
    return [name, *map(str, PurePosixPath(name).parents)]


def tightest(pid: int) -> Limit | None:
    """The limit that this process would meet first."""
    outermost, found, name = machine(), hierarchy(), of(pid)
    if not (outermost and found and name):
        return outermost
    limits = [found.limit(each, outermost) for each in lineage(name)]
    return min([*filter(None, limits), outermost], key=lambda limit: limit.room)
