"""Finds our own compiled files, and the copy of the library that a process has loaded."""

import contextlib
import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from poireau.messages import PoireauError
from poireau.system import files
from poireau.target import procfs
from poireau.target.elf import Elf

LIBRARY, TRACER, REPLAYER = "libpoireau.so", "libpoireau-trace.so", "poireau-replay"
ATTACHED = "libpoireau-attach.so"
_PACKAGE = Path(__file__).resolve().parents[1]


def own_file(name: str) -> Path:
    """In the package when installed, at the top of a checkout otherwise."""
    for path in (_PACKAGE / "native" / name, _PACKAGE.parents[1] / name):
        if path.is_file():
            return path
    raise PoireauError(f"{name} has not been built. Run ./make.sh in {_PACKAGE.parents[1]}.")


def can_preload(path: Path | str) -> bool:
    """The loader splits LD_PRELOAD at spaces and colons, expands $, and has no quoting."""
    return not set(str(path)) & set(" :$\t\n")


def for_preload(path: Path | None = None) -> str:
    """The library's path, or that of another of our files, for the user to put in LD_PRELOAD."""
    path = path or own_file(LIBRARY)
    if not can_preload(path):
        raise PoireauError(
            "LD_PRELOAD cannot hold a path with a space, a colon or a $. Use `poireau run`, or "
            f"preload a copy: sudo install -m 755 {shlex.quote(str(path))} /usr/local/lib/"
        )
    return str(path)


def preloadable(path: Path, scratch: str) -> str:
    """The file under a name that LD_PRELOAD can hold."""
    if can_preload(path):
        return str(path)
    if not can_preload(scratch):
        raise PoireauError(
            f"LD_PRELOAD can hold neither {path} nor a copy in {scratch}, because of a space or "
            "colon. Set TMPDIR to a plainer directory."
        )
    return shutil.copy(path, scratch)


def own_environment() -> dict[str, str]:
    """As we were given it, since Python changes its own as it starts."""
    return procfs.environment(os.getpid()) or dict(os.environ)


def with_preload(library: str) -> dict[str, str]:
    environment = own_environment()
    others = environment.get("LD_PRELOAD", "").replace(":", " ").split()
    others = [other for other in others if not os.path.basename(other).startswith("libpoireau")]
    return environment | {"LD_PRELOAD": " ".join([library, *others])}


def has_probes(descriptor: int) -> bool:
    return any(probe.provider == "libpoireau" for probe in Elf(descriptor).probes())


def open_mapped(pid: int, mapping: procfs.Mapping) -> int | None:
    """Opens the very file that is mapped, and not another that has taken its name."""
    for path in procfs.ways_to(pid, mapping):
        with contextlib.suppress(OSError), files.located(path) as handle:
            if (
                path.startswith(f"/proc/{pid}/map_files/")
                or os.fstat(handle).st_ino == mapping.inode
            ):
                return files.reopen(handle)
    return None


def mapped_files(mappings: list[procfs.Mapping]) -> list[procfs.Mapping]:
    return list({m.path: m for m in reversed(mappings) if m.inode and m.path[:1] == "/"}.values())


def among(pid: int, mappings: list[procfs.Mapping]) -> Iterator[int]:
    """Descriptors, for the caller to close, of the mapped files that hold our probes."""
    for mapping in mapped_files(mappings):
        descriptor = open_mapped(pid, mapping)
        if descriptor is not None and has_probes(descriptor):
            yield descriptor
        elif descriptor is not None:
            os.close(descriptor)


def is_loaded(pid: int) -> bool:
    """Raises OSError when the process is gone or not ours to look at."""
    mappings = procfs.mappings(pid)
    for descriptor in among(pid, mappings):
        os.close(descriptor)
        return True
    deleted = (LIBRARY + procfs.DELETED, ATTACHED + procfs.DELETED)
    return any(mapping.path.endswith(deleted) for mapping in mappings)
