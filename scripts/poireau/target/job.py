"""Runs the user's command as if we were not there: streams, signals and status pass through."""

import errno
import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from poireau.messages import PoireauError
from poireau.target import procfs

_FORWARDED = {
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM),
}
_AWAITED = {*_FORWARDED, signal.SIGCHLD}
_GROUP_SIGNAL_SECONDS, _LAST_SIGNALS_SECONDS = 0.02, 1.0
_NOT_RUNNABLE, _NOT_FOUND, _SIGNAL_STATUS = 126, 127, 128


def locate(command: Sequence[str]) -> str:
    if not command:
        raise PoireauError("there is no command to run. Put one after --.")
    if path := shutil.which(command[0]):
        return path
    if "/" in command[0] and os.path.exists(command[0]):
        raise PoireauError(f"{command[0]} is not executable. Check its mode.", _NOT_RUNNABLE)
    raise PoireauError(f"{command[0]} was not found. Check its name, and PATH.", _NOT_FOUND)


def _restore_signals(parent: int) -> None:
    """Python ignores these two as it starts, and forgets how it found them. A systemd service is
    started with SIGPIPE ignored, and may rely on that."""
    ignored = int(procfs.status(parent).get("SigIgn", ["0"])[0], 16)
    if not ("INVOCATION_ID" in os.environ and ignored >> signal.SIGPIPE - 1 & 1):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)


def _execute(path: str, command: Sequence[str], environment: dict[str, str]) -> NoReturn:
    try:
        os.execve(path, list(command), environment)
    except OSError as error:
        if error.errno == errno.ENOEXEC and b"\0" not in Path(path).read_bytes()[:80]:
            os.execve("/bin/sh", ["sh", path, *command[1:]], environment)  # as a shell would
        raise


def _failure(name: str, number: int) -> PoireauError:
    if number == errno.ENOENT:  # though the file itself was found
        return PoireauError(f"cannot run {name}: its interpreter is missing.", _NOT_FOUND)
    return PoireauError(f"cannot run {name}: {os.strerror(number)}.", _NOT_RUNNABLE)


def become(path: str, command: Sequence[str], environment: dict[str, str]) -> NoReturn:
    _restore_signals(os.getppid())
    try:
        _execute(path, command, environment)
    except OSError as error:
        raise _failure(command[0], error.errno or 0) from error


def _start_witness() -> subprocess.Popen[bytes]:
    """An idle member of our group. It has our mask, so what the group is sent stays pending."""
    return subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env={})


class Job:
    """Forked at once, but held back until start(), so that perf can attach first."""

    def __init__(
        self, path: str, command: Sequence[str], environment: Callable[[int], dict[str, str]]
    ) -> None:
        gate, self._gate = os.pipe()
        self._errors, errors = os.pipe()
        self._name = command[0]
        self._status: int | None = None
        on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        parent = os.getppid()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.close(self._gate)
                signal.signal(signal.SIGCHLD, on_child)
                _restore_signals(parent)
                if os.read(gate, 1):
                    _execute(path, command, environment(os.getpid()))
            except OSError as error:
                os.write(errors, bytes([error.errno or 0]))
            finally:
                os._exit(_NOT_RUNNABLE)
        os.close(gate)
        os.close(errors)

    def start(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        self._witness = _start_witness()
        os.write(self._gate, b"!")
        if problem := os.read(self._errors, 1):
            raise _failure(self._name, problem[0])

    def runs_on(self, seconds: float) -> bool:
        """Waits for up to this long, and passes signals on."""
        if self._status is not None:
            time.sleep(seconds)
            return False
        received = signal.sigtimedwait(_AWAITED, seconds)
        if received and received.si_signo in _FORWARDED and not self._has_had(received.si_signo):
            os.kill(self.pid, received.si_signo)
        pid, status = os.waitpid(self.pid, os.WNOHANG)
        if pid:
            self._status = os.waitstatus_to_exitcode(status)
            self._witness.communicate()
            threading.Thread(target=self._stay_stoppable, daemon=True).start()
        return not pid

    def _has_had(self, number: int) -> bool:
        """A signal to our whole group has reached the job, which may take a second one badly."""
        time.sleep(_GROUP_SIGNAL_SECONDS)
        pending = int(procfs.status(self._witness.pid).get("ShdPnd", ["0"])[0], 16)
        if not pending >> (number - 1) & 1:
            return False
        used, self._witness = self._witness, _start_witness()
        used.communicate()
        return os.getpgid(self.pid) == os.getpgrp()

    def _stay_stoppable(self) -> None:
        """Signals that were meant for the job must not cost its report, but later ones count."""
        time.sleep(_LAST_SIGNALS_SECONDS)
        while signal.sigtimedwait(_FORWARDED, 0):
            pass
        os._exit(_SIGNAL_STATUS + signal.sigwait({signal.SIGINT, signal.SIGTERM}))

    @property
    def killed_by(self) -> int | None:
        return -self._status if self._status and self._status < 0 else None

    @property
    def status(self) -> int:
        """As a shell would give it."""
        return _SIGNAL_STATUS + self.killed_by if self.killed_by else self._status or 0
