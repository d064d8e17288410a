"""Runs the programs that read DWARF and demangle."""

import re
import time
from collections.abc import Sequence
from glob import glob
from typing import NamedTuple

from poireau.symbols import confined
from poireau.target.elf import Elf

_ADDRESS = re.compile(r"0x[0-9a-f]+")
_PLACE = re.compile(r"(.*?):(\d{1,9}|\?)(?::\d+)?(?: \(discriminator \d+\))?")
_CLONE = re.compile(r"(?:\.(?:part|constprop|isra|cold|lto_priv|llvm|localalias)(?:\.\d+)?)+$")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_MANGLED = re.compile(r"_[ZR][\w.$]{1,2000}", re.ASCII)


class Source(NamedTuple):
    function: str | None
    file: str | None
    line: int | None


class Companions(NamedTuple):
    """Files that hold part of a file's debug information."""

    split: Elf | None = None  # a .dwp
    shared: Elf | None = None  # made by dwz


def _llvm() -> list[str] | None:
    versioned = sorted(glob("/usr/bin/llvm-symbolizer-*"))
    if tool := confined.which("llvm-symbolizer") or (versioned and confined.which(versioned[-1])):
        return [tool, "--output-style=GNU", "--no-demangle", "-a", "-i", "-e"]
    return None


def _gnu() -> list[str] | None:
    tool = confined.which("addr2line")
    return [tool, "-a", "-f", "-i", "-e"] if tool else None


def _elfutils() -> list[str] | None:
    tool = confined.which("eu-addr2line")
    return [tool, "--debuginfo-path=/proc/self/cwd", "-A", "-a", "-f", "-i", "-e"] if tool else None


def line_reader() -> list[str] | None:
    """The start of a command that takes a file, and prints in addr2line's style."""
    return _llvm() or _gnu()


def demangler() -> list[str] | None:
    gnu, llvm = confined.which("c++filt"), confined.which("llvm-cxxfilt")
    return [gnu, "-i"] if gnu else [llvm] if llvm else None


def sources(
    elf: Elf, companions: Companions, addresses: Sequence[int], deadline: float
) -> dict[int, list[Source]]:
    """For each address its inlined calls, innermost first.

    Only LLVM reads a .dwp, and only elfutils a dwz file. Older LLVM cannot read zstd sections.
    """
    readers, beside = [_llvm(), _gnu()], {}
    if companions.split:
        beside[f"{confined.FILE}.dwp"] = companions.split.descriptor
    if companions.shared and (build_id := companions.shared.build_id):
        beside[f".build-id/{build_id[:2]}/{build_id[2:]}.debug"] = companions.shared.descriptor
        readers.insert(0, _elfutils())
    for command in readers:
        if command and (seconds := deadline - time.monotonic()) > 0:
            questions = list(map(hex, addresses))
            found = _parsed(confined.run(command, questions, elf.descriptor, seconds, beside))
            if any(call.line for calls in found.values() for call in calls):
                return found
    return {}


def _parsed(lines: Sequence[str]) -> dict[int, list[Source]]:
    found: dict[int, list[Source]] = {}
    calls: list[Source] = []
    function = None
    for line in lines:
        if function is None and _ADDRESS.fullmatch(line):
            calls = found.setdefault(int(line, 16), [])
        elif function is None:
            function = line.partition(" inlined at ")[0] or None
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
