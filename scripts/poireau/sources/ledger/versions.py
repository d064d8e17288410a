"""Picks the decoder for a ledger's version."""

from collections.abc import Callable

from poireau.messages import PoireauError
from poireau.model.stacks import StackTable
from poireau.sources.ledger.decoder import MAGIC, Decoder, Header, Read
from poireau.sources.ledger.version1.decoder import Version1
from poireau.sources.ledger.version2.decoder import Version2

_DECODERS: dict[int, Callable[[Read, str, StackTable, float], Decoder]] = {1: Version1, 2: Version2}


def decoder(read: Read, label: str, table: StackTable, clock_offset: float) -> Decoder:
    """`clock_offset` is how far the writer's CLOCK_MONOTONIC is ahead of ours."""
    data = read(0, len(MAGIC) + 4)
    if not data.startswith(MAGIC) or len(data) < len(MAGIC) + 4:
        raise PoireauError(f"{label} has no whole ledger header. Copy the file again, in full.")
    version = int.from_bytes(data[len(MAGIC) :], "little")
    if version not in _DECODERS:
        raise PoireauError(
            f"{label} is a ledger of format {version}, and this analyzer reads up to format "
            f"{max(_DECODERS)}. Upgrade Poireau here: upgrade the analyzer, and leave the "
            "process as it is."
        )
    return _DECODERS[version](read, label, table, clock_offset)


def header(read: Read, label: str) -> Header:
    """With times on the writer's own clock."""
    return decoder(read, label, StackTable(), 0.0).header()
