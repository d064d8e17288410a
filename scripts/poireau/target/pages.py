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
_ATTEMPTS, _LONGEST_PAUSE = 100, 0.01


def _lock(descriptor: int, command: int, kind: int) -> int:
    answer = fcntl.fcntl(descriptor, command, _LOCK.pack(kind, os.SEEK_SET, 0, 1, 0))
    return int(_LOCK.unpack(answer)[0])


@contextlib.contextmanager
def _alone(descriptor: int) -> Iterator[None]:
    """Two who ask at once would see each other's mappings.

    A read-only descriptor can take only a read lock, so each takes one and gives way if it sees
    another. These locks and flock's do not meet.
    """
    try:
        for _ in range(_ATTEMPTS):  # the other may have been stopped
            _lock(descriptor, fcntl.F_OFD_SETLK, fcntl.F_RDLCK)
            if _lock(descriptor, fcntl.F_OFD_GETLK, fcntl.F_WRLCK) == fcntl.F_UNLCK:
                break
            _lock(descriptor, fcntl.F_OFD_SETLK, fcntl.F_UNLCK)
            time.sleep(random.uniform(0, _LONGEST_PAUSE))
        yield
    finally:
        _lock(descriptor, fcntl.F_OFD_SETLK, fcntl.F_UNLCK)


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
