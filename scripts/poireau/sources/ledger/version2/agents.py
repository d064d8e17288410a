"""What a runtime's agent keeps in the header about its collected heap, and requests to it."""

import contextlib
import struct
import time
from collections.abc import Iterator
from typing import NamedTuple

from poireau.sources.ledger import liveness
from poireau.sources.ledger.decoder import MAGIC, Read
from poireau.sources.ledger.version2 import layout
from poireau.target.memory import RawMemory
from poireau.units import LARGEST_PERIOD, MIB

SAMPLED = 1
_WHY_UNSAMPLED = {
    2: "POIREAU_COLLECTED_HEAP=0 or POIREAU_LANGUAGES=0 is set",
    3: "another profiler has the runtime's one sampler",
}
_OFFSET, _MOST_HEAPS = 1024, 16
_ENTRY = struct.Struct("<12Q32x")
_REQUEST = 7 * 8
_LONGEST_ANSWER, _LONGEST_NAME = 64 * MIB, 1024
_MOST_OWN_BYTES = 2**40


class Entry(NamedTuple):
    status: int
    since: int
    period: int
    collections: int
    settled: int
    exhausted: int
    own_bytes: int
    request: int
    answer: int
    answer_length: int
    answered: int
    limit: int

    @property
    def why_unsampled(self) -> str:
        return _WHY_UNSAMPLED.get(self.status, "this version of the runtime is not supported")


def entries(read: Read) -> dict[int, Entry]:
    """By the heap's number. A library that knows of no agents leaves them all zero."""
    size = _MOST_HEAPS * _ENTRY.size
    found = map(Entry._make, _ENTRY.iter_unpack(read(_OFFSET, size).ljust(size, b"\0")))
    return {
        number: entry
        for number, entry in enumerate(found)
        if entry.status and entry.period <= LARGEST_PERIOD and entry.own_bytes < _MOST_OWN_BYTES
    }


def _ledger(memory: RawMemory, pid: int, image: object) -> int:
    """Checked through the descriptor that will write, so that nothing can be swapped in between."""
    for mapping in liveness.marked(pid):
        head = memory.read(mapping.start, layout.RING_OFFSET)
        if head.startswith(MAGIC) and layout.image_in(head) == image:
            return mapping.start
    raise ProcessLookupError


def _ask(pid: int, image: object, heap: int, low_half: int, patience: float) -> bytes | None:
    with contextlib.closing(RawMemory(pid, writable=True)) as memory:
        place = _ledger(memory, pid, image) + _OFFSET + heap * _ENTRY.size

        def look() -> Entry:
            if len(data := memory.read(place, _ENTRY.size)) < _ENTRY.size:
                raise ProcessLookupError
            return Entry._make(_ENTRY.unpack(data))

        before = look()
        request = ((max(before.request, before.answered) >> 32) % layout.LOW + 1) << 32 | low_half
        if not memory.write(place + _REQUEST, request.to_bytes(8, "little")):
            raise PermissionError
        deadline = time.monotonic() + patience
        try:
            while look().answered != request:
                if time.monotonic() > deadline:
                    return None
                time.sleep(0.02)
        finally:
            # Or a process that is stopped now would pause when nobody expects it.
            memory.write(place + _REQUEST, bytes(8) if look().answered != request else b"")
        entry = look()
        return memory.read(entry.answer, min(entry.answer_length, _LONGEST_ANSWER))


def collect(pid: int, image: object, heap: int, patience: float) -> bool:
    """Has the runtime make a full collection. False if it did not answer. Raises OSError."""
    return _ask(pid, image, heap, 0, patience) is not None


def _holders(answer: bytes) -> Iterator[tuple[int, str]]:
    for line in answer.splitlines():
        number, _, name = line.partition(b" ")
        if number.isdigit() and len(number) <= 20 and name:
            yield int(number), name[:_LONGEST_NAME].decode(errors="backslashreplace")


def holders(
    pid: int, image: object, heap: int, longest_pause: float, patience: float
) -> dict[int, str]:
    """Their names, by the samples' ids. Raises OSError."""
    milliseconds = min(max(round(longest_pause * 1000), 1), layout.LOW)
    return dict(_holders(_ask(pid, image, heap, milliseconds, patience) or b""))
