"""Reads shared memory from the object behind it, since a process need not have its pages mapped.

A forked child starts with none of them. Reading the object maps nothing, and fills no hole.
"""

import contextlib
import errno
import fcntl
import os
import stat
from collections.abc import Iterator

from poireau.target import procfs
from poireau.target.memory import Region
from poireau.units import MIB

_F_GET_SEALS = 1034  # not in every Python's fcntl
MOST_BYTES = 256 * MIB  # of one process, beyond what it has resident


@contextlib.contextmanager
def opened(pid: int, region: Region) -> Iterator[int | None]:
    """None for a file on a disk, for a device, and for anyone but root."""
    link = f"/proc/{procfs.live_thread(pid)}/map_files/{region.start:x}-{region.end:x}"
    with contextlib.ExitStack() as files:
        found = None
        with contextlib.suppress(OSError):
            files.callback(os.close, handle := os.open(link, os.O_PATH))
            if stat.S_ISREG(os.fstat(handle).st_mode):
                flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOATIME
                files.callback(os.close, file := os.open(f"/proc/self/fd/{handle}", flags))
                fcntl.fcntl(file, _F_GET_SEALS)  # which only a file in memory has
                found = file
        yield found


def data(file: int, region: Region) -> list[tuple[int, int]]:
    """The stretches of the region's addresses that are not holes."""
    shift, end = region.start - region.offset, region.start
    found = []
    try:
        while (start := os.lseek(file, end - shift, os.SEEK_DATA) + shift) < region.end:
            end = min(os.lseek(file, start - shift, os.SEEK_HOLE) + shift, region.end)
            found.append((start, end))
    except OSError as error:
        if error.errno != errno.ENXIO:  # which means that only holes are left
            raise
    return found
