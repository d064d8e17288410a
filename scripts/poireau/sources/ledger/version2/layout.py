"""Finds the words of a version 2 ledger, which may be torn, truncated or hostile."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

from poireau.messages import PoireauError
from poireau.sources.ledger.decoder import MAGIC, MAX_RECORDS, Read
from poireau.units import GIB, LARGEST_PERIOD, MIB

ENDED, NO_STACKS, REPLACED, AUTO_PERIOD, LATE, BYPASSED = 1, 2, 16, 32, 64, 128
DETACHED, HAS_GAP = 256, 512
MISSED_FREE = 2**17  # in a stack's tag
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
KIND_SHIFT, STACK_KIND_SHIFT = 56, 20  # in a period, and in a stack's tag
PERIOD_MASK = 2**56 - 1
REQUEST_AUTO, REQUEST_DETACH = 2**64 - 1, 2**64 - 2

_HEADER = struct.Struct("<16s4I12Q64s5Q")
REQUEST_OFFSET = _HEADER.size - 16
_PERIODS_OFFSET, _SMALLEST_BLOCKS, _POWERS = 3072, (0, 4096, 65536), 41
_PERIODS = struct.Struct(f"<{len(_SMALLEST_BLOCKS) * (1 + _POWERS)}Q")
_SAMPLE = struct.Struct("<8Q")
_LONG_RECORDS = {STACK: STACK_HEAD, FAULT: struct.Struct("<12Q")}
_LARGEST_BLOCK = 2**57
_GOLDEN = 0x9E3779B97F4A7C15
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
    anonymous_at_start: int


def header(read: Read, label: str) -> Header:
    data = read(0, _HEADER.size)
    if not data.startswith(MAGIC) or len(data) < _HEADER.size:
        raise PoireauError(f"{label} has no whole ledger header. Copy the file again, in full.")
    result = Header(*_HEADER.unpack(data))
    if not 1 <= result.period <= LARGEST_PERIOD or result.length > GIB:
        raise PoireauError(f"{label} has a damaged header. Copy the file again, or use another.")
    return result


def periods(read: Read) -> Iterator[tuple[int, int, int | None]]:
    """Each period, the smallest block that it applied to, and when it was last replaced."""
    words = _PERIODS.unpack(read(_PERIODS_OFFSET, _PERIODS.size).ljust(_PERIODS.size, b"\0"))
    for row, smallest in enumerate(_SMALLEST_BLOCKS):
        if words[row]:
            yield min(words[row], LARGEST_PERIOD), smallest, None
        ends = words[len(_SMALLEST_BLOCKS) + row * _POWERS :][:_POWERS]
        yield from ((2**power, smallest, end) for power, end in enumerate(ends) if end)


def image_in(data: bytes) -> int:
    return Header(*_HEADER.unpack_from(data.ljust(_HEADER.size))).image


def is_whole(words: Words) -> bool:
    total = sum(words) - words[0] + words[2] * (_GOLDEN - 1)
    return not (total ^ total >> 32 ^ words[0]) & LOW


@dataclass(slots=True)
class Scan:
    """All that is found by tags."""

    # Whole samples, end to end, by their stack's reference.
    samples: defaultdict[int, bytearray] = field(default_factory=lambda: defaultdict(bytearray))
    stacks: list[tuple[int, Words]] = field(default_factory=list)  # an offset, and the head
    faults: list[Words] = field(default_factory=list)
    torn: int = 0
    count: int = 0


def is_block(words: Words) -> bool:
    """Whether an event makes sense."""
    size, weight, period = words[3:6]
    return 0 < size <= weight < _LARGEST_BLOCK and 0 < period & PERIOD_MASK <= LARGEST_PERIOD


def _scan_samples(found: Scan, cells: bytes, tags: list[int]) -> None:
    """is_whole and is_block are written out, since this may run a million times."""
    samples, reference_mask = found.samples, 2**REFERENCE_BITS - 1
    rows = zip(range(0, len(cells), CELL), _SAMPLE.iter_unpack(cells), strict=True)
    for at, (tag, number, address, size, weight, period, born, place) in compress(
        rows, map(SAMPLE.__eq__, tags)
    ):
        total = size + weight + period + number + born + place + address * _GOLDEN
        if (
            not (total ^ total >> 32 ^ tag) & LOW
            and 0 < size <= weight < _LARGEST_BLOCK
            and 0 < period & PERIOD_MASK <= LARGEST_PERIOD
        ):
            samples[place & reference_mask] += cells[at : at + CELL]
        else:
            found.torn += 1


def _scan_chunk(found: Scan, start: int, data: bytes, size: int) -> None:
    cells = data[: min(size, len(data)) // CELL * CELL]
    tags = memoryview(cells).cast("I")[1::16].tolist()
    _scan_samples(found, cells, tags)
    found.count += tags.count(SAMPLE)
    for cell in compress(range(len(tags)), map(_LONG_RECORDS.__contains__, tags)):
        layout = _LONG_RECORDS[tags[cell]]
        if cell * CELL + layout.size > len(data):
            continue
        words = layout.unpack_from(data, cell * CELL)
        found.count += 1
        if layout is STACK_HEAD:
            found.stacks.append((start + cell * CELL, words))
        elif is_whole(words):
            found.faults.append(words)


def scan(read: Read, length: int) -> Scan:
    """It stops soon after MAX_RECORDS."""
    found = Scan()
    for start in range(RECORDS_OFFSET, length, _CHUNK):
        size = min(_CHUNK, length - start)
        data = read(start, min(size + STACK_HEAD.size, length - start))
        if len(data) < CELL or found.count > MAX_RECORDS:
            break
        if data[:_CHUNK] != _EMPTY_CHUNK:
            _scan_chunk(found, start, data, size)
    return found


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
