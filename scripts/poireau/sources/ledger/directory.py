"""Says what became of the writer of each file in a ledger directory."""

import contextlib
import os
from collections.abc import Iterator
from typing import Literal, NamedTuple

from poireau.messages import PoireauError
from poireau.model.stacks import StackTable
from poireau.sources.ledger import access as ledger_access
from poireau.sources.ledger import versions
from poireau.sources.ledger.access import Access
from poireau.sources.ledger.decoder import MAGIC, Header

_HIDDEN = ".poireau-"  # a ledger that is being made, or that an exec has put aside
_LAST_EVENTS = 16
_SECONDS_TO_GIVE_UP = 60  # an exit this soon after its heap was full is put down to that
Fate = Literal["running", "killed", "exited", "leftover", "unknown"]


class LedgerFile(NamedTuple):
    path: str
    fate: Fate
    time: float = 0.0  # its last sign of life, in seconds since 1970
    disk_bytes: int = 0
    header: Header | None = None  # of one whose writer has ended

    @property
    def ran_out(self) -> bool:
        """Whether it exited for lack of room in a runtime's heap."""
        if not self.header or self.header.ended is None or self.header.exhausted is None:
            return False
        return self.header.ended - self.header.exhausted < _SECONDS_TO_GIVE_UP

    @property
    def is_death(self) -> bool:
        return self.fate == "killed" or self.ran_out


def _ending(access: Access) -> tuple[Fate, float, Header]:
    """Writes through a mapping do not move a file's own time on tmpfs, so ask the ledger."""
    decoder = versions.decoder(access.read, access.label, StackTable(), 0.0)
    header = decoder.header()
    entries = decoder.events(max(header.events - _LAST_EVENTS, 0), header.events)
    last = max([header.ended or header.started, *(entry.time for entry in entries if entry)])
    fate: Fate = "killed" if header.ended is None else "exited"
    return fate, header.started_wall + last - header.started, header


def _examine(path: str) -> LedgerFile:
    with contextlib.closing(ledger_access.in_file(path, follow=False)) as access:
        status = os.lstat(path)
        fate: Fate = "unknown"
        last, header = status.st_mtime, None
        if access.is_in_use():
            fate = "running"
        elif not os.path.basename(path).startswith(_HIDDEN):
            fate, last, header = _ending(access)
        elif (start := access.read(0, len(MAGIC))) == MAGIC or not start.strip(b"\0"):
            fate = "leftover"
        return LedgerFile(path, fate, last, 512 * status.st_blocks, header)


def files(directory: str) -> Iterator[LedgerFile]:
    for path in ledger_access.paths_in(directory, also=_HIDDEN):
        try:
            yield _examine(path)
        except (PoireauError, OSError):
            if os.path.lexists(path):
                yield LedgerFile(path, "unknown")
