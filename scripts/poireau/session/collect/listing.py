"""Watches many processes and their limits from outside, for `poireau ps`."""

import contextlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

from poireau import runtimes
from poireau.analysis import services
from poireau.analysis.growth import floor
from poireau.messages import PoireauError
from poireau.model.limits import Limit
from poireau.model.listing import Death, ListedProcess, Listing, is_under
from poireau.session.control import ledger_directory
from poireau.session.progress import Progress
from poireau.sources.ledger import access, directory, versions
from poireau.target import cgroup, procfs
from poireau.units import counted

_SHORTEST_GAP, _READINGS = 0.1, 50  # the gaps widen, so a long watch keeps few readings
_REST = 3  # times the CPU that a round took, so we use at most a quarter of a core
_RECENT_SECONDS = 86400
_SCRIPT = re.compile(rf"[\w.-]+\.(?:{'|'.join(each.script_suffixes for each in runtimes.ALL)})")


@dataclass
class _Watched:
    task: procfs.Task
    parent: int | None
    name: str
    cgroup: str | None
    is_sampled: bool | None
    usage: procfs.Usage
    script: str
    levels: list[tuple[float, int]] = field(default_factory=list)
    has_ended: bool = False

    def read(self) -> None:
        usage = None if self.has_ended else procfs.usage(self.task.pid)
        # A pid may be reused, but that cannot mislead us while the reading stays the same.
        if usage and (usage == self.usage or self.task.is_alive()):
            self.usage = usage
            self.levels.append((time.monotonic(), usage.private))
        else:
            self.has_ended = True

    def judged(self, comparisons: int, is_enough: bool) -> ListedProcess:
        return ListedProcess(
            self.task.pid,
            self.parent,
            self.name,
            self.cgroup,
            time.monotonic() - self.task.started,
            self.usage.resident,
            self.usage.private,
            self.usage.private - self.levels[0][1] if self.levels else 0,
            services.growth(self.levels, comparisons) if is_enough else None,
            self.is_sampled,
            self.has_ended,
            self.script,
        )


def _is_sampled(pid: int) -> bool | None:
    try:
        if not (ledger := access.in_process(pid, or_parents=True)):
            return False
        with contextlib.closing(ledger):
            return not versions.header(ledger.read, ledger.label).is_detached
    except (OSError, PoireauError):
        return None


def _script(pid: int) -> str:
    """No other argument is shown, since any might be a secret."""
    names = map(os.path.basename, procfs.arguments(pid)[1:])
    return next(filter(_SCRIPT.fullmatch, names), "")


def _meet(pid: int, within: str | None) -> _Watched | None:
    """None for a kernel thread, a process that has gone, and one in another cgroup."""
    task, usage, group = procfs.task(pid), procfs.usage(pid), cgroup.of(pid)
    if not (task and usage and is_under(group, within)):
        return None
    name = procfs.name(pid) or "?"
    return _Watched(task, procfs.parent(pid), name, group, _is_sampled(pid), usage, _script(pid))


def _cgroup_named(text: str) -> str:
    if not (hierarchy := cgroup.hierarchy()):
        raise PoireauError("no memory cgroups are mounted here. Leave --cgroup out.")
    if not (name := hierarchy.named(text)):
        raise PoireauError(
            f"there is no cgroup {text} under {hierarchy.mount}. /proc/PID/cgroup names that of "
            "a process."
        )
    return name


def _deaths(pids: Sequence[int], notes: list[str]) -> list[Death]:
    found, unread = [], 0
    for folder in ledger_directory.known():
        try:
            files = list(directory.files(folder))
        except PoireauError as error:
            notes.append(str(error))
            continue
        unread += sum(file.fate == "unknown" for file in files)
        found += [
            Death(file.header.pid, file.header.name, file.time, file.path, file.ran_out)
            for file in files
            if file.is_death and file.header
            if (file.header.pid in pids if pids else file.time > time.time() - _RECENT_SECONDS)
        ]
    if unread:
        notes.append(f"{counted(unread, 'ledger')} could not be read, so a death may be missing.")
    return sorted(found, key=lambda death: -death.time)


def _unread(watched: Sequence[_Watched]) -> list[str]:
    notes = []
    if not procfs.task(1):
        notes.append("/proc hides other users' processes. Run this as root to see them.")
    if refused := sum(each.is_sampled is None and not each.has_ended for each in watched):
        advice = " Root may." if os.geteuid() else ""
        processes = counted(refused, "process", "processes")
        notes.append(f"Not allowed to see whether the library is in {processes}.{advice}")
    hierarchy = cgroup.hierarchy()
    if not hierarchy or not all(hierarchy.directory(each.cgroup or "..") for each in watched):
        notes.append("Some cgroups are out of sight here, so a nearer limit may be missing.")
    return notes


class _Limits:
    """The machine, and each cgroup with a limit that holds one of the given ones."""

    def __init__(self, groups: set[str]) -> None:
        self._names = sorted({name for group in groups for name in cgroup.lineage(group)})
        self.histories: dict[str | None, list[tuple[float, Limit]]] = defaultdict(list)

    def read(self) -> None:
        if not (machine := cgroup.machine()):
            return
        hierarchy = cgroup.hierarchy()
        found = [hierarchy.limit(name, machine) for name in self._names] if hierarchy else []
        for limit in filter(None, [machine, *found]):
            self.histories[limit.cgroup].append((time.monotonic(), limit))
        self._names = [limit.cgroup for limit in found if limit and limit.cgroup]


def _watch(watched: Sequence[_Watched], limits: _Limits, seconds: float) -> list[float]:
    """Returns the time of each round. Ctrl-C ends it early."""
    rounds = [time.monotonic()]
    activity = f"watching {counted(len(watched), 'process', 'processes')} (Ctrl-C to stop)"
    with Progress() as progress, contextlib.suppress(KeyboardInterrupt):
        while True:
            spent = time.process_time()
            for each in watched:
                each.read()
            limits.read()
            elapsed = time.monotonic() - rounds[0]
            if elapsed >= seconds:
                break
            gap = max(_SHORTEST_GAP, elapsed / _READINGS, _REST * (time.process_time() - spent))
            due = min(time.monotonic() + gap, rounds[0] + seconds)
            while (now := time.monotonic()) < due:
                progress(activity, (now - rounds[0]) / seconds)
                time.sleep(min(due - now, 0.2))
            rounds.append(now)
    return rounds


def take(pids: Sequence[int], within: str | None, seconds: float) -> Listing:
    """Of the given processes and their descendants, or else of all."""
    group = _cgroup_named(within) if within else None
    pids = [procfs.process_of(pid) for pid in pids]
    if missing := {pid for pid in pids if not procfs.usage(pid)}:
        for pid in missing - {death.pid for death in _deaths(pids, [])}:
            raise access.no_such_process(pid)
    chosen = procfs.family(pids) if pids else procfs.pids()
    watched = [each for pid in chosen if pid != os.getpid() and (each := _meet(pid, group))]
    limits = _Limits({name for name in [group, *(each.cgroup for each in watched)] if name})
    rounds = _watch(watched, limits, seconds if watched or group else 0)

    still = services.readings([(moment, 0) for moment in rounds], services.PROCESS_ERROR)
    comparisons = max(sum(services.has_moved(each.levels) for each in watched), 1)
    slowest = floor.slowest_visible(still, comparisons)
    judged = [each.judged(comparisons, is_enough=slowest < inf) for each in watched]
    processes = [each for each in judged if each.growth or not each.has_ended]
    notes = _unread([each for each in watched if not each.has_ended])
    return Listing(
        time.time(),
        rounds[-1] - rounds[0],
        slowest,
        services.group(processes),
        services.approaches(list(limits.histories.values()), processes),
        _deaths(pids, notes),
        notes,
        is_whole_machine=not (pids or group),
    )
