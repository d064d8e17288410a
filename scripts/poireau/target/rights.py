"""Keeps a process from using root's rights by naming a file, as its ledger does for each module."""

import contextlib
import ctypes
import os
import re
from collections.abc import Iterator

from poireau.system import files

Owner = tuple[int, int]  # user and group
NOBODY = 65534
_LIBRARY_OR_DEBUG_FILE = re.compile(r"\.(so(\.\d+)*|debug|dbg|dwp|dwz)$")


@contextlib.contextmanager
def of(owner: Owner | None) -> Iterator[None]:
    """Changes the rights of this thread alone, and only to files."""
    if not owner or not owner[0] or os.geteuid():
        yield
        return
    libc = ctypes.CDLL(None)
    if os.getgroups():  # root gains nothing from them
        with contextlib.suppress(OSError):
            os.setgroups([])
    group, user = libc.setfsgid(owner[1]), libc.setfsuid(owner[0])
    try:
        yield
    finally:
        libc.setfsuid(user)
        libc.setfsgid(group)


def _looks_like_code(handle: int) -> bool:
    name = os.readlink(f"/proc/self/fd/{handle}")
    return bool(os.fstat(handle).st_mode & 0o111 or _LIBRARY_OR_DEBUG_FILE.search(name))


def open_code(path: str, owner: Owner | None) -> int:
    """Opens a binary or a debug file that a process of `owner` has named. Raises OSError.

    A user id proves little, since a container's root has the host's. So a file that is not
    evidently code is opened only if anyone may read it.
    """
    with of(owner), contextlib.suppress(FileNotFoundError), files.located(path) as handle:
        if _looks_like_code(handle):
            return files.reopen(handle)
    with of((NOBODY, NOBODY)):
        return files.open_regular(path)
