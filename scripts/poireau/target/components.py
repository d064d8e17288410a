"""Tells which runtimes and allocators a file or a process holds, by their symbols."""

import os
import re
from collections.abc import Collection, Iterable
from typing import Generic, NamedTuple, TypeVar

from poireau.target import library, procfs
from poireau.target.elf import Elf

_MOST_REMEMBERED = 4096


class Plumbing(NamedTuple):
    """Patterns for the names of native functions that are not the line to change."""

    wrappers: str = ""  # they only get memory for their caller
    pools: str = ""  # they take it in large pieces, for whoever found the last one full
    functions: str = ""  # the rest of its code


class Component:
    name = ""
    symbols: Collection[str] = ()  # any one of these functions proves it
    files = ""  # the usual names of its file, for when that cannot be opened
    plumbing = Plumbing()

    def is_in(self, elf: Elf) -> bool:
        return any(map(elf.exports, self.symbols))


_Kind = TypeVar("_Kind", bound=Component)


class Detector(Generic[_Kind]):
    def __init__(self, known: Iterable[_Kind]) -> None:
        self._known = list(known)
        self._by_file: dict[object, list[_Kind]] = {}

    def by_name(self, path: str) -> list[_Kind]:
        name = os.path.basename(path.removesuffix(procfs.DELETED))
        return [each for each in self._known if name and re.fullmatch(each.files, name)]

    def in_file(self, descriptor: int) -> list[_Kind]:
        status = os.fstat(descriptor)
        if (key := (status.st_dev, status.st_ino, status.st_ctime_ns)) not in self._by_file:
            if len(self._by_file) > _MOST_REMEMBERED:
                self._by_file.clear()
            elf = Elf(descriptor)
            self._by_file[key] = [each for each in self._known if each.is_in(elf)]
        return self._by_file[key]

    def in_process(self, pid: int, code: Iterable[procfs.Mapping] | None = None) -> list[_Kind]:
        """`code` is its executable mappings, if they are at hand. Raises OSError."""
        found = set()
        for mapping in library.mapped_files(list(procfs.mappings(pid) if code is None else code)):
            if (descriptor := library.open_mapped(pid, mapping)) is None:
                found.update(self.by_name(mapping.path))
                continue
            found.update(self.in_file(descriptor))
            os.close(descriptor)
        return [each for each in self._known if each in found]
