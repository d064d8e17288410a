"""Asks the kernel whether anyone has a file mapped, which needs no rights over that process."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import random
import struct
import time
from collections.abc import Iterator

_PRESENT, _OF_A_FILE, _EXCLUSIVE = 1 << 63, 1 << 61, 1 << 56  # in /proc/PID/pagemap
_LOCK = struct.Struct("hhqqi4x")  # struct flock
_F_OFD_GETLK, _F_OFD_SETLK = 36, 37  # not in every Python's fcntl
_LONGEST_PAUSE, _PATIENCE, _PATIENCE_WINDOW = 0.01, 1.0, 5.0


class _Waiting:
    """Anyone may hold a lock for ever, on any number of files, so all waits share one allowance."""

    def __init__(self) -> None:
        self._since, self._waited = 0.0, 0.0

    def pause(self) -> bool:
        """False once the allowance is spent."""
        if time.monotonic() > self._since + _PATIENCE_WINDOW:
            self._since, self._waited = time.monotonic(), 0.0
        if self._waited >= _PATIENCE:
            return False
        began = time.monotonic()
        time.sleep(random.uniform(0, _LONGEST_PAUSE))
        self._waited += time.monotonic() - began
        return True


_waiting = _Waiting()


def _lock(descriptor: int, command: int, kind: int) -> int:
    answer = fcntl.fcntl(descriptor, command, _LOCK.pack(kind, os.SEEK_SET, 0, 1, 0))
    return int(_LOCK.unpack(answer)[0])


@contextlib.contextmanager
def _alone(descriptor: int) -> Iterator[None]:
    """Keeps out other analyzers, since two that ask at once would see each other's mappings.

    A read-only descriptor can take only a read lock, so each takes one and gives way if it sees
    another. These locks are independent of the library's flock.
    """
    try:
        while True:
            _lock(descriptor, _F_OFD_SETLK, fcntl.F_RDLCK)
            if _lock(descriptor, _F_OFD_GETLK, fcntl.F_WRLCK) == fcntl.F_UNLCK:
                break
            _lock(descriptor, _F_OFD_SETLK, fcntl.F_UNLCK)
            if not _waiting.pause():
                raise TimeoutError
        yield
    finally:
        _lock(descriptor, _F_OFD_SETLK, fcntl.F_UNLCK)


def _read_own(name: str, size: int, offset: int) -> bytes:
    with open(f"/proc/self/{name}", "rb", buffering=0) as file:
        return os.pread(file.fileno(), size, offset)


def is_first_page_mapped(descriptor: int) -> bool:
    """False too if we cannot tell, or if the kernel has reclaimed the page from an idle process."""
    try:
        with _alone(descriptor), mmap.mmap(descriptor, 1, access=mmap.ACCESS_COPY) as page:
            page.madvise(mmap.MADV_RANDOM)  # or it would read ahead
            address = ctypes.addressof(ctypes.c_char.from_buffer(page))
            _read_own("mem", 1, address)  # touching it ourselves is SIGBUS if the file has shrunk
            (entry,) = struct.unpack("Q", _read_own("pagemap", 8, address // mmap.PAGESIZE * 8))
    except (OSError, ValueError, struct.error):
        return False
    return bool(entry & (_PRESENT | _OF_A_FILE | _EXCLUSIVE) == _PRESENT | _OF_A_FILE)
