"""The addresses that a function's instructions name. A stripped program has no other way to
its variables. Instructions are not parsed, so the caller checks what lies at each address."""

import re
import struct
from collections.abc import Iterator

# A ModRM byte that means "relative to the next instruction", and its displacement.
_RELATIVE = re.compile(rb"[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](?=(.{4}))", re.DOTALL)
_IMMEDIATE_SIZES = {0x80: 1, 0x83: 1, 0xC6: 1, 0x81: 4, 0xC7: 4}  # by opcode


def x86_64(address: int, code: bytes) -> Iterator[int]:
    for match in _RELATIVE.finditer(code, 1):
        end = match.end() + 4 + _IMMEDIATE_SIZES.get(code[match.start() - 1], 0)
        yield address + end + int.from_bytes(match[1], "little", signed=True)


def arm64(address: int, code: bytes) -> Iterator[int]:
    """Go's assembler follows each ADRP at once with the ADD, load or store that completes it."""
    for at in range(0, len(code) - 7, 4):
        first, second = struct.unpack_from("<II", code, at)
        if first & 0x9F000000 != 0x90000000 or second >> 5 & 31 != first & 31:
            continue
        pages = (first >> 5 & 0x7FFFF) << 2 | first >> 29 & 3
        page = ((address + at >> 12) + pages - (pages >> 20 << 21)) << 12
        if second & 0xFFC00000 == 0x91000000:
            yield page + (second >> 10 & 0xFFF)
        elif second & 0x3F000000 == 0x39000000:
            yield page + ((second >> 10 & 0xFFF) << (second >> 30))
