"""Holds one thread of another process. If we die, the kernel lets it run on."""

import contextlib
import ctypes
import os
import signal
import time

_POKETEXT, _CONT, _DETACH, _GETREGSET, _SETREGSET = 4, 7, 17, 0x4204, 0x4205
GENERAL, FLOATING, X86_EXTENDED = 1, 2, 0x202  # sets of registers
_LARGEST_SET = 16384
_SEIZE, _INTERRUPT, _GETSIGMASK, _SETSIGMASK, _GET_RSEQ = 0x4206, 0x4207, 0x420A, 0x420B, 0x420F
_EVENT_STOP = 128
# A stop that is not consumed keeps its signal, which the thread then gets even if we die.
_LOOK = os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT | 0x40000000  # __WALL
POLL_SECONDS = 0.0001

_ptrace = ctypes.CDLL(None, use_errno=True).ptrace
_ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
_ptrace.restype = ctypes.c_long


def _request(request: int, thread: int, address: int, data: object) -> None:
    if _ptrace(request, thread, address, data) == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Thread:
    """Any method raises ProcessLookupError once the thread has gone."""

    def __init__(self, thread: int) -> None:
        self.id = thread
        self._is_stopped = False
        self._ask(_SEIZE)

    def _ask(self, request: int, address: int = 0, data: object = 0) -> None:
        _request(request, self.id, address, data)

    def _fetch(self, request: int, size: int) -> bytes:
        room = ctypes.create_string_buffer(size)
        self._ask(request, size, room)
        return room.raw

    def _next_stop(self) -> int | None:
        try:
            event = os.waitid(os.P_PID, self.id, _LOOK)
        except ChildProcessError as error:
            raise ProcessLookupError from error
        if event and event.si_code != os.CLD_TRAPPED:
            os.waitid(os.P_PID, self.id, _LOOK & ~os.WNOWAIT)  # so that its parent hears
            raise ProcessLookupError
        return event.si_status if event else None

    def _pass_on(self, status: int) -> None:
        self._ask(_CONT, 0, 0 if status >> 8 else status)

    def tend(self) -> None:
        """A traced thread stops at each signal. If it has, this delivers the signal."""
        if status := self._next_stop():
            self._pass_on(status)

    def interrupt(self) -> None:
        """Asks it to stop, and does not wait."""
        self._ask(_INTERRUPT)

    def stop(self, seconds: float) -> None:
        """Raises TimeoutError if it stays in the kernel. Only our exit then lets go of it."""
        deadline = time.monotonic() + seconds
        self.interrupt()
        while not (status := self._next_stop()) or status >> 8 != _EVENT_STOP:
            if status:
                self.interrupt()
                self._pass_on(status)
            elif time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(POLL_SECONDS)
        self._is_stopped = True

    def resume(self) -> None:
        self._is_stopped = False
        self._ask(_CONT)

    def release(self) -> None:
        if self._is_stopped:
            with contextlib.suppress(ProcessLookupError):
                self._ask(_DETACH)

    def _transfer(self, request: int, kind: int, content: bytes) -> bytes:
        room = ctypes.create_string_buffer(content, len(content))
        vector = (ctypes.c_size_t * 2)(ctypes.addressof(room), len(content))
        self._ask(request, kind, vector)
        return room.raw[: vector[1]]

    def register_set(self, kind: int, most_bytes: int = _LARGEST_SET) -> bytes:
        """Raises ProcessLookupError until it has stopped, too."""
        return self._transfer(_GETREGSET, kind, bytes(most_bytes))

    def set_register_set(self, kind: int, content: bytes) -> None:
        self._transfer(_SETREGSET, kind, content)

    def write_code(self, address: int, code: bytes) -> None:
        """Linux may forbid writing to read-only pages through /proc/PID/mem, but not this way."""
        for offset in range(0, len(code), 8):
            word = int.from_bytes(code[offset : offset + 8], "little")
            _request(_POKETEXT, self.id, address + offset, word)

    @property
    def blocked_signals(self) -> int:
        return int.from_bytes(self._fetch(_GETSIGMASK, 8), "little")

    def block_signals(self, mask: int) -> None:
        self._ask(_SETSIGMASK, 8, mask.to_bytes(8, "little"))

    @property
    def rseq_area(self) -> int:
        """Where it registers restartable sequences. 0 for nowhere, and before Linux 5.13."""
        with contextlib.suppress(OSError):
            return int.from_bytes(self._fetch(_GET_RSEQ, 24)[:8], "little")
        return 0


def mask_of(*signals: signal.Signals | int) -> int:
    return sum(1 << number - 1 for number in signals)
