"""Loads the agent into a running JVM, through the socket that jcmd uses."""

import contextlib
import os
import secrets
import signal
import socket
import struct
import time
from collections.abc import Iterator
from pathlib import Path

from poireau.messages import PoireauError
from poireau.target import procfs, rights

_START_SECONDS, _LOAD_SECONDS = 10, 60
_LONGEST_REPLY = 4096
_PEER = struct.Struct("3i")


@contextlib.contextmanager
def _file_in(folder: int, name: str, content: bytes, owner: rights.Owner) -> Iterator[None]:
    with rights.of(owner):
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o700, dir_fd=folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        yield
    finally:
        with rights.of(owner), contextlib.suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)


def _connect(pid: int, folder: int) -> socket.socket | None:
    """It decides what is in its /tmp, so nothing is sent unless it is the one listening."""
    try:
        entry = os.open(f".java_pid{procfs.own_pid(pid)}", os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
    except FileNotFoundError:
        return None
    channel = socket.socket(socket.AF_UNIX)
    channel.settimeout(_LOAD_SECONDS)
    with contextlib.suppress(OSError):
        channel.connect(f"/proc/self/fd/{entry}")
    os.close(entry)
    peer = channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER.size)
    if _PEER.unpack(peer)[0] == pid:
        return channel
    channel.close()
    return None


def _start_listener(pid: int, folder: int, owner: rights.Owner) -> socket.socket:
    """SIGQUIT kills a JVM that does not catch it, and one that will not listen prints a dump."""
    words = " ".join([*procfs.arguments(pid), *procfs.environment(pid).values()])
    if "-XX:+DisableAttachMechanism" in words:
        raise PoireauError("it runs with -XX:+DisableAttachMechanism")
    if not int(procfs.status(pid)["SigCgt"][0], 16) >> signal.SIGQUIT - 1 & 1:
        raise PoireauError("it does not catch SIGQUIT, as with -Xrs or while it starts")
    with _file_in(folder, f".attach_pid{procfs.own_pid(pid)}", b"", owner):
        os.kill(pid, signal.SIGQUIT)
        deadline = time.monotonic() + _START_SECONDS
        while not (channel := _connect(pid, folder)):
            if time.monotonic() > deadline:
                raise PoireauError("it did not open its attach socket")
            time.sleep(0.02)
    return channel


def _load(channel: socket.socket, path: str) -> None:
    channel.sendall(b"".join(os.fsencode(word) + b"\0" for word in ("1", "load", path, "true", "")))
    with channel.makefile("rb") as replies:
        status, _, text = replies.read(_LONGEST_REPLY).decode(errors="replace").partition("\n")
    if status != "0" or text.split()[-1:] != ["0"]:
        raise PoireauError(f"it answered: {' '.join(text.split())[:200] or status[:20]}")


def load_agent(pid: int, agent: Path) -> None:
    """Raises PoireauError, with a clause that says why not."""
    try:
        status = procfs.status(pid)
        owner = int(status["Uid"][1]), int(status["Gid"][1])
        with contextlib.ExitStack() as stack:
            flags = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
            stack.callback(os.close, folder := os.open(f"/proc/{pid}/root/tmp", flags))
            channel = _connect(pid, folder) or _start_listener(pid, folder, owner)
            stack.enter_context(channel)
            # A copy, since it may be in a container, or of a user who cannot read ours.
            name = f"{secrets.token_hex(8)}-{agent.name}"
            stack.enter_context(_file_in(folder, name, agent.read_bytes(), owner))
            _load(channel, f"/tmp/{name}")
    except OSError as error:
        raise PoireauError(
            f"its /tmp or its socket failed us ({error.strerror or error})"
        ) from error
