"""Finds the file of a module and its debug file, and checks that they are the right ones."""

import contextlib
import os
import shutil
import subprocess
import zlib
from collections.abc import Iterable, Iterator, Sequence

from poireau.model.events import Module
from poireau.model.process import Process
from poireau.system import files, library, procfs
from poireau.system.elf import Elf
from poireau.units import GIB, MIB

SYSTEM_DEBUG_DIR = "/usr/lib/debug"
_DEBUGINFOD_SECONDS = 120


def _opened(paths: Iterable[str]) -> Iterator[Elf]:
    """Each is closed when the next is asked for, so the one that the caller keeps stays open."""
    for path in paths:
        try:
            descriptor = files.open_regular(path)
        except OSError:
            continue
        yield Elf(descriptor)
        os.close(descriptor)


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
    paths = [module.path] if module.path.startswith("/") else []
    if process.pid and not process.is_over:
        paths = [f"/proc/{process.pid}/root{path}" for path in paths] + paths
    if not module.build_id:
        # Nothing in the file can prove it right, so it must be older than the process.
        started = process.started_wall or 0
        return next(
            (
                e
                for e in _opened(paths)
                if not e.build_id and os.fstat(e.descriptor).st_ctime <= started + 0.02
            ),
            None,
        )

    def candidates() -> Iterator[str]:
        yield from paths
        for mapping in _mapped_at(process, module):
            yield from procfs.ways_to(process.pid or 0, mapping)
        if process.pid and not process.is_over:
            yield f"/proc/{process.pid}/exe"
        for directory in directories:
            yield os.path.join(directory, os.path.basename(module.path))
            yield f"{directory}/{module.path}"

    return next((elf for elf in _opened(candidates()) if elf.build_id == module.build_id), None)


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
    path: str, build_id: str | None, elf: Elf | None, directories: Sequence[str], root: str
) -> Elf | None:
    """`root` is the prefix under which the process sees its files, or nothing."""
    link = elf.debug_link if elf else None
    folder, name = os.path.split(path)
    names = [link[0]] if link else []
    trees = list(dict.fromkeys([*directories, root + SYSTEM_DEBUG_DIR, SYSTEM_DEBUG_DIR]))

    def candidates() -> Iterator[str]:
        for tree in trees if build_id else []:
            yield f"{tree}/.build-id/{build_id and build_id[:2]}/{build_id and build_id[2:]}.debug"
        for place in (
            root + folder,
            f"{root}{folder}/.debug",
            folder,
            *(t + folder for t in trees),
        ):
            yield from (f"{place}/{linked}" for linked in names)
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
    return next(filter(fits, _opened(candidates())), None)
