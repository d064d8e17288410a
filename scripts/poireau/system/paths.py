"""Resolves a path one name at a time, so that nobody can send us elsewhere with a symbolic link."""

import contextlib
import errno
import os
import re
import stat
from collections.abc import Iterator
from typing import NamedTuple

_PROCESS_ROOT = re.compile(r"/proc/\d+/root(?=/)")
_MOST_LINKS = 40
_SHARED_DIRECTORY = stat.S_ISVTX | stat.S_IWOTH


class Entry(NamedTuple):
    """A name in a directory that is held open. Open it with `dir_fd` and `flags`."""

    directory: int
    name: str
    status: os.stat_result | None  # None if nothing has that name
    link_owners: frozenset[int]  # of the symbolic links that chose the name

    @property
    def is_descriptor(self) -> bool:
        """Whether it is a link such as /proc/self/fd/1, which only the kernel can follow."""
        return bool(self.status and stat.S_ISLNK(self.status.st_mode))

    @property
    def flags(self) -> int:
        return 0 if self.is_descriptor else os.O_NOFOLLOW


def is_in_process_root(path: str) -> bool:
    return bool(_PROCESS_ROOT.match(path))


def is_planted(directory: int, status: os.stat_result) -> bool:
    """Whether another user put it in a directory like /tmp. This is fs.protected_symlinks' rule."""
    parent = os.fstat(directory)
    is_shared = parent.st_mode & _SHARED_DIRECTORY == _SHARED_DIRECTORY
    return is_shared and status.st_uid not in (os.geteuid(), parent.st_uid)


def _is_in_proc(status: os.stat_result) -> bool:
    return os.path.ismount("/proc") and status.st_dev == os.stat("/proc").st_dev


def _status(directory: int, name: str) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=directory)
    except FileNotFoundError:
        return None


@contextlib.contextmanager
def resolved(path: str, *, follow: bool = True) -> Iterator[Entry]:
    """Raises OSError, also for a planted link. `follow` is about the last name alone.

    Under /proc/PID/root, neither `..` nor a link leads out of that process's root.
    """
    with contextlib.ExitStack() as handles:

        def enter(name: str, directory: int | None = None, flags: int = 0) -> int:
            handle = os.open(name, os.O_PATH | os.O_DIRECTORY | flags, dir_fd=directory)
            handles.callback(os.close, handle)
            return handle

        prefix = _PROCESS_ROOT.match(path)
        root = enter(prefix[0] if prefix else "/")
        trail = [root if path.startswith("/") else enter(".")]
        names = path[prefix.end() if prefix else 0 :].split("/")
        owners: set[int] = set()
        links = 0
        while True:
            name = names.pop(0) or "."
            if name == ".." and prefix:
                trail, name = trail[:-1] or trail, "."
            status = _status(trail[-1], name)
            is_link = status is not None and stat.S_ISLNK(status.st_mode)
            if status and is_link and (prefix or not _is_in_proc(status)):
                if (links := links + 1) > _MOST_LINKS or not (follow or names):
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
                if is_planted(trail[-1], status):
                    reason = f"{name} is another user's symbolic link in a shared directory"
                    raise PermissionError(errno.EACCES, reason, path)
                owners |= set() if names else {status.st_uid}
                target = os.readlink(name, dir_fd=trail[-1])
                trail = [root] if target.startswith("/") else trail
                names[:0] = target.split("/")
            elif not names:
                yield Entry(trail[-1], name, status, frozenset(owners))
                return
            elif name != ".":
                trail.append(enter(name, trail[-1], 0 if is_link else os.O_NOFOLLOW))
