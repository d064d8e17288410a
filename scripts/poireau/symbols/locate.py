"""Finds the file of a module and its debug file, and checks that they are the right ones."""

import contextlib
import os
import shutil
import subprocess
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from poireau.model.events import Module
from poireau.model.process import Process
from poireau.system import files
from poireau.target import library, procfs, rights
from poireau.target.elf import Elf
from poireau.target.rights import Owner
from poireau.units import GIB, MIB

SYSTEM_DEBUG_DIR = "/usr/lib/debug"
_DEBUGINFOD_SECONDS = 120


class View(NamedTuple):
    """How a process sees files: /proc/PID/root while it runs, and its rights."""

    root: str = ""
    owner: Owner | None = None


def _opened(
    paths: Iterable[str], opener: Callable[[str], int] = files.open_regular
) -> Iterator[Elf]:
    """Each is closed when the next is asked for, so the one that the caller keeps stays open."""
    for path in paths:
        try:
            descriptor = opener(path)
        except OSError:
            continue
        yield Elf(descriptor)
        os.close(descriptor)


def _theirs(paths: Sequence[str], view: View) -> Iterator[Elf]:
    """Paths that a process chose. Those of a running container mean nothing on the host."""
    roots = [view.root] if view.root else []
    roots += [] if view.root and procfs.has_other_mounts(view.root) else [""]
    found = (root + path for root in roots for path in paths if path.startswith("/"))
    return _opened(found, partial(rights.open_code, owner=view.owner))


def _mapped_at(process: Process, module: Module) -> list[procfs.Mapping]:
    """The mappings that could be this module's, if its process still runs."""
    if process.is_over or not process.pid:
        return []
    try:
        mapped = library.mapped_files(procfs.mappings(process.pid))
    except OSError:
        return []
    named = [m for m in mapped if m.path.removesuffix(procfs.DELETED) == module.path]
    after = sorted(m for m in mapped if m.start >= module.load_address)
    return named or after[:1]


def binary(process: Process, module: Module, directories: Sequence[str]) -> Elf | None:
    root = f"/proc/{process.pid}/root" if process.pid and not process.is_over else ""
    named = _theirs([module.path], View(root, process.source.owner))
    if not module.build_id:
        # Nothing in the file can prove it right, so it must be older than the process.
        started = process.started_wall or 0
        return next(
            (
                e
                for e in named
                if not e.loaded_build_id and os.fstat(e.descriptor).st_ctime <= started + 0.02
            ),
            None,
        )

    def candidates() -> Iterator[Elf]:
        yield from named
        for mapping in _mapped_at(process, module):
            if (descriptor := library.open_mapped(process.pid or 0, mapping)) is not None:
                yield Elf(descriptor)
                os.close(descriptor)
        if root:
            yield from _opened([f"/proc/{process.pid}/exe"])
        names = os.path.basename(module.path), os.path.normpath(f"/{module.path}")
        yield from _opened(f"{directory}/{name}" for directory in directories for name in names)

    return next((elf for elf in candidates() if elf.build_id == module.build_id), None)


def _checksum(elf: Elf) -> int | None:
    size, checksum = os.fstat(elf.descriptor).st_size, 0
    for offset in range(0, size if size < 4 * GIB else 0, MIB):
        checksum = zlib.crc32(os.pread(elf.descriptor, MIB, offset), checksum)
    return checksum if elf.is_valid else None


def _from_debuginfod(build_id: str) -> Iterator[str]:
    tool = shutil.which("debuginfod-find")
    if tool and os.environ.get("DEBUGINFOD_URLS", "").strip():
        with contextlib.suppress(subprocess.TimeoutExpired):
            command = [tool, "debuginfo", build_id]
            found = subprocess.run(
                command, capture_output=True, timeout=_DEBUGINFOD_SECONDS, check=False
            )
            yield from map(os.fsdecode, found.stdout.splitlines())


def debug_file(
    path: str, build_id: str | None, elf: Elf | None, directories: Sequence[str], view: View
) -> Elf | None:
    link = elf.debug_link if elf else None
    folder, name = os.path.split(os.path.normpath(f"/{path}".replace("//", "/")))
    names = [link[0]] if link else []

    def in_tree(tree: str) -> Iterator[str]:
        if build_id:
            yield f"{tree}/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
        yield from (f"{tree}{folder}/{linked}" for linked in names)

    def theirs() -> Iterator[str]:
        yield from in_tree(SYSTEM_DEBUG_DIR)
        for place in (folder, f"{folder}/.debug"):
            yield from (f"{place}/{linked}" for linked in names)

    def ours() -> Iterator[str]:
        for tree in (*directories, SYSTEM_DEBUG_DIR):
            yield from in_tree(tree)
        for directory in directories:
            yield from (f"{directory}/{entry}" for entry in (*names, f"{name}.debug", name))
            with contextlib.suppress(OSError):  # under any other name
                yield from (f"{directory}/{entry}" for entry in os.listdir(directory)[:1000])
        if build_id:
            yield from _from_debuginfod(build_id)

    def fits(found: Elf) -> bool:
        if not found.has_lines and ".symtab" not in found.sections:
            return False
        if build_id:
            return found.build_id == build_id and (found.has_lines or not has_symbols)
        return link is not None and _checksum(found) == link[1]

    has_symbols = elf is not None and ".symtab" in elf.sections
    return next(filter(fits, chain(_theirs(list(theirs()), view), _opened(ours()))), None)


def split_debug_file(path: str, directories: Sequence[str], view: View) -> Elf | None:
    """A .dwp has no build id, but its reader takes only the units whose own ids match."""
    name = f"{os.path.basename(path)}.dwp"
    ours = [f"{directory}/{name}" for directory in directories]
    found = chain(_opened(ours), _theirs([f"{path}.dwp"], view))
    return next((elf for elf in found if ".debug_cu_index" in elf.sections), None)


def shared_debug_file(elf: Elf, directories: Sequence[str], view: View) -> Elf | None:
    if not elf.shared_debug_link:
        return None
    link, build_id = elf.shared_debug_link
    try:
        path = os.path.join(os.path.dirname(os.readlink(f"/proc/self/fd/{elf.descriptor}")), link)
    except OSError:
        return None
    by_id = f".build-id/{build_id[:2]}/{build_id[2:]}.debug"
    theirs = [path, f"{SYSTEM_DEBUG_DIR}/{by_id}"]
    in_tree = os.path.normpath(f"/{link.removeprefix(SYSTEM_DEBUG_DIR)}")
    names = by_id, in_tree, os.path.basename(link)
    ours = [f"{tree}/{name}" for tree in (*directories, SYSTEM_DEBUG_DIR) for name in names]
    found = chain(_theirs(theirs, view), _opened(chain(ours, _from_debuginfod(build_id))))
    return next((each for each in found if each.build_id == build_id), None)
