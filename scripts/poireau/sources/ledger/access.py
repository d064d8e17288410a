"""Gets at a ledger's bytes: in a file, or in the memory of a running process."""

import contextlib
import os

from poireau.messages import PoireauError
from poireau.sources.ledger import liveness, versions
from poireau.sources.ledger.decoder import MAGIC
from poireau.system import files
from poireau.target import library, memory, pages, procfs
from poireau.target.permissions import refusal as refusal


class Access:
    """Owns a descriptor. One for /proc/PID/mem reads nothing once the process exits or execs."""

    def __init__(self, descriptor: int, label: str, pid: int | None = None, base: int = 0) -> None:
        self._descriptor = descriptor
        self._base = base
        self.label = label
        self.pid = pid
        self._has_searched = False

    @property
    def is_file(self) -> bool:
        return self._base == 0

    def owner(self) -> tuple[int, int]:
        """The user and group of the process if it runs, and otherwise of its file."""
        if self.pid and "Uid" in (status := procfs.status(self.pid)):
            return int(status["Uid"][1]), int(status["Gid"][1])
        file = os.fstat(self._descriptor)
        return file.st_uid, file.st_gid

    def read(self, offset: int, size: int) -> bytes:
        try:
            return os.pread(self._descriptor, size, self._base + offset)
        except (OSError, OverflowError):
            return b""

    def is_in_use(self) -> bool:
        """Any of three signs will do, since each can be missing. See docs/evidence.md."""
        if not self.is_file:
            return bool(self.read(0, 1))
        if liveness.is_locked(self._descriptor) or pages.is_first_page_mapped(self._descriptor):
            return True
        self.find_writer()
        return self.pid is not None and liveness.is_mapped_by(self.pid, self._descriptor)

    def find_writer(self) -> None:
        """Sets `pid`, if the writer runs where we can see it."""
        if self.pid is None and not self._has_searched:
            self._has_searched = True
            with contextlib.suppress(PoireauError):
                header = versions.header(self.read, self.label)
                self.pid = liveness.find_writer(self._descriptor, header)

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1


def in_file(path: str, *, follow: bool = True) -> Access:
    try:
        return Access(files.open_regular(path, follow=follow), path)
    except OSError as error:
        advice = "Run this as its owner, or as root." if isinstance(error, PermissionError) else ""
        raise PoireauError(f"cannot read {path}: {error.strerror}. {advice}".strip()) from error


def in_process(pid: int, *, or_parents: bool = False) -> Access | None:
    """None if the process has no ledger. Raises OSError if it is gone, or refuses us."""
    for mapping in liveness.marked(pid):
        descriptor = library.open_mapped(pid, mapping) if mapping.inode else None
        label = f"the ledger of process {pid}"
        if descriptor is not None:
            access = Access(descriptor, label, pid)
        else:
            access = Access(memory.open_memory(pid), label, pid, mapping.start)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(access.close)
            if access.read(0, len(MAGIC)) == MAGIC and (
                or_parents or not _is_inherited(access, pid)
            ):
                cleanup.pop_all()
                return access
    return None


def _is_inherited(access: Access, pid: int) -> bool:
    """The child of a raw clone, or of an attached process, starts with its parent's ledger."""
    return versions.header(access.read, access.label).pid != procfs.own_pid(pid)


def paths_in(directory: str, also: str | None = None) -> list[str]:
    """Hidden files are left out, unless their names start with `also`."""
    try:
        names = sorted(os.listdir(directory))
    except OSError as error:
        raise PoireauError(f"cannot list {directory}: {error.strerror}. Check the path.") from error
    return [
        os.path.join(directory, name)
        for name in names
        if (name.endswith(".ledger") and name[0] != ".") or (also and name.startswith(also))
    ]


def no_such_process(pid: int) -> PoireauError:
    if procfs.is_kernel_thread(pid):
        return PoireauError(
            f"{pid} is a kernel thread, and has no memory of its own. Check the pid."
        )
    is_zombie = procfs.status(pid).get("State", [])[:1] == ["Z"]
    state = f"process {pid} has ended" if is_zombie else f"there is no process {pid}"
    return PoireauError(
        f"{state}. Check the pid; for one that has died, run `poireau report` "
        "on its POIREAU_LEDGER_DIR."
    )


def not_loaded(pid: int) -> PoireauError:
    return PoireauError(
        f"process {pid} ({procfs.name(pid)}) has not loaded libpoireau.so. `poireau memory {pid}` "
        f"says what its RSS is made of, and only reads. `poireau attach {pid}` samples it from now "
        "on, at a small risk. To see everything, restart it with LD_PRELOAD=$(poireau lib), or "
        "under `poireau run`."
    )
