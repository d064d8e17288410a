"""Looks for a safe point, one thread at a time, and loads the object there."""

import contextlib
import os
import random
import signal
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from poireau.attach import host as hosts
from poireau.attach import safety
from poireau.attach.host import Host, RefusalError
from poireau.attach.image import Image
from poireau.attach.injection import LONGEST_PATH, STOP_SECONDS, Injection, Payload
from poireau.target import library, procfs
from poireau.target.ptrace import Thread

_LONGEST_PAUSE_SECONDS = 0.004
_STOPS_FROM_TERMINAL = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


class Options(NamedTuple):
    seconds: float  # to look for a safe point
    allows_seccomp: bool


class Loaded(NamedTuple):
    held_seconds: float
    problem: str | None


@contextlib.contextmanager
def _borrowed(thread_id: int) -> Iterator[Thread]:
    """Meanwhile Ctrl-Z waits, since it would leave the thread stopped along with us."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS_FROM_TERMINAL)
    try:
        with contextlib.ExitStack() as cleanup:
            thread = Thread(thread_id)
            cleanup.callback(thread.release)
            thread.stop(STOP_SECONDS)
            yield thread
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _path_for(pid: int) -> bytes | None:
    """The object's own, if it leads to the same file for that process."""
    path = library.own_file(library.ATTACHED)
    with contextlib.suppress(OSError):
        is_same = os.path.samefile(path, f"/proc/{procfs.live_thread(pid)}/root{path}")
        if is_same and len(bytes(path)) <= LONGEST_PATH and "$" not in str(path):
            return bytes(path)
    return None


class _Search:
    def __init__(self, pid: int, options: Options) -> None:
        self._pid, self._options = pid, options
        self._processor = hosts.processor_of(pid)
        self._payload = Payload.read()
        self._objections: Counter[str] = Counter()

    def _check(self, thread_id: int) -> None:
        hosts.check_thread(self._pid, thread_id, allows_seccomp=self._options.allows_seccomp)

    def _try(self, host: Host, thread_id: int, path: bytes | None) -> Loaded | None:
        self._check(thread_id)
        if procfs.status(thread_id).get("State", [""])[0] not in ("R", "S"):
            return None
        began = time.monotonic()
        with _borrowed(thread_id) as thread:
            stop = host.processor(thread, host.image)
            stop.leave_undisturbed()
            self._check(thread_id)
            if objection := safety.objection(host, thread_id, stop, thread.rseq_area):
                self._objections[objection] += 1
                return None
            problem = Injection(host, thread, self._payload).run(stop, path)
        return Loaded(time.monotonic() - began, problem)

    def _round(self, path: bytes | None, deadline: float) -> Loaded | None:
        with contextlib.closing(Image(procfs.live_thread(self._pid))) as image:
            host = hosts.study(self._pid, image, self._processor, len(self._payload.stub))
            if not host:
                self._objections["loading a library"] += 1
                return None
            for thread_id in safety.candidates(self._processor, self._pid):
                try:
                    if loaded := self._try(host, thread_id, path):
                        return loaded
                except (ProcessLookupError, FileNotFoundError):
                    continue
                except PermissionError:  # which is also the answer for a thread that is exiting
                    if procfs.is_running(thread_id):
                        raise
                if time.monotonic() > deadline:
                    break
        return None

    def load(self, path: bytes | None) -> Loaded:
        task, seconds = procfs.task(self._pid), self._options.seconds
        deadline = time.monotonic() + seconds
        self._check(procfs.live_thread(self._pid))
        while not (loaded := self._round(path, deadline)):
            if not task or not task.is_alive():
                raise ProcessLookupError
            if time.monotonic() > deadline:
                usual = max(self._objections, key=self._objections.__getitem__, default=None)
                raise RefusalError(
                    self._pid,
                    f"no thread came to a safe point in {seconds:g} s; it was mostly "
                    f"{usual or 'in system calls that must not be interrupted'}",
                    f"try again with a longer --timeout, or {hosts.PRELOAD}",
                )
            time.sleep(random.uniform(0, _LONGEST_PAUSE_SECONDS))
        return loaded


def load(pid: int, options: Options) -> Loaded:
    """Raises OSError if the process is gone or refuses us, and TimeoutError as Thread.stop does."""
    search, path = _Search(pid, options), _path_for(pid)
    loaded = search.load(path)
    if loaded.problem and path and not library.is_loaded(pid):  # its user may not read the file
        again = search.load(None)
        return again._replace(held_seconds=loaded.held_seconds + again.held_seconds)
    return loaded
