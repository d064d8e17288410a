"""Runs the programs that read DWARF and demangle. Their input is untrusted, so each is bounded."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from glob import glob
from typing import NamedTuple

from poireau.system.elf import Elf

_SECONDS = 120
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
    if tool := shutil.which("llvm-symbolizer") or (versioned and shutil.which(versioned[-1])):
        return [tool, "--output-style=GNU", "--no-demangle", "-a", "-i", "-e"]
    tool = shutil.which("addr2line")
    return [tool, "-a", "-f", "-i", "-e"] if tool else None


def _run(command: list[str], lines: Sequence[str], descriptors: Sequence[int] = ()) -> list[str]:
    try:
        done = subprocess.run(
            command,
            input="".join(f"{line}\n" for line in lines).encode(),
            capture_output=True,
            timeout=_SECONDS,
            pass_fds=descriptors,
            start_new_session=True,  # Ctrl-C asks for a last report, which needs this answer
            env={"LC_ALL": "C"},
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return done.stdout.decode(errors="backslashreplace").split("\n")


def sources(elf: Elf, addresses: Sequence[int]) -> dict[int, list[Source]]:
    """For each address its inlined calls, innermost first."""
    command = line_reader()
    if not command:
        return {}
    command.append(f"/proc/self/fd/{elf.descriptor}")
    found: dict[int, list[Source]] = {}
    calls: list[Source] = []
    function = None
    for line in _run(command, [hex(address) for address in addresses], [elf.descriptor]):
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
    gnu, llvm = shutil.which("c++filt"), shutil.which("llvm-cxxfilt")
    command = [gnu, "-i"] if gnu else [llvm] if llvm else None
    answers = _run(command, mangled)[:-1] if command and mangled else []
    demangled = dict(zip(mangled, answers, strict=True)) if len(answers) == len(mangled) else {}
    return {name: _RUST_HASH.sub("", demangled.get(short, short)) for name, short in plain.items()}
