"""Gathers the whole answer about a process, going as far as it may without changing it."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from poireau import runtimes
from poireau.analysis import blind_spots
from poireau.messages import PoireauError, say
from poireau.model.process import Memory, Process
from poireau.model.profile import BlindSpot, Gain, Profile
from poireau.session.collect import snapshot
from poireau.session.collect.ledgers import Ledgers
from poireau.session.collect.unprofiled import UnprofiledProcesses
from poireau.session.control import ledger_directory
from poireau.session.progress import Progress
from poireau.session.reporter import Reporter
from poireau.sources.ledger import access, directory
from poireau.sources.ledger.directory import LedgerFile
from poireau.system import arrays
from poireau.target import cgroup, obstacles, procfs
from poireau.units import MIB

_READINGS = 48
_CHEAP_SCAN = 384 * MIB  # of anonymous memory, which takes a few seconds
_MOST_DEAD_WORKERS = 3


@dataclass(frozen=True)
class Plan:
    seconds: float  # to watch for, where there is no history to read
    must_watch: bool
    longest_pause: float | None
    directories: Sequence[str]  # of ledgers, besides the usual ones
    debug_directories: Sequence[str]


def _dead(directories: Sequence[str]) -> list[LedgerFile]:
    """Latest first."""
    found: list[LedgerFile] = []
    for path in directories:
        with contextlib.suppress(PoireauError):
            found += (file for file in directory.files(path) if file.header)
    return sorted(found, key=lambda file: -file.time)


def _add_dead_children(ledgers: Ledgers, files: list[LedgerFile], parents: set[object]) -> None:
    killed = [
        f for f in files if f.fate == "killed" and f.header and f.header.parent_image in parents
    ]
    for file in killed[:_MOST_DEAD_WORKERS]:
        with contextlib.suppress(PoireauError):
            ledgers.add(access.in_file(file.path, follow=False))


def _add_dead(ledgers: Ledgers, pid: int, plan: Plan) -> None:
    files = _dead([*plan.directories, *ledger_directory.known()])
    if not (own := next((f for f in files if f.header and f.header.pid == pid), None)):
        if procfs.is_kernel_thread(pid):
            raise access.no_such_process(pid)
        who = "" if os.geteuid() == 0 else " If it was another user's, run this with sudo."
        raise PoireauError(
            f"there is no process {pid}, and no ledger of one. `poireau ps` lists what runs and "
            f"what was killed. Under `poireau exec`, a ledger outlives a kill; --ledger-dir names "
            f"another place to look.{who}"
        )
    ledgers.add(access.in_file(own.path, follow=False))
    _add_dead_children(ledgers, files, {own.header and own.header.image})


def _ledger_directory_of(pid: int) -> list[str]:
    path = procfs.environment(pid).get(ledger_directory.VARIABLE, "")
    # A server that sets its title has overwritten its environment.
    return [f"/proc/{pid}/root{path}"] if path.startswith("/") else ledger_directory.known()


class _Explainer:
    def __init__(self, reporter: Reporter, pids: Sequence[int], plan: Plan) -> None:
        self._reporter, self._store, self._plan = reporter, reporter.store, plan
        self._ledgers = Ledgers(self._store)
        self._roots = [procfs.process_of(pid) for pid in pids if procfs.task(pid)]
        self._gains: list[Gain] = []
        for pid in pids:
            if not procfs.task(pid):
                _add_dead(self._ledgers, pid, plan)
        family = [pid for pid in procfs.family(self._roots) if pid != os.getpid()]
        UnprofiledProcesses(self._store, self._ledgers).take(family)
        snapshot.list_unsampled(self._store, family)
        if self._ledgers.open:
            theirs = (path for pid in self._roots for path in _ledger_directory_of(pid))
            files = _dead([*plan.directories, *theirs])
            _add_dead_children(self._ledgers, files, set(self._store.processes))

    @property
    def _running(self) -> list[Process]:
        return [p for p in self._store.processes.values() if not p.is_over and p.pid]

    def profile(self) -> Profile:
        profile = self._reporter.profile()
        profile.gains = self._gains
        if not any(process.source.sees_malloc for process in self._store.processes.values()):
            profile.blind_spots = [*map(self._offer, profile.blind_spots)]
        largest = max(self._running, key=lambda process: process.memory or (0, 0), default=None)
        profile.limit = cgroup.tightest(largest.pid) if largest and largest.pid else None
        return profile

    def _offer(self, spot: BlindSpot) -> BlindSpot:
        """With no library anywhere, it is not one that a child has lost."""
        if spot.kind != "no_ledger" or not self._roots:
            return spot
        pid = self._roots[0]
        step = obstacles.step_to_sample(pid, f"poireau {pid} --attach")
        return BlindSpot.of(spot.kind, "No line can be named, since it is not sampled.", step)

    def needs_watching(self, profile: Profile) -> bool:
        is_blind = blind_spots.hides_a_process(profile.blind_spots)
        is_answered = not self._ledgers.own.open and (profile.growing or not is_blind)
        return bool(self._running) and (self._plan.must_watch or not is_answered)

    def _first_looks(self) -> list[Callable[[], list[Gain]]]:
        """At the runtime of the largest process whose objects are not sampled."""
        blind = [p for p in self._running if not p.source.sees_malloc or p.source.hints]
        largest = max(blind, key=lambda process: process.memory or (0, 0), default=None)
        with contextlib.suppress(OSError, PoireauError):
            pid = largest and largest.pid
            found = runtimes.detect.in_process(pid) if pid else []
            if any(each.pools for each in found):
                arrays.require()
            return [look for each in found if pid and (look := each.watch(pid))]
        return []

    def watch(self) -> None:
        second_looks, seconds = self._first_looks(), self._plan.seconds
        began = time.monotonic()
        with contextlib.suppress(KeyboardInterrupt), Progress() as progress:
            while (now := time.monotonic()) < began + seconds and self._note_sizes(now):
                progress("watching; Ctrl-C answers now", (now - began) / seconds)
                self._ledgers.own.poll()
                time.sleep(min(seconds / _READINGS, 0.25))
        self._ledgers.reload()
        for process in self._running:
            if memory := procfs.memory(process.pid or 0):
                process.memory = Memory(*memory)
            else:
                self._store.end(process, "ended", time.monotonic())
        self._reporter.rss_poller.expire()
        with contextlib.suppress(OSError, KeyboardInterrupt, PoireauError):
            self._gains = [gain for look in second_looks for gain in look()]

    def _note_sizes(self, now: float) -> bool:
        """False once they have all ended."""
        sizes = {process: procfs.private_bytes(process.pid or 0) for process in self._running}
        for process, size in sizes.items():
            if size:
                process.rss.readings.append((now, size))
        return any(sizes.values())

    def scan(self, profile: Profile) -> bool:
        """Looks for what holds the foremost finding, if that is cheap or was asked for."""
        pause, sites = self._plan.longest_pause, profile.sites_by_kind
        pids = {p for f in profile.growing[:1] for n in f.members for p in sites[f.kind][n].pids}
        chosen = [p for p in self._running if p.pid in pids or (pause and not pids)]
        worker = max(chosen, key=lambda process: process.memory or (0, 0), default=None)
        if not worker or not (pause or profile.growing[0].sites):
            return False
        if not pause and (worker.memory or Memory(0, 0)).anonymous > _CHEAP_SCAN:
            return False
        self._reporter.rss_poller.seconds = 0  # so that RSS stays that of the samples' moment
        try:
            arrays.require()
            from poireau.session.collect import why

            why.scan(self._reporter, [worker], pause, self._plan.debug_directories, logs=False)
        except PoireauError as error:
            if pause:
                raise
            say(f"not looking for what holds it: {error}")
        except KeyboardInterrupt:
            return False
        if not procfs.memory(worker.pid or 0):
            self._ledgers.reload()
            return True
        return bool(worker.retention or pause)


def explain(reporter: Reporter, pids: Sequence[int], plan: Plan) -> Profile:
    # The first Ctrl-C lets the first look finish, so that there is something to show.
    usual = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, lambda number, _: signal.signal(number, usual))
    explainer = _Explainer(reporter, pids, plan)
    profile = explainer.profile()
    if signal.signal(signal.SIGINT, usual) is usual:
        return profile
    if plan.seconds and explainer.needs_watching(profile):
        explainer.watch()
        profile = explainer.profile()
    return explainer.profile() if explainer.scan(profile) else profile
