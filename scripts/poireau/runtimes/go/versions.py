"""Recognises a Go program, and holds what differs between releases and cannot be probed."""

import os
import re
from typing import NamedTuple

from poireau.runtimes import base
from poireau.target.elf import Elf
from poireau.units import MIB

_BUILD_INFO = b"\xff Go buildinf:"
_SEARCHED = 16 * MIB  # of each writable segment
_INLINE_STRINGS = 2  # a flag, since Go 1.18


class UnreadableError(base.UnreadableError):
    step = "Go's own net/http/pprof can still list what it holds."


class Layout(NamedTuple):
    magic: int  # of the function table
    gofunc: int  # its word in runtime.moduledata
    function_size: int  # of runtime._func
    inlined_call: str  # the name and the parent's offset, in runtime.inlinedCall
    cycle_words: int  # in runtime.memRecordCycle, which begins with allocations and frees


_GO_1_19 = Layout(0xFFFFFFF0, 38, 40, "<12xii", 4)
_GO_1_20 = Layout(0xFFFFFFF1, 40, 44, "<4xii4x", 4)
_GO_1_27 = _GO_1_20._replace(gofunc=43, cycle_words=2)
_LAYOUTS = {19: _GO_1_19, **dict.fromkeys(range(20, 27), _GO_1_20), 27: _GO_1_27}


def version_of(elf: Elf) -> str | None:
    """As in "go1.22.1", if Go built the file. Section headers are often stripped or rewritten."""
    for segment in [segment for segment in elf.segments if segment.is_writable][:4]:
        try:
            data = os.pread(elf.descriptor, min(segment.size, _SEARCHED), segment.offset)
        except (OSError, OverflowError):
            continue
        at = data.find(_BUILD_INFO)
        if at >= 0 and not (segment.address + at) % 16 and len(info := data[at : at + 160]) > 32:
            if not info[15] & _INLINE_STRINGS:
                return "a Go older than 1.18"
            return info[33 : 33 + info[32]].decode("ascii", "replace")
    return None


def layout_of(version: str) -> Layout:
    release = re.match(r"go1\.(\d+)", version)
    if release and (layout := _LAYOUTS.get(int(release[1]))):
        return layout
    raise UnreadableError(
        f"it was built by {version}, and Poireau reads Go 1.{min(_LAYOUTS)} to 1.{max(_LAYOUTS)}"
    )
