"""Opens files that another user may control, and writes without losing what was there."""

import contextlib
import ctypes
import errno
import os
import resource
import stat
from collections.abc import Iterator

from poireau.messages import PoireauError
from poireau.system import paths

_MEMFD_CREATE = {"x86_64": 319, "aarch64": 279}
_MFD_CLOEXEC = 1


@contextlib.contextmanager
def located(path: str, *, follow: bool = True) -> Iterator[int]:
    """An O_PATH descriptor, through which a file can be examined before it is opened."""
    try:
        if paths.is_in_process_root(path):
            with paths.resolved(path, follow=follow) as entry:
                handle = os.open(entry.name, os.O_PATH | entry.flags, dir_fd=entry.directory)
        else:
            handle = os.open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW))
    except ValueError as error:
        raise OSError(0, str(error), path) from error
    try:
        yield handle
    finally:
        os.close(handle)


def _open_at_once(path: str, flags: int, directory: int | None = None) -> int:
    """A lease would otherwise hold the open up for 45 seconds, as often as its holder likes."""
    try:
        return os.open(path, flags | os.O_NONBLOCK, 0o666, dir_fd=directory)
    except BlockingIOError as error:
        raise OSError(errno.EBUSY, "another process holds a lease on it", path) from error


def reopen(handle: int, flags: int = os.O_RDONLY) -> int:
    """Refuses what may block or have an effect: devices, FIFOs, and files such as /proc/kmsg."""
    status = os.fstat(handle)
    if not stat.S_ISREG(status.st_mode) or not (status.st_blocks or os.fstatvfs(handle).f_blocks):
        raise OSError(0, "Not a regular file")
    return _open_at_once(f"/proc/self/fd/{handle}", flags)


def open_regular(path: str, *, follow: bool = True, flags: int = os.O_RDONLY) -> int:
    with located(path, follow=follow) as handle:
        try:
            return reopen(handle, flags)
        except FileNotFoundError:  # /proc is not mounted
            return _open_at_once(path, flags | (0 if follow else os.O_NOFOLLOW))


def _open_entry(entry: paths.Entry, flags: int) -> int:
    """Waits for the other end of a FIFO, unless another user has planted it."""
    flags |= entry.flags
    if entry.status and not stat.S_ISREG(entry.status.st_mode):
        if paths.is_planted(entry.directory, entry.status):
            raise PermissionError(errno.EACCES, "it is another user's, in a shared directory")
        return os.open(entry.name, flags, 0o666, dir_fd=entry.directory)
    return _open_at_once(entry.name, flags, entry.directory)


def open_input(path: str) -> int:
    """For a path that our own user named, which may be a pipe."""
    with paths.resolved(path) as entry:
        return _open_entry(entry, os.O_RDONLY)


def in_memory(name: str) -> int:
    """Calls memfd_create itself, since a Python that was built for old C libraries lacks it."""
    call = ctypes.CDLL(None, use_errno=True).syscall
    descriptor = int(call(_MEMFD_CREATE.get(os.uname().machine, -1), name.encode(), _MFD_CLOEXEC))
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def raise_descriptor_limit() -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def is_stream(path: str) -> bool:
    """Whether the path can only be written to, and not replaced."""
    with contextlib.suppress(OSError), paths.resolved(path) as entry:
        return _is_stream(entry)
    return False


def _is_stream(entry: paths.Entry) -> bool:
    return entry.status is not None and not stat.S_ISREG(entry.status.st_mode)


def cannot_write(path: str, reason: str | None) -> PoireauError:
    return PoireauError(f"cannot write {path}: {reason}. Name another file with -o.")


@contextlib.contextmanager
def _output(path: str) -> Iterator[paths.Entry]:
    """Root follows another user's link only to what that user owns."""
    with paths.resolved(path) as entry:
        owner = (entry.status or os.fstat(entry.directory)).st_uid
        if not os.geteuid() and entry.link_owners - {0, owner}:
            raise PermissionError(errno.EACCES, "it is another user's symbolic link")
        yield entry


def check_writable(path: str) -> str:
    """Fails now, rather than after the work. Returns a path without symbolic links."""
    try:
        with _output(path) as entry:
            if entry.status and stat.S_ISDIR(entry.status.st_mode):
                raise cannot_write(path, "it is a directory")
            if not os.access(entry.name if entry.status else ".", os.W_OK, dir_fd=entry.directory):
                raise cannot_write(path, "permission denied")
            if not os.path.ismount("/proc"):
                return os.path.realpath(path)
            return os.path.join(os.readlink(f"/proc/self/fd/{entry.directory}"), entry.name)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise cannot_write(path, "its directory does not exist") from error
    except OSError as error:
        reason = error.strerror or ""
        raise cannot_write(path, reason[:1].lower() + reason[1:]) from error


def _write(descriptor: int, content: bytes) -> None:
    os.set_blocking(descriptor, True)
    with open(descriptor, "wb") as stream:
        stream.write(content)


def append(path: str, content: bytes) -> None:
    with _output(path) as entry:
        if entry.status and paths.is_planted(entry.directory, entry.status):
            raise PermissionError(errno.EACCES, "it is another user's, in a shared directory")
        _write(_open_entry(entry, os.O_WRONLY | os.O_CREAT | os.O_APPEND), content)


def replace(path: str, content: bytes) -> None:
    """Readers see the old content or the new, and a failure keeps the old."""
    with _output(path) as entry:
        directory, old = entry.directory, entry.status
        if _is_stream(entry) or not os.access(".", os.W_OK, dir_fd=directory):
            _write(_open_entry(entry, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), content)
            return
        draft = f".poireau-{os.urandom(8).hex()}"
        mode = old.st_mode & 0o777 if old and not paths.is_planted(directory, old) else None
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(draft, flags, 0o666 if mode is None else 0o600, dir_fd=directory)
        try:
            if mode is not None:
                os.fchmod(descriptor, mode)
            _write(descriptor, content)
            os.rename(draft, entry.name, src_dir_fd=directory, dst_dir_fd=directory)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=directory)
