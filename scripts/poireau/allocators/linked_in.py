"""Recognises an allocator inside a program, and says what would let us see into it."""

import contextlib
import os
from typing import NamedTuple

from poireau.system import files
from poireau.target import library, obstacles
from poireau.target.elf import Elf
from poireau.units import MIB

_MOST_READ = 64 * MIB


class _Mark(NamedTuple):
    text: bytes  # from its messages, which stripping leaves in place
    rust_type: str


_MARKS = {
    "jemalloc": _Mark(b"<jemalloc>: ", "Jemalloc"),
    "mimalloc": _Mark(b"mimalloc: ", "MiMalloc"),
    "tcmalloc": _Mark(b"TCMALLOC_", "TCMalloc"),
}
_RUST, _JEMALLOC_PROFILER = b"/rustc/", b"MAPPED_LIBRARIES"


def _constants(path: str) -> bytes:
    """None of a program that has the sampler already."""
    with contextlib.suppress(OSError, OverflowError), open(files.open_regular(path), "rb") as file:
        section = Elf(file.fileno()).sections.get(".rodata")
        if section and not library.has_probes(file.fileno()):
            return os.pread(file.fileno(), min(section.size, _MOST_READ), section.offset)
    return b""


def advice(path: str, subject: str) -> str | None:
    """For a program whose allocator no preloaded library can see. Raises OSError."""
    kind = next((kind for kind in obstacles.in_program(path) if kind != "setuid"), None)
    constants = _constants(path)
    name = next((name for name, mark in _MARKS.items() if mark.text in constants), None)
    if _RUST in constants and (kind or name):
        inner = _MARKS[name].rust_type if name else "System"
        reason = f"built with its own {name}" if name else obstacles.KINDS[kind or ""][0]
        text = (
            f"{subject} is {reason}. Add the `poireau` crate, as docs/linking.md shows, and: "
            f"`#[global_allocator] static A: poireau::Sampled<{inner}> = "
            f"poireau::Sampled::new({inner});`"
        )
        if kind:  # it may be a C program with a Rust library in it
            text += " That page also covers C and C++."
    elif kind:
        text = obstacles.sentence(kind, subject)
    else:
        return None
    if name == "jemalloc" and _JEMALLOC_PROFILER in constants:
        variable = "_RJEM_MALLOC_CONF" if b"_RJEM_MALLOC_CONF" in constants else "MALLOC_CONF"
        text += f" Its jemalloc also has a profiler, which needs no rebuild: {variable}=prof:true."
    return text
