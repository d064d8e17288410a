"""Runs the programs that read DWARF and demangle."""

import re
from collections.abc import Sequence
from glob import glob
from typing import NamedTuple

from poireau.symbols import confined
from poireau.system.elf import Elf

_ADDRESS = re.compile(r"0x[0-9a-f]+")
_PLACE = re.compile(r"(.*):(\d{1,9}|\?)(?: \(discriminator \d+\))?")
_CLONE = re.compile(r"(?:\.(?:part|constprop|isra|cold|lto_priv|llvm|localalias)(?:\.\d+)?)+$")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_MANGLED = re.compile(r"_[ZR][\w.$]{1,2000}", re.ASCII)


class Source(NamedTuple):
    function: str | None
    file: str | None
    line: int | None


def line_reader() -> list[str] | None:
    """The start of a command that takes a file, and prints in addr2line's style."""
    versioned = sorted(glob("/usr/bin/llvm-symbolizer-*"))
    if tool := confined.which("llvm-symbolizer") or (versioned and confined.which(versioned[-1])):
        return [tool, "--output-style=GNU", "--no-demangle", "-a", "-i", "-e"]
    tool = confined.which("addr2line")
    return [tool, "-a", "-f", "-i", "-e"] if tool else None


def demangler() -> list[str] | None:
    gnu, llvm = confined.which("c++filt"), confined.which("llvm-cxxfilt")
    return [gnu, "-i"] if gnu else [llvm] if llvm else None


def sources(elf: Elf, addresses: Sequence[int], seconds: float) -> dict[int, list[Source]]:
    """For each address its inlined calls, innermost first."""
    command = line_reader()
    if not command or seconds <= 0:
        return {}
    found: dict[int, list[Source]] = {}
    calls: list[Source] = []
    function = None
    for line in confined.run(command, list(map(hex, addresses)), elf.descriptor, seconds):
        if function is None and _ADDRESS.fullmatch(line):
            calls = found.setdefault(int(line, 16), [])
        elif function is None:
            function = line or None
        elif place := _PLACE.fullmatch(line):
            number = int(place[2].replace("?", "0")) or None
            file = place[1] if place[1] not in ("", "??") else None
            calls.append(Source(None if function == "??" else function, file, number))
            function = None
    return found


def readable(names: set[str]) -> dict[str, str]:
    """Demangles, and drops the suffixes that a compiler gives its copies of a function."""
    plain = {name: _CLONE.sub("", name.partition("@")[0]) or name for name in names}
    mangled = sorted({name for name in plain.values() if _MANGLED.fullmatch(name)})
    command = demangler()
    answers = confined.run(command, mangled) if command and mangled else []
    demangled = dict(zip(mangled, answers, strict=True)) if len(answers) == len(mangled) else {}
    return {name: _RUST_HASH.sub("", demangled.get(short, short)) for name, short in plain.items()}
