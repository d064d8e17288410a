"""Reads a running process's memory without stopping it. What is read may be stale, torn or hostile.

process_vm_readv is no use: it pins what it reads, which makes the kernel copy each page that is
shared since a fork.
"""

import errno
import mmap
import os
import re
import struct
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import repeat
from typing import NamedTuple

from poireau.messages import PoireauError
from poireau.target import procfs

PAGE = mmap.PAGESIZE
_BLOCK = 512 * PAGE
# The top byte of an entry in /proc/PID/pagemap.
_PRESENT, _OF_A_FILE, _EXCLUSIVE = 0x80, 0x20, 0x01
_IS_PRESENT = bytes(bool(b & _PRESENT) for b in range(256))
_IS_OWN = bytes(bool(b & _PRESENT and b & (_OF_A_FILE | _EXCLUSIVE)) for b in range(256))
_ENTRY = re.compile(
    rb"^([0-9a-f]+)-([0-9a-f]+) (\S{4}) (\S+) \S+ (\d+) *([^\n]*)\n"
    rb"(?:.*\n)*?Rss: +(\d+).*\nPss: +(\d+)(?:.*\n)*?Anonymous: +(\d+)(?:.*\n)*?VmFlags:(.*)",
    re.MULTILINE,
)


class Region(NamedTuple):
    """An entry of /proc/PID/smaps. The kernel merges neighbours that have the same flags."""

    start: int
    end: int
    access: str  # as in "rw-p"
    inode: int
    path: str
    resident: int
    proportional: int  # with each page divided among those who map it
    anonymous: int
    flags: Sequence[str]
    offset: int = 0  # in its file

    @property
    def is_anonymous(self) -> bool:
        return not self.inode and self.access[3] == "p"

    @property
    def mapping(self) -> procfs.Mapping:
        return procfs.Mapping(self.start, self.end, self.inode, self.path, self.access)


def _region(fields: tuple[bytes, ...]) -> Region:
    start, end, access, offset, inode, path, resident, proportional, anonymous, flags = fields
    return Region(
        int(start, 16),
        int(end, 16),
        access.decode(),
        int(inode),
        os.fsdecode(path),
        int(resident) * 1024,
        int(proportional) * 1024,
        int(anonymous) * 1024,
        flags.decode().split(),
        int(offset, 16),
    )


def _regions(smaps: bytes) -> list[Region]:
    """The file is read in pieces, so a region that grew meanwhile can cover earlier ones."""
    found: list[Region] = []
    for region in map(_region, _ENTRY.findall(smaps)):
        while found and found[-1].end > region.start:
            found.pop()
        found.append(region)
    return found


def open_memory(pid: int, *, writable: bool = False) -> int:
    """A descriptor whose offsets are addresses. Raises OSError if the process is gone or refuses.

    Once the process exits or runs another program, nothing can be read or written through it.
    """
    return os.open(f"/proc/{procfs.live_thread(pid)}/mem", os.O_RDWR if writable else os.O_RDONLY)


def check_access(pid: int) -> None:
    """Raises OSError if the process is gone, or is not ours to read."""
    os.close(open_memory(pid))


def has_pagemap() -> bool:
    return os.path.exists("/proc/self/pagemap")


def require_pagemap(command: str) -> None:
    if not has_pagemap():
        raise PoireauError(
            f"`{command}` needs /proc/PID/pagemap to tell which pages are in use, and this kernel "
            "or sandbox (such as gVisor) has none. Use `poireau snapshot`, `run` or `report`."
        )


class RawMemory:
    """Reads any address, and so brings in pages that are absent. For a few pages in known use."""

    def __init__(self, pid: int, *, writable: bool = False) -> None:
        self._descriptor = open_memory(pid, writable=writable)

    def close(self) -> None:
        os.close(self._descriptor)

    def read(self, address: int, size: int) -> bytes:
        """Short, where the memory ends."""
        try:
            return os.pread(self._descriptor, size, address)
        except (OSError, OverflowError):
            return b""

    def unpack(self, layout: str, address: int) -> tuple[int, ...]:
        """With zeroes for what cannot be read."""
        size = struct.calcsize(f"<{layout}")
        return struct.unpack(f"<{layout}", self.read(address, size).ljust(size, b"\0"))

    def word(self, address: int) -> int:
        return self.unpack("Q", address)[0]

    def write(self, address: int, data: bytes) -> bool:
        try:
            return os.pwrite(self._descriptor, data, address) == len(data)
        except (OSError, OverflowError):
            return False


class ProcessMemory:
    """Never touches an absent page: that would add to RSS, read a disk or wait on a userfaultfd."""

    def __init__(self, pid: int) -> None:
        """Raises OSError if the process is gone or not ours to read, or there is no pagemap."""
        if not has_pagemap():
            raise OSError(errno.ENOTSUP, "this kernel has no /proc/PID/pagemap")
        self.pid = pid
        with ExitStack() as files:
            files.callback(os.close, memory := open_memory(pid))
            pagemap, smaps = (
                files.enter_context(open(f"/proc/{procfs.live_thread(pid)}/{name}", "rb", 0))
                for name in ("pagemap", "smaps")
            )
            self.regions = _regions(smaps.readall())
            self.close = files.pop_all().close
        self._memory, self._pagemap = memory, pagemap.fileno()
        self._starts = [region.start for region in self.regions]
        self._present: dict[int, bytes] = {}

    def overlapping(self, start: int, end: int) -> list[Region]:
        first = max(bisect_right(self._starts, start) - 1, 0)
        found = self.regions[first : bisect_right(self._starts, end - 1)]
        return [region for region in found if region.end > start]

    def page_flags(self, start: int, end: int) -> bytes:
        """The top byte of each page's entry in pagemap."""
        count = (end - start) // PAGE
        try:
            entries = os.pread(self._pagemap, 8 * count, start // PAGE * 8)
        except (OSError, OverflowError):
            entries = b""
        return entries[7::8].ljust(count, b"\0")

    def resident_pages(self, region: Region, start: int, end: int) -> bytes:
        """A byte for each page: 1 if it counts towards RSS.

        `start` and `end` are multiples of PAGE inside `region`. The cost follows their distance,
        however little is resident, so the caller bounds it.
        """
        if region.resident in (0, region.end - region.start):
            return bytes([bool(region.resident)]) * ((end - start) // PAGE)
        # The zero page is present but not resident. It looks like a page shared since a fork.
        shares = region.proportional < region.resident
        return self.page_flags(start, end).translate(_IS_PRESENT if shares else _IS_OWN)

    def _is_present(self, address: int) -> bool:
        block, offset = divmod(address, _BLOCK)
        if (pages := self._present.get(block)) is None:
            pages = self.page_flags(block * _BLOCK, (block + 1) * _BLOCK).translate(_IS_PRESENT)
            self._present[block] = pages
        return bool(pages[offset // PAGE])

    def read(self, address: int, size: int) -> bytes:
        """All of the bytes, or none if any of them is absent.

        `address` may be any number. `size` is at most PAGE. The caller keeps out of shared and
        device mappings, whose pages are not the process's alone.
        """
        if not (self._is_present(address) and self._is_present(address + size - 1)):
            return b""
        try:
            data = os.pread(self._memory, size, address)
        except (OSError, OverflowError):
            return b""
        return data if len(data) == size else b""

    def fill(self, address: int, buffer: memoryview) -> bool:
        """Whether all of it was read. The caller has just seen that its pages are present."""
        try:
            return os.preadv(self._memory, [buffer], address) == buffer.nbytes
        except (OSError, OverflowError):
            return False

    def words(self, address: int, count: int) -> Sequence[int]:
        """As read() does, but with zeroes for what cannot be read."""
        return memoryview(self.read(address, 8 * count) or bytes(8 * count)).cast("Q")

    def gather(self, pages: Sequence[int], count: int) -> Sequence[int]:
        """The first `count` words of each page, or nothing if one of them cannot be read.

        `pages` holds addresses that resident_pages() has shown to be resident.
        """
        try:
            data = b"".join(map(os.pread, repeat(self._memory), repeat(8 * count), pages))
        except (OSError, OverflowError):
            return ()
        return memoryview(data).cast("Q") if len(data) == 8 * count * len(pages) else ()
