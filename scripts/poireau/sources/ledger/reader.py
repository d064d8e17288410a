"""Keeps one process's books in step with its ledger."""

import os
import time
from collections import defaultdict

from poireau.messages import PoireauError
from poireau.model.estimates import Amount, total, weigh
from poireau.model.events import (
    FAULT_KINDS,
    RECENT_FREES,
    Fault,
    Memory,
    Moment,
    Release,
    Sample,
    Turnover,
)
from poireau.model.heap import MAX_FAULTS, Heap
from poireau.sources.ledger import version1 as layout
from poireau.sources.ledger.access import Access
from poireau.sources.ledger.stacks import LedgerStacks
from poireau.system import procfs

MAX_RECORDS = 4_000_000
_LARGEST_BLOCK = 2**57
_Words = tuple[int, ...]


class Ledger:
    def __init__(self, heap: Heap, access: Access, *, with_perf: bool = False) -> None:
        self._heap = heap
        self.access = access
        self._header = header = layout.header(access.read, access.label)
        running = access.is_in_use()
        if running and access.pid is None:
            access.find_writer(header.pid)
        self._offset = procfs.clock_offset(access.pid) if access.pid else 0.0
        name = header.name.partition(b"\0")[0].decode(errors="backslashreplace") or None
        self.process = process = heap.process(header.image, None, name, header.period, "running")
        process.pid = access.pid or header.pid
        process.started = self._time(header.started)
        process.started_wall = header.started_wall / 1e9
        if header.file_error:
            process.warning = (
                f"POIREAU_LEDGER_DIR could not be used ({os.strerror(header.file_error % 4096)}), "
                "so the ledger will not outlive the process."
            )
        # With no stacks here, perf keeps the books and the table only checks them.
        self.is_second_to_perf = with_perf and bool(header.flags & layout.NO_STACKS)
        if header.flags & layout.NO_STACKS:
            process.warning = (
                "POIREAU_STACKS=0 is set, so only the events that perf saw have stacks."
            )
        self.synced = 0.0  # the books reflect every event before this time
        self._last_seen = process.started
        self._next_event = 0
        self._stalled_at: int | None = None
        self._stacks = LedgerStacks(access.read, heap.stacks, process.modules)
        self._torn = 0

    @property
    def events(self) -> int:
        return self._header.events

    def _time(self, nanoseconds: int) -> float:
        return nanoseconds / 1e9 - self._offset

    def _sample(self, words: _Words, period: int) -> Sample:
        """From an id, address, size, time and place."""
        identifier, address, size, born, place = words
        stack, weight = self._stacks.at(place), weigh(size, period)
        return Sample(
            self.process, identifier, address, size, weight, self._time(born), place >> 32, stack
        )

    def _event(self, words: _Words) -> Sample | Release:
        if words[0] == layout.ALLOCATE:
            return self._sample(words[2:7], self._header.period)
        identifier, address, size, _, _, freed, place = words[2:9]
        by_realloc, stack = words[0] == layout.REALLOC, self._stacks.at(place)
        return Release(
            self.process,
            identifier,
            address,
            size,
            by_realloc,
            self._time(freed),
            place >> 32,
            stack,
        )

    def _ring(self, first: int, end: int) -> list[_Words | None]:
        found = layout.events(self.access.read, first, end)
        return [words if words and 0 < words[4] < _LARGEST_BLOCK else None for words in found]

    def glance(self) -> bool:
        """Reads the header alone. False if the ledger has gone."""
        now = time.monotonic()
        running = self.access.is_in_use()
        try:
            self._header = header = layout.header(self.access.read, self.access.label)
        except PoireauError:
            return False
        process = self.process
        process.declined = header.declined + header.unrecorded
        if running:
            self._last_seen = now
            if self.access.pid and (memory := procfs.memory(self.access.pid)):
                process.memory = Memory(*memory)
                process.name = procfs.name(self.access.pid) or process.name
        elif self.access.is_file:
            if header.flags & layout.ENDED:
                self._heap.end(process, "exited", self._time(header.ended))
            self._heap.end(process, "killed", self._last_seen)
        return True

    def follow(self) -> bool:
        """Applies the latest events. False if the ledger has gone."""
        began = time.monotonic()
        faults = self._header.faults
        if not self.glance():
            return False
        first, end = self._next_event, self._header.events
        if not 0 <= end - first <= layout.RING_EVENTS:
            return self._repair(max(end - first - layout.RING_EVENTS, 1))
        if self.process.is_over or self._header.faults != faults:
            return self.reload()
        ring = self._ring(first, end)
        whole = ring.index(None) if None in ring else len(ring)
        if whole < len(ring) and self._stalled_at == first + whole:  # its writer is not coming
            return self._repair(1)
        events = [self._event(words) for words in ring[:whole] if words]
        if not self.access.read(0, 1):
            return False
        self._heap.apply(events)
        self._next_event += whole
        self._stalled_at = self._next_event if whole < len(ring) else None
        self.synced = self.synced if whole < len(ring) else began
        return True

    def _repair(self, lost: int) -> bool:
        self._heap.lost_events += lost
        return self.reload()

    def reload(self) -> bool:
        """Reads the whole table. False, with the books as they were, if the ledger has gone."""
        began = time.monotonic()
        if not self.glance():
            return False
        first, was_over = self._header.events, self.process.is_over
        self._torn = 0
        samples, tallies, faults = self._scan()
        if not self.glance():
            return False
        if self.process.is_over != was_over:  # there will be no later look
            return self.reload()
        end = self._header.events
        oldest = max(end - layout.RING_EVENTS, 0)
        ring = self._ring(oldest, end)
        meanwhile = ring[first - oldest :] if first >= oldest else []
        if None in meanwhile and self._is_overwritten(first):
            meanwhile = []
        live = {words[1]: self._sample(words[1:4] + words[5:7], words[4]) for words in samples}
        self._next_event = first + self._align(live, meanwhile)
        if not self.access.read(0, 1):
            return False
        self._heap.restate(self.process, live)
        if not self.is_second_to_perf:
            self._take_tallies(tallies)
            self._take_recent([words for words in ring if words])
            self.process.faults = [self._fault(words) for words in faults[:MAX_FAULTS]]
        self._settle_end(live, ring)
        self.process.damaged = self._torn + self._stacks.damaged
        self.synced, self._stalled_at = began, None
        return True

    def _is_overwritten(self, event: int) -> bool:
        try:
            latest = layout.header(self.access.read, self.access.label).events
        except PoireauError:
            return True
        return latest - event > layout.RING_EVENTS

    def _align(self, live: dict[int, Sample], meanwhile: list[_Words | None]) -> int:
        """Brings a table that changed as it was read to one moment. Returns the events before it.

        That moment is the first event still being written, where `follow` will go on. The table
        may already show later ones, so those are undone.
        """
        cut = meanwhile.index(None) if None in meanwhile else len(meanwhile)
        done, undone = filter(None, meanwhile[:cut]), filter(None, reversed(meanwhile[cut:]))
        for words, is_live in (
            *((words, words[0] == layout.ALLOCATE) for words in done),
            *((words, words[0] != layout.ALLOCATE) for words in undone),
        ):
            if not is_live:
                live.pop(words[2], None)
            elif words[2] not in live:
                live[words[2]] = self._sample(words[2:7], self._header.period)
        return cut

    def _scan(self) -> tuple[list[_Words], list[_Words], list[_Words]]:
        """Samples, tallies and faults. Modules go straight to their table."""
        samples: list[_Words] = []
        tallies: list[_Words] = []
        faults: list[_Words] = []
        length = self._header.length
        if length > layout.RING_OFFSET and not self.access.read(length - 1, 1):
            self._torn += 1
        for count, (kind, offset, words) in enumerate(layout.records(self.access.read, length)):
            if count >= MAX_RECORDS:
                self.process.warning = f"Only the first {MAX_RECORDS:,} records were read."
                break
            if kind == layout.SAMPLE:
                if layout.is_whole(words) and 0 < words[3] < _LARGEST_BLOCK and words[4]:
                    samples.append(words)
                elif self.process.is_over:  # else it is being written
                    self._torn += 1
            elif kind == layout.TALLY:
                tallies.append(words)
            elif kind == layout.MODULE:
                self._stacks.add_module(words[0] & layout.LOW, offset)
            elif layout.is_whole(words) and words[0] & layout.LOW in FAULT_KINDS:
                faults.append(words)
        return samples, tallies, faults

    def _take_tallies(self, tallies: list[_Words]) -> None:
        header, process = self._header, self.process
        process.turnover = defaultdict(Turnover)
        process.peak = defaultdict(Amount)
        for tag, count, size, freed, freed_size, lifetime, peak, *at_peak in tallies:
            stack = self._stacks.at(tag)
            if freed:
                process.turnover[stack].freed.add_similar(freed, freed_size, header.period)
                process.turnover[stack].lifetime += lifetime / 1e6
            held, held_size = (
                at_peak if peak == header.peaks else (count - freed, size - freed_size)
            )
            if held > 0:
                process.peak[stack].add_similar(held, held_size, header.period)
        self._heap.highest_known = max(self._heap.highest_known, total(process.peak.values()).bytes)

    def _take_recent(self, ring: list[_Words]) -> None:
        self.process.recent.clear()
        for words in [words for words in ring if words[0] != layout.ALLOCATE][-RECENT_FREES:]:
            if isinstance(release := self._event(words), Release):
                self.process.recent.append((self._sample(words[2:7], self._header.period), release))

    def _fault(self, words: _Words) -> Fault:
        def moment(when: int, place: int) -> Moment:
            return Moment(self._time(when), place >> 32, self._stacks.at(place))

        tag, address, block, size = words[:4]
        accessed = moment(*words[9:11])
        return Fault(
            self.process,
            FAULT_KINDS[tag & layout.LOW],
            None,
            address,
            block,
            size,
            accessed.time,
            accessed,
            moment(*words[5:7]) if words[5] else None,
            moment(*words[7:9]) if words[7] else None,
        )

    def _settle_end(self, live: dict[int, Sample], ring: list[_Words | None]) -> None:
        """A killed process leaves no time of death, so its last sign of life stands for it."""
        process = self.process
        if process.ended is not None:
            times = [self._time(max(words[5], words[7])) for words in ring if words]
            times += (sample.time or 0 for sample in live.values())
            times += (fault.time or 0 for fault in process.faults)
            process.ended = max([process.ended, *times])
