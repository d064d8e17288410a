"""Gets at a ledger's bytes: in a file, or in the memory of a running process."""

import contextlib
import os
import resource
from collections.abc import Callable
from functools import partial
from typing import ClassVar

from poireau.allocators import linked_in
from poireau.messages import PoireauError
from poireau.sources.ledger import liveness, versions
from poireau.sources.ledger.decoder import MAGIC
from poireau.system import files
from poireau.target import library, memory, obstacles, pages, procfs
from poireau.target.permissions import refusal as refusal

_SPARE_DESCRIPTORS = 512  # for modules' files and the rest
_IMAGE_OFFSET = 32  # in a header of any version


class Access:
    """Owns a descriptor. One for /proc/PID/mem reads nothing once the process exits or execs.

    When descriptors run short, the least lately used is closed, and opened again on demand.
    """

    _holders: ClassVar[dict["Access", None]] = {}  # least lately used first

    def __init__(
        self,
        descriptor: int,
        label: str,
        pid: int | None = None,
        base: int = 0,
        reopen: Callable[[], int | None] | None = None,
    ) -> None:
        self._held: int | None = descriptor  # None while it is put aside
        self._base = base
        self.label = label
        self.pid = pid
        self._has_searched = False
        self._reopen, self._image = reopen, b""
        self._make_room()

    def _make_room(self) -> None:
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        while len(self._holders) >= max(limit - _SPARE_DESCRIPTORS, limit // 4):
            oldest = next(iter(self._holders))
            oldest._image = oldest.read(_IMAGE_OFFSET, 8)
            oldest.close()
            oldest._held = None
        if self._reopen:
            self._holders[self] = None

    @property
    def _descriptor(self) -> int:
        if self._held is None:
            self._held = -1
            with contextlib.suppress(OSError):
                self._held = (self._reopen and self._reopen()) or -1
            self._make_room()
            if self.read(_IMAGE_OFFSET, 8) != self._image:  # another has taken its place
                self.close()
        elif self in self._holders:
            self._holders[self] = self._holders.pop(self)
        return self._held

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
        if self._held is not None and self._held >= 0:
            os.close(self._held)
        self._held = -1
        self._holders.pop(self, None)


def in_file(path: str, *, follow: bool = True) -> Access:
    try:
        opened = partial(files.open_regular, path, follow=follow)
        return Access(opened(), path, reopen=opened)
    except OSError as error:
        advice = "Run this as its owner, or as root." if isinstance(error, PermissionError) else ""
        raise PoireauError(f"cannot read {path}: {error.strerror}. {advice}".strip()) from error


def in_process(pid: int, *, or_parents: bool = False) -> Access | None:
    """None if the process has no ledger. Raises OSError if it is gone, or refuses us.

    With `or_parents`, a child's private copy of its parent's ledger will do. It obeys that copy
    until it has a ledger of its own.
    """
    for mapping in liveness.marked(pid):
        descriptor = library.open_mapped(pid, mapping) if mapping.inode else None
        label = f"the ledger of process {pid}"
        if descriptor is not None:
            access = Access(descriptor, label, pid, 0, partial(library.open_mapped, pid, mapping))
        else:
            opened = partial(memory.open_memory, pid)
            access = Access(opened(), label, pid, mapping.start, opened)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(access.close)
            if access.read(0, len(MAGIC)) == MAGIC and (
                (or_parents and not mapping.inode) or not _is_inherited(access, pid)
            ):
                cleanup.pop_all()
                return access
    return None


def _is_inherited(access: Access, pid: int) -> bool:
    """A child may keep its parent's ledger until its first allocation."""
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
        f"{state}. Check the pid; for one that has died, run `poireau {pid}`, or "
        "`poireau report` on its POIREAU_LEDGER_DIR."
    )


def not_loaded(pid: int) -> PoireauError:
    advice = None
    with contextlib.suppress(OSError):
        advice = linked_in.advice(f"/proc/{pid}/exe", "It")
    return PoireauError(
        f"process {pid} ({procfs.name(pid)}) has not loaded libpoireau.so. `poireau memory {pid}` "
        "says what its RSS is made of, and only reads. "
        + (advice or obstacles.step_to_sample(pid, f"poireau attach {pid}"))
    )
