"""Reads a ledger that may be changing, and yields what it held at one moment."""

import time
from dataclasses import dataclass, field

from poireau.messages import PoireauError
from poireau.model.events import RECENT_FREES, Birth, Ending, Module, Release
from poireau.model.samples import SampleTable
from poireau.model.stacks import StackTable
from poireau.sources.ledger import versions
from poireau.sources.ledger.access import Access
from poireau.sources.ledger.decoder import MALLOC_NUMBER, Entry, Header, Records
from poireau.target import procfs


@dataclass(slots=True)
class Reading:
    """A header, and with it either nothing, or the latest events, or all the records."""

    header: Header
    time: float  # of the moment that it shows, however long it took to read
    ending: Ending | None
    events: list[Birth | Release] = field(default_factory=list)
    records: Records | None = None
    recent_frees: list[tuple[Birth, Release]] = field(default_factory=list)  # with the records
    damaged: int = 0  # with the records
    lost_events: int = 0
    modules: list[Module] = field(default_factory=list)  # new since the last reading


class Reader:
    """Each read_ method gives None once the ledger has gone."""

    def __init__(self, access: Access, table: StackTable) -> None:
        self._access = access
        access.find_writer()
        offset = procfs.clock_offset(access.pid) if access.pid else 0.0
        self._decoder = versions.decoder(access.read, access.label, table, offset)
        self.header = self._decoder.header()  # the latest
        self.synced = 0.0  # every event before this time has been yielded
        self._last_seen = self.header.started
        self._next_event = 0
        self._stalled_at: int | None = None

    def read_header(self) -> Reading | None:
        now = time.monotonic()
        is_running = self._access.is_in_use()
        try:
            self.header = header = self._decoder.header()
        except PoireauError:
            return None
        ending = None
        if is_running:
            self._last_seen = now
        elif self._access.is_file and header.ended is not None:
            ending = Ending("exited", header.ended)
        elif self._access.is_file:
            ending = Ending("killed", self._last_seen)
        return Reading(header, now, ending)

    def read_events(self) -> Reading | None:
        """Those since the last reading. Where they would not tell all, it reads the records."""
        decoder, faults = self._decoder, self.header.faults
        if not (reading := self.read_header()):
            return None
        first, end = self._next_event, reading.header.events
        if not 0 <= end - first <= decoder.ring_events:
            return self._repair(max(end - first - decoder.ring_events, 1))
        if reading.ending or reading.header.faults != faults:
            return self.read_records()
        ring = decoder.events(first, end)
        whole = ring.index(None) if None in ring else len(ring)
        if whole < len(ring) and self._stalled_at == first + whole:  # its writer is not coming
            return self._repair(1)
        reading.events = [
            decoder.birth(entry) if entry.is_birth else decoder.release(entry)
            for entry in filter(None, ring[:whole])
        ]
        if not self._access.read(0, 1):
            return None
        reading.modules = decoder.stacks.take_modules()
        self._next_event += whole
        self._stalled_at = self._next_event if whole < len(ring) else None
        self.synced = self.synced if whole < len(ring) else reading.time
        return reading

    def _repair(self, lost: int) -> Reading | None:
        if reading := self.read_records():
            reading.lost_events = lost
        return reading

    def read_records(self, *, with_stacks: bool = True) -> Reading | None:
        decoder = self._decoder
        if not (before := self.read_header()):
            return None
        records = decoder.records(before.header, with_stacks=with_stacks)
        if not (reading := self.read_header()):
            return None
        if reading.ending and not before.ending:  # there will be no later look
            return self.read_records(with_stacks=with_stacks)
        first, end = before.header.events, reading.header.events
        oldest = max(end - decoder.ring_events, 0)
        ring = decoder.events(oldest, end)
        meanwhile = ring[first - oldest :]
        if first < oldest or (None in meanwhile and self._is_overwritten(first)):
            meanwhile, reading.time = [], before.time
        aligned = self._align(records.tables[MALLOC_NUMBER], meanwhile)
        entries = list(filter(None, ring))
        frees = [entry for entry in entries if not entry.is_birth][-RECENT_FREES:]
        reading.recent_frees = [(decoder.birth(free), decoder.release(free)) for free in frees]
        if not self._access.read(0, 1):
            return None
        reading.records, reading.modules = records, decoder.stacks.take_modules()
        reading.damaged = records.is_short + decoder.stacks.damaged
        if reading.ending:
            reading.damaged += records.torn  # until then, they were being written
            reading.ending = _at_last_sign_of_life(reading.ending, records, entries)
        self._next_event, self._stalled_at, self.synced = first + aligned, None, before.time
        return reading

    def last_frees(self) -> list[tuple[Birth, Release]]:
        """All that the ring still has, in order."""
        decoder, end = self._decoder, self.header.events
        entries = filter(None, decoder.events(max(end - decoder.ring_events, 0), end))
        return [(decoder.birth(e), decoder.release(e)) for e in entries if not e.is_birth]

    def take_modules(self) -> list[Module]:
        return self._decoder.stacks.take_modules()

    def _is_overwritten(self, event: int) -> bool:
        try:
            return self._decoder.header().events - event > self._decoder.ring_events
        except PoireauError:
            return True

    def _align(self, live: SampleTable, meanwhile: list[Entry | None]) -> int:
        """Brings a table that changed as it was read to one moment. Returns the events before it.

        That moment is the first event still being written, where read_events will go on. The
        table may already show later ones, so those are undone.
        """
        cut = meanwhile.index(None) if None in meanwhile else len(meanwhile)
        done, undone = filter(None, meanwhile[:cut]), filter(None, reversed(meanwhile[cut:]))
        fates = {entry.id: (entry, entry.is_birth) for entry in done}
        fates |= {entry.id: (entry, not entry.is_birth) for entry in undone}
        live.discard(fates)
        for entry, is_live in fates.values():
            if is_live:
                live.add(self._decoder.birth(entry))
        return cut


def _at_last_sign_of_life(ending: Ending, records: Records, entries: list[Entry]) -> Ending:
    """A killed process leaves no time of death."""
    times = [ending.time or 0.0, *(entry.time for entry in entries)]
    times += (table.latest_time() or 0.0 for table in records.tables.values())
    times += (fault.time or 0 for fault in records.faults)
    return ending._replace(time=max(times))
