"""Tells whether a ledger file's writer still runs. No sign that it uses survives a reboot."""

import contextlib
import fcntl
import os
import time
from collections import defaultdict

from poireau.sources.ledger.decoder import ADDRESS_MARK, Header
from poireau.target import procfs
from poireau.units import GIB


def marked(pid: int) -> list[procfs.Mapping]:
    """The mappings that lie where a ledger would."""
    return [m for m in procfs.mappings(pid) if m.start % GIB == ADDRESS_MARK]


def is_locked(descriptor: int) -> bool:
    """The library's mapping holds a lock on its file, except on overlayfs."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        fcntl.flock(descriptor, fcntl.LOCK_UN)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def is_mapped_by(pid: int, descriptor: int) -> bool:
    """By inode and name, since overlayfs shows one device in /proc and another to stat."""

    def name(path: str) -> str:
        return os.path.basename(path.removesuffix(procfs.DELETED))

    with contextlib.suppress(OSError):
        ours = (os.fstat(descriptor).st_ino, name(os.readlink(f"/proc/self/fd/{descriptor}")))
        return any((mapping.inode, name(mapping.path)) == ours for mapping in marked(pid))
    return False


class _Namespaces:
    """The processes of inner pid namespaces, by the pid that each knows itself by."""

    def __init__(self) -> None:
        self._pids: dict[int, list[int]] = {}
        self._listed = 0.0

    def candidates(self, header: Header) -> list[int]:
        """One listing serves all the ledgers that are older than it."""
        if header.started_wall >= self._listed:
            self._listed, self._pids = time.time(), defaultdict(list)
            for pid in procfs.pids():
                if (own := procfs.own_pid(pid)) != pid:
                    self._pids[own].append(pid)
        return self._pids.get(header.pid, [])


_namespaces = _Namespaces()


def find_writer(descriptor: int, header: Header) -> int | None:
    """Its pid as we see it. The one in the file counts only if that process has the file mapped."""
    if is_mapped_by(header.pid, descriptor):
        return header.pid
    with contextlib.suppress(OSError):
        return next(
            (p for p in _namespaces.candidates(header) if is_mapped_by(p, descriptor)), None
        )
    return None
