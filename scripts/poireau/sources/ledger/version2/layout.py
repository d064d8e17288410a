"""Finds the words of a version 2 ledger, which may be torn, truncated or hostile."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from poireau.messages import PoireauError
from poireau.sources.ledger.decoder import MAGIC, Read
from poireau.units import GIB, LARGEST_PERIOD, MIB

ENDED, NO_STACKS, REPLACED, AUTO_PERIOD, LATE, BYPASSED = 1, 2, 16, 32, 64, 128
SAMPLE, STACK, MODULE, HISTORY, FAULT, FUNCTION = range(0xFFFF7001, 0xFFFF7007)
ALLOCATE, FREE, REALLOC = 1, 2, 3
CELL = 64
RING_EVENTS = 4096
RING_OFFSET = 4096
EVENT = struct.Struct("<11Q")
RECORDS_OFFSET = RING_OFFSET + RING_EVENTS * EVENT.size
STACK_HEAD = struct.Struct("<24Q")
LOW = 2**32 - 1
# A place is a thread above a reference to a stack, which is a generation above a cell.
CELL_BITS, REFERENCE_BITS = 24, 42
PERIOD_MASK = 2**56 - 1
REQUEST_AUTO = 2**64 - 1

_HEADER = struct.Struct("<16s4I12Q64s4Q")
REQUEST_OFFSET = _HEADER.size - 8
_LAYOUTS = {SAMPLE: struct.Struct("<8Q"), STACK: STACK_HEAD, FAULT: struct.Struct("<12Q")}
_CHECK_FACTOR = 0x9E3779B97F4A7C15 - 1
_CHUNK = MIB
_EMPTY_CHUNK = bytes(_CHUNK)

Words = tuple[int, ...]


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
    parent_image: int
    inherited_bytes: int
    children_without_file: int
    requested_period: int


def header(read: Read, label: str) -> Header:
    data = read(0, _HEADER.size)
    if not data.startswith(MAGIC) or len(data) < _HEADER.size:
        raise PoireauError(f"{label} has no whole ledger header. Copy the file again, in full.")
    result = Header(*_HEADER.unpack(data))
    if not 1 <= result.period <= LARGEST_PERIOD or result.length > GIB:
        raise PoireauError(f"{label} has a damaged header. Copy the file again, or use another.")
    return result


def is_whole(words: Words) -> bool:
    total = sum(words) - words[0] + words[2] * _CHECK_FACTOR
    return not (total ^ total >> 32 ^ words[0]) & LOW


def records(read: Read, length: int) -> Iterator[tuple[int, int, Words]]:
    """The kind, offset and words of each sample and fault, and of each stack without its frames."""
    for start in range(RECORDS_OFFSET, length, _CHUNK):
        size = min(_CHUNK, length - start)
        data = read(start, min(size + STACK_HEAD.size, length - start))
        if len(data) < CELL:
            return
        if data[:_CHUNK] == _EMPTY_CHUNK:
            continue
        tags = memoryview(data)[: min(size, len(data)) // CELL * CELL].cast("I")[1::16]
        for cell, kind in enumerate(tags):
            if (layout := _LAYOUTS.get(kind)) and cell * CELL + layout.size <= len(data):
                yield kind, start + cell * CELL, layout.unpack_from(data, cell * CELL)


def events(read: Read, first: int, end: int) -> Iterator[Words | None]:
    """Events by number. None stands for one that is not yet written, or is overwritten."""
    number = first
    while number < end:
        slot = number % RING_EVENTS
        size = min(end - number, RING_EVENTS - slot) * EVENT.size
        for words in EVENT.iter_unpack(read(RING_OFFSET + slot * EVENT.size, size).ljust(size)):
            is_event = words[-1] == number and ALLOCATE <= words[0] >> 32 <= REALLOC
            yield words if is_event and is_whole(words) else None
            number += 1
