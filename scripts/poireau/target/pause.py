"""Stops a process for a bounded time, and reads what its threads hold in registers.

A child of ours stops the threads with ptrace, and the kernel resumes them when that child exits.
It exits when its alarm rings or its pipe closes, so the process goes on even if we hang or are
killed. It never calls wait() on a thread, which would swallow a signal.
"""

import contextlib
import json
import os
import signal
import time
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from poireau.messages import PoireauError
from poireau.target import procfs, ptrace

_STACK_POINTERS = {"x86_64": 19, "aarch64": 31}  # its place among the general registers
_LONGEST_ALARM = 86400.0


class Thread(NamedTuple):
    name: str  # with its id
    stack_pointer: int | None
    registers: list[int]


def _name(thread: int) -> str:
    return f"{procfs.name(thread) or ''} (tid {thread})".lstrip()


def _registers(thread: ptrace.Thread, kind: int) -> list[int]:
    """Empty until the thread has stopped."""
    with contextlib.suppress(OSError):
        content = thread.register_set(kind)
        return memoryview(content[: len(content) // 8 * 8]).cast("Q").tolist()
    return []


def _stop_all(pid: int) -> list[Thread]:
    """Threads may start and end until the last has stopped."""
    seized: dict[int, ptrace.Thread] = {}
    stopped: dict[int, Thread] = {}
    index = _STACK_POINTERS.get(os.uname().machine)
    while rest := [t for t in procfs.threads(pid) if t not in stopped and procfs.is_running(t)]:
        for thread in set(rest) - set(seized):
            try:
                seized[thread] = ptrace.Thread(thread)
                seized[thread].interrupt()
            except OSError as error:
                if not isinstance(error, ProcessLookupError) and procfs.is_running(thread):
                    raise
        time.sleep(0.001)
        for thread in filter(seized.__contains__, rest):
            if general := _registers(held := seized[thread], ptrace.GENERAL):
                vectors = _registers(held, ptrace.X86_EXTENDED) or _registers(held, ptrace.FLOATING)
                pointer = None if index is None else general[index]
                words = list({*general, *vectors})
                stopped[thread] = Thread(_name(thread), pointer, words)
    return list(stopped.values())


def _hold(pid: int, seconds: float, answers: int, release: int) -> NoReturn:
    try:
        os.setsid()  # out of reach of the terminal's Ctrl-Z
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGCHLD])
        signal.setitimer(signal.ITIMER_REAL, min(max(seconds, 0.001), _LONGEST_ALARM))
        with open(answers, "w") as file:
            try:
                json.dump(_stop_all(pid), file)
            except OSError as error:
                json.dump(error.strerror, file)
                os.close(release)
        os.read(release, 1)
    finally:
        os._exit(0)


class Pause(NamedTuple):
    threads: list[Thread]
    holder: int

    def has_lasted(self) -> bool:
        """Whether the process has stood still all the while."""
        return bool(self.threads) and procfs.is_running(self.holder)


@contextlib.contextmanager
def paused(pid: int, seconds: float) -> Iterator[Pause]:
    (answers, their_answers), (their_release, release) = os.pipe(), os.pipe()
    if not (holder := os.fork()):
        os.close(release)
        _hold(pid, seconds, their_answers, their_release)
    try:
        os.close(their_answers)
        os.close(their_release)
        with open(answers) as file:
            try:
                answer = json.load(file)
            except ValueError:  # the alarm came first
                answer = []
        if isinstance(answer, str):
            raise PoireauError(
                f"cannot pause process {pid}: {answer}. Detach any debugger from it and run this "
                "as root, or leave --pause out."
            )
        yield Pause([Thread(*each) for each in answer], holder)
    finally:
        os.close(release)
        os.kill(holder, signal.SIGKILL)
        os.waitpid(holder, 0)


def running_threads(pid: int) -> list[Thread]:
    """Without a pause the kernel shows a stack pointer and six arguments, of waiting threads."""
    found = []
    for thread in procfs.threads(pid):
        words = procfs.system_call(thread)
        found.append(Thread(_name(thread), words[-2] if words else None, words[:-2]))
    return found
