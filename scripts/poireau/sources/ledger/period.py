"""Asks a process for another period. Apart from `attach`, nothing else writes to one."""

import contextlib
import os
from collections.abc import Iterator

from poireau.messages import PoireauError
from poireau.sources.ledger import access as ledger_access
from poireau.sources.ledger import liveness, versions
from poireau.sources.ledger.access import Access
from poireau.sources.ledger.decoder import MAGIC, Header
from poireau.sources.ledger.version2.layout import REQUEST_AUTO, REQUEST_DETACH, REQUEST_OFFSET
from poireau.system import files
from poireau.target import library, memory, procfs
from poireau.units import AUTO, Period

_VERSION = 2


def header(pid: int, *, or_parents: bool = False) -> Header | None:
    """None if the process has no ledger. Raises OSError if it is gone, or refuses us."""
    if not (access := ledger_access.in_process(pid, or_parents=or_parents)):
        return None
    with contextlib.closing(access):
        return versions.header(access.read, access.label)


def _ways_to_write(pid: int, mapping: procfs.Mapping) -> Iterator[tuple[int, int]]:
    """Descriptors, and where the mapping starts in each.

    Its memory comes first, since there we can change only what it could change itself. It may have
    mapped a file just to have us write to it, so we write to a file only if we own it and it may
    write there too. That serves where Yama or gVisor refuses the first way.
    """
    refusal = None
    try:
        yield memory.open_memory(pid, writable=True), mapping.start
    except PermissionError as error:
        refusal = error
    if mapping.access == "rw-s" and (file := library.open_mapped(pid, mapping)) is not None:
        with contextlib.closing(Access(file, mapping.path)):
            if os.fstat(file).st_uid == os.geteuid():
                yield files.reopen(file, os.O_RDWR), 0
                return
    if refusal:
        raise refusal


def _request_words(pid: int, image: int) -> Iterator[tuple[int, int]]:
    """Checked through the descriptor that will write, so that nothing can be swapped in between."""
    ways = (way for mapping in liveness.marked(pid) for way in _ways_to_write(pid, mapping))
    for descriptor, base in ways:
        access = Access(descriptor, f"the ledger of process {pid}", pid, base)
        with contextlib.closing(access):
            if access.read(0, len(MAGIC)) == MAGIC:
                found = versions.header(access.read, access.label)
                if (found.version, found.image) == (_VERSION, image):
                    yield descriptor, base + REQUEST_OFFSET


def detach(pid: int, seen: Header) -> None:
    """Asks for no samples at all, until a period is asked for."""
    request(pid, seen, REQUEST_DETACH)


def request(pid: int, seen: Header, period: Period) -> None:
    """`seen` is its header. Raises OSError if the process is gone, or refuses us."""
    if seen.version < _VERSION:
        raise PoireauError(
            f"process {pid} runs an older libpoireau.so, whose period is fixed when it starts. "
            "Restart it with the settings that `poireau env` prints."
        )
    word = (REQUEST_AUTO if period == AUTO else period).to_bytes(8, "little")
    for descriptor, offset in _request_words(pid, seen.image):
        with contextlib.suppress(OSError):
            if os.pwrite(descriptor, word, offset) == len(word):
                return
    raise PoireauError(
        f"the ledger of process {pid} cannot be written to, or has just been replaced. Try again, "
        "or restart the process with another POIREAU_SAMPLE_PERIOD_BYTES."
    )
