"""Opening what may be hostile, and writing without losing what was there."""

import contextlib
import os
import resource
import stat
import tempfile

from poireau.messages import PoireauError


def open_regular(path: str, *, follow: bool = True) -> int:
    """Opens for reading. A device or FIFO is never opened at all, since that alone has effects."""
    try:
        handle = os.open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW))
    except ValueError as error:
        raise OSError(0, str(error), path) from error
    try:
        if not stat.S_ISREG(os.fstat(handle).st_mode):
            raise OSError(0, "Not a regular file", path)
        return os.open(f"/proc/self/fd/{handle}", os.O_RDONLY)
    except FileNotFoundError:  # /proc is not mounted
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    finally:
        os.close(handle)


def raise_descriptor_limit() -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def is_stream(path: str) -> bool:
    """Whether the path can only be written to, and not replaced."""
    return (path.startswith(("/dev/", "/proc/")) and not path.startswith("/dev/shm/")) or (
        os.path.exists(path) and not os.path.isfile(path)
    )


def cannot_write(path: str, reason: str | None) -> PoireauError:
    return PoireauError(f"cannot write {path}: {reason}. Name another file with -o.")


def check_writable(path: str) -> None:
    """Fails now, rather than after the work."""
    directory = os.path.dirname(os.path.realpath(path))
    if os.path.isdir(path):
        raise cannot_write(path, "it is a directory")
    if not is_stream(path) and not os.path.isdir(directory):
        raise cannot_write(path, "its directory does not exist")
    if not os.access(path if os.path.exists(path) else directory, os.W_OK):
        raise cannot_write(path, "permission denied")


def replace(path: str, content: bytes) -> None:
    """Readers see the old content or the new, and a failure keeps the old."""
    real = os.path.realpath(path)
    if is_stream(path) or not os.access(os.path.dirname(real), os.W_OK):
        with open(path, "wb") as stream:
            stream.write(content)
        return
    handle, draft = tempfile.mkstemp(dir=os.path.dirname(real), prefix=".poireau-")
    try:
        with open(handle, "wb") as stream:
            stream.write(content)
        mask = os.umask(0o077)
        os.umask(mask)
        os.chmod(draft, os.stat(real).st_mode & 0o777 if os.path.exists(real) else 0o666 & ~mask)
        os.rename(draft, real)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
