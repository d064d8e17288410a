"""Runs the user's command as if we were not there: streams, signals and status pass through."""

import os
import shutil
import signal
from collections.abc import Callable, Iterator, Sequence

from poireau.messages import PoireauError
from poireau.system import files
from poireau.system.elf import Elf

_FORWARDED = {
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM),
}
_AWAITED = {*_FORWARDED, signal.SIGCHLD}
_SI_KERNEL = 0x80  # from the terminal, which signals the job too
_NOT_RUNNABLE, _NOT_FOUND, _SIGNAL_STATUS = 126, 127, 128


def locate(command: Sequence[str]) -> str:
    if not command:
        raise PoireauError("there is no command to run. Put one after --.")
    if path := shutil.which(command[0]):
        return path
    if "/" in command[0] and os.path.exists(command[0]):
        raise PoireauError(f"{command[0]} is not executable. Check its mode.", _NOT_RUNNABLE)
    raise PoireauError(f"{command[0]} was not found. Check its name, and PATH.", _NOT_FOUND)


def obstacles(path: str) -> Iterator[str]:
    """Reasons why a preloaded library would see nothing of this program."""
    status = os.stat(path)
    if (status.st_mode & 0o4000 and status.st_uid != os.geteuid()) or (
        status.st_mode & 0o2000 and status.st_gid != os.getegid()
    ):
        yield f"{path} is setuid or setgid, so the loader ignores LD_PRELOAD. Use a plain copy."
    try:
        descriptor = files.open_regular(path)
    except OSError:
        return
    elf = Elf(descriptor)
    if elf.is_valid and not elf.is_dynamic:
        yield f"{path} is statically linked, so nothing can be preloaded. Link it dynamically."
    elif elf.exports("malloc"):
        yield f"{path} has its own allocator built in, which we cannot see. Link it with libc's."
    os.close(descriptor)


class Job:
    """Forked at once, but held back until start(), so that perf can attach first."""

    def __init__(
        self, path: str, command: Sequence[str], environment: Callable[[int], dict[str, str]]
    ) -> None:
        gate, self._gate = os.pipe()
        self._errors, errors = os.pipe()
        self._name = command[0]
        self._status: int | None = None
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.close(self._gate)
                for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
                    signal.signal(ignored_by_python, signal.SIG_DFL)
                if os.read(gate, 1):
                    os.execve(path, list(command), environment(os.getpid()))
            except OSError as error:
                os.write(errors, (error.strerror or "").encode())
            finally:
                os._exit(_NOT_RUNNABLE)
        os.close(gate)
        os.close(errors)

    def start(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        os.write(self._gate, b"!")
        if problem := os.read(self._errors, 200).decode():
            raise PoireauError(f"cannot run {self._name}: {problem}.", _NOT_RUNNABLE)

    def runs_on(self, seconds: float) -> bool:
        """Waits for up to this long, and passes signals on."""
        received = signal.sigtimedwait(_AWAITED, seconds)
        if self._status is None:
            if received and received.si_signo in _FORWARDED and received.si_code != _SI_KERNEL:
                os.kill(self.pid, received.si_signo)
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self._status = os.waitstatus_to_exitcode(status) if pid else None
        return self._status is None

    @property
    def killed_by(self) -> int | None:
        return -self._status if self._status and self._status < 0 else None

    @property
    def status(self) -> int:
        """As a shell would give it."""
        return _SIGNAL_STATUS + self.killed_by if self.killed_by else self._status or 0
