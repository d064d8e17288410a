"""Lets root open a file that a process names with no more right than that process's user has."""

import contextlib
import os
from collections.abc import Iterator

Owner = tuple[int, int]  # user and group


@contextlib.contextmanager
def of(owner: Owner | None) -> Iterator[None]:
    """Changes the rights of this thread alone, and only to files."""
    if not owner or not owner[0] or os.geteuid():
        yield
        return
    import ctypes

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
