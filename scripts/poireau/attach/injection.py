"""Has a stopped thread run our stub. libpoireau/frontends/attach/stub.h describes its work area.

We may be killed between any two lines. Until the registers are set, nothing that the host uses has
changed. From then on the stub finishes by itself.
"""

import os
import random
import signal
import struct
import time
from typing import NamedTuple

from poireau.attach.host import Host
from poireau.attach.stop import Stop, StubArguments
from poireau.system import files
from poireau.target import library, procfs
from poireau.target.elf import Elf
from poireau.target.ptrace import POLL_SECONDS, Thread, mask_of

_STAGE, _HANDLE, _MESSAGE, _TIMEOUT, _PATH = 0, 32, 40, 64, 2816
_HEAD = struct.Struct("<4Q24xQ16x48s")
_ENTER = 48  # what comes before it is the wait
_RED_ZONE = 128
_STUB_PATIENCE_NANOSECONDS = 250_000_000
STOP_SECONDS, _LOAD_SECONDS = 5.0, 10.0
LONGEST_PATH = 1024
_SIGSETXID = 33
# Faults cannot wait. Another thread may hold a lock of the loader's or malloc's while it waits for
# an answer to glibc's signal for setuid, or to the one that Boehm's collector stops threads with.
_LEFT_ALONE = mask_of(
    *(signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP, signal.SIGSYS),
    *(_SIGSETXID, signal.SIGPWR),
)


class Payload(NamedTuple):
    content: bytes  # of libpoireau-attach.so
    stub: bytes

    @staticmethod
    def read() -> "Payload":
        with open(library.own_file(library.ATTACHED), "rb") as file:
            content, section = file.read(), Elf(file.fileno()).sections[".poireau_stub"]
        return Payload(content, content[section.offset : section.offset + section.size])


def is_our_memory_file(handle: int) -> bool:
    """A name proves nothing by itself, but only memfd_create puts named files on its device."""
    with open(files.in_memory("sample"), "rb") as sample:
        device = os.fstat(sample.fileno()).st_dev
    status, name = os.fstat(handle), os.readlink(f"/proc/self/fd/{handle}")
    expected = f"/memfd:{library.ATTACHED}{procfs.DELETED}"
    return (status.st_dev, status.st_size, name) == (device, 0, expected)


class Injection:
    def __init__(self, host: Host, thread: Thread, payload: Payload) -> None:
        self._host, self._image, self._thread, self._payload = host, host.image, thread, payload
        self._stage = random.getrandbits(62)  # so that no later content of the stack matches
        self._work = 0

    def _start(self, stop: Stop, mask: int, path: bytes | None) -> bool:
        host, image = self._host, self._image
        during = (mask | ~_LEFT_ALONE) % 2**64
        fields = (self._stage, host.dlopen_mode, during, mask, _STUB_PATIENCE_NANOSECONDS)
        work = _HEAD.pack(*fields, library.ATTACHED.encode()).ljust(_PATH, b"\0")
        work += (path or b"").ljust(LONGEST_PATH + 1, b"\0")
        resumed = stop.saved(mask)
        saved = stop.stack_pointer - _RED_ZONE - len(resumed)
        self._work = (saved - len(work)) // 64 * 64
        if not (image.write(saved, resumed) and image.write(self._work, work)):
            return False
        try:
            self._thread.write_code(host.stub, self._payload.stub)
        except OSError:
            return False
        functions = host.dlopen, host.errno_location, host.dlerror
        stop.enter(StubArguments(host.stub + _ENTER, self._work, saved, *functions, -bool(path)))
        self._thread.block_signals(during)
        return True

    def _run_to_wait(self) -> Stop | None:
        """Stops the thread again. None if it is elsewhere: it is slow, or we were."""
        thread, deadline = self._thread, time.monotonic() + _LOAD_SECONDS
        thread.resume()
        while self._image.word(self._work + _STAGE) == self._stage and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            thread.tend()
        thread.stop(STOP_SECONDS)
        self._stage += 1
        now = self._host.processor(thread, self._image)
        is_waiting = 0 <= now.place - self._host.stub < _ENTER and now.stub_work == self._work
        if is_waiting and self._image.word(self._work + _STAGE) == self._stage:
            return now
        now.leave_undisturbed()
        return None

    def _fill(self, descriptor: int) -> None:
        """The host decides what the number leads to, so that is checked before it is opened."""
        handle = os.open(f"/proc/{self._thread.id}/fd/{descriptor}", os.O_PATH)
        try:
            if is_our_memory_file(handle):
                with open(
                    os.open(f"/proc/self/fd/{handle}", os.O_WRONLY | os.O_NONBLOCK), "wb"
                ) as file:
                    file.write(self._payload.content)
                # The loader remembers an object's name, so this must be one that no host uses.
                name = f"/proc/thread-self/fd/././{descriptor}"
                self._image.write(self._work + _PATH, name.encode())
        finally:
            os.close(handle)

    def run(self, stop: Stop, path: bytes | None) -> str | None:
        """Loads `path`, or else a copy in memory. Returns what went wrong, if that is known."""
        mask, problem = self._thread.blocked_signals, None
        if not self._start(stop, mask, path):
            return "its memory cannot be written to"
        now = self._run_to_wait()
        if now and not path:
            if now.stub_descriptor < 0:
                problem = f"it could not make a file in memory: {os.strerror(-now.stub_descriptor)}"
            else:
                self._fill(now.stub_descriptor)
            self._image.write(self._work + _TIMEOUT, bytes(16))
            now = self._run_to_wait()
        if not now:
            return "loading took too long, and may yet finish"
        if message := self._image.word(self._work + _MESSAGE):
            problem = f"its loader said: {self._image.text(message)}"
        elif not self._image.word(self._work + _HANDLE):
            problem = problem or "its loader failed"
        self._thread.block_signals(mask)
        stop.restore()
        return problem
