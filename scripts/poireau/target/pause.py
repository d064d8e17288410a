"""Stops a process for a bounded time, and reads what its threads hold in registers.

A child of ours does the stopping, with ptrace, and never undoes it: the kernel does, when that
child exits. It exits when its alarm rings or its pipe closes, so the process goes on whether we
finish, hang, are stopped or are killed. It never waits for a thread, which would swallow a signal.
"""

import contextlib
import ctypes
import errno
import json
import os
import signal
import time
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from poireau.messages import PoireauError
from poireau.target import procfs

_GETREGSET, _SEIZE, _INTERRUPT = 0x4204, 0x4206, 0x4207
_GENERAL, _FLOATING, _X86_EXTENDED = 1, 2, 0x202
_STACK_POINTERS = {"x86_64": 19, "aarch64": 31}  # its place among the general registers
_MOST_WORDS = 2048
_LONGEST_ALARM = 86400.0


class Thread(NamedTuple):
    name: str  # with its id
    stack_pointer: int | None
    registers: list[int]


def _name(thread: int) -> str:
    return f"{procfs.name(thread) or ''} (tid {thread})".lstrip()


def _ptrace(request: int, thread: int, address: int = 0, data: int = 0) -> int:
    """Returns the error's number, or 0."""
    libc = ctypes.CDLL(None, use_errno=True)
    return libc.ptrace(*map(ctypes.c_long, (request, thread, address, data))) and ctypes.get_errno()


def _registers(thread: int, kind: int) -> list[int]:
    """Empty until the thread has stopped."""
    words = (ctypes.c_uint64 * _MOST_WORDS)()
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(words), ctypes.sizeof(words))
    failed = _ptrace(_GETREGSET, thread, kind, ctypes.addressof(vector))
    return [] if failed else words[: vector[1] // 8]


def _stop_all(pid: int) -> list[Thread]:
    """Threads may start and end until the last has stopped."""
    seized: set[int] = set()
    stopped: dict[int, Thread] = {}
    index = _STACK_POINTERS.get(os.uname().machine)
    while rest := [t for t in procfs.threads(pid) if t not in stopped and procfs.is_running(t)]:
        for thread in set(rest) - seized:
            error = _ptrace(_SEIZE, thread) or _ptrace(_INTERRUPT, thread)
            if error not in (0, errno.ESRCH) and procfs.is_running(thread):
                raise OSError(error, os.strerror(error))
            seized.add(thread)
        time.sleep(0.001)
        for thread in rest:
            if general := _registers(thread, _GENERAL):
                vectors = _registers(thread, _X86_EXTENDED) or _registers(thread, _FLOATING)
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
