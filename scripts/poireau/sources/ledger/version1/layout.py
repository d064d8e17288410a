"""Finds the words of a version 1 ledger, which may be torn, truncated or hostile."""

import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from poireau.messages import PoireauError
from poireau.model.events import Module
from poireau.sources.ledger.decoder import MAGIC, Read
from poireau.units import GIB, LARGEST_PERIOD, MIB

ENDED, NO_STACKS = 1, 2
SAMPLE, STACK, MODULE, TALLY, FAULT = range(0xFFFF7001, 0xFFFF7006)
ALLOCATE, FREE, REALLOC = 1, 2, 3
RING_EVENTS = 4096
RING_OFFSET = 4096
RECORDS_OFFSET = RING_OFFSET + RING_EVENTS * 80
LOW = 2**32 - 1

_HEADER = struct.Struct("<16s4I12Q64s")
_MODULE = struct.Struct("<3Q2I32s")
_WORDS = {SAMPLE: 8, TALLY: 9, FAULT: 12, MODULE: 1}
_CHECK_FACTOR = 0x9E3779B97F4A7C15 - 1
_CUT = 1 << 16
_DEEPEST = 256
_CHUNK = MIB
_EMPTY_CHUNK = bytes(_CHUNK)


class Header(NamedTuple):
    magic: bytes
    version: int
    flags: int
    pid: int
    file_error: int
    image: int
    period: int
    started: int
    started_wall: int
    length: int
    events: int
    declined: int
    unrecorded: int
    peaks: int
    peak_time: int
    faults: int
    ended: int
    name: bytes


def header(read: Read, label: str) -> Header:
    data = read(0, _HEADER.size)
    if not data.startswith(MAGIC) or len(data) < _HEADER.size:
        raise PoireauError(f"{label} has no whole ledger header. Copy the file again, in full.")
    result = Header(*_HEADER.unpack(data))
    if not 1 <= result.period <= LARGEST_PERIOD or result.length > GIB:
        raise PoireauError(f"{label} has a damaged header. Copy the file again, or use another.")
    return result


def is_whole(words: tuple[int, ...]) -> bool:
    return (sum(words) - 2 * words[-1] + words[2] * _CHECK_FACTOR) % 2**64 == 0


def records(
    read: Read, length: int, first: int = RECORDS_OFFSET
) -> Iterator[tuple[int, int, tuple[int, ...]]]:
    """The kind, offset and words of each record that is not a stack."""
    layouts = {kind: struct.Struct(f"<{count}Q") for kind, count in _WORDS.items()}
    for start in range(first // 64 * 64, length, _CHUNK):
        size = min(_CHUNK, length - start)
        data = read(start, size + 64 if start + size < length else size)
        if len(data) < 64:
            return
        if data[:_CHUNK] == _EMPTY_CHUNK:
            continue
        tags = memoryview(data)[: min(size, len(data)) // 64 * 64].cast("I")[1::16]
        for cell, kind in enumerate(tags):
            if (layout := layouts.get(kind)) and cell * 64 + layout.size <= len(data):
                yield kind, start + cell * 64, layout.unpack_from(data, cell * 64)


def events(read: Read, first: int, end: int) -> Iterator[tuple[int, ...] | None]:
    """Events by number. None stands for one that is not yet written, or is overwritten."""
    number = first
    while number < end:
        slot = number % RING_EVENTS
        count = min(end - number, RING_EVENTS - slot)
        data = read(RING_OFFSET + slot * 80, count * 80).ljust(count * 80, b"\0")
        for words in struct.iter_unpack("<10Q", data):
            good = words[1] == number and ALLOCATE <= words[0] <= REALLOC and is_whole(words)
            yield words if good else None
            number += 1


def stack(read: Read, offset: int) -> tuple[tuple[int, ...], bool] | None:
    """Its frames, and whether it is cut."""
    data = read(offset, 8)
    tag = int.from_bytes(data, "little")
    depth = tag & (_CUT - 1)
    if tag >> 32 != STACK or depth > _DEEPEST:
        return None
    data = read(offset + 8, 8 * depth)
    return (struct.unpack(f"<{depth}Q", data), bool(tag & _CUT)) if len(data) == 8 * depth else None


def module(read: Read, offset: int) -> Module | None:
    data = read(offset, _MODULE.size)
    if len(data) < _MODULE.size:
        return None
    _, load_address, _, id_length, path_length, build_id = _MODULE.unpack(data)
    path = read(offset + _MODULE.size, min(path_length, 4096)).partition(b"\0")[0]
    return Module(os.fsdecode(path), build_id[:id_length].hex() or None, load_address)
