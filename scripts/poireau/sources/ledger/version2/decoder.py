"""Turns the words of a version 2 ledger into values."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Iterable
from math import inf
from operator import sub

from poireau.model import history
from poireau.model.estimates import Amount
from poireau.model.events import (
    FAULT_KINDS,
    MAX_FAULTS,
    Birth,
    Fault,
    Moment,
    Release,
    Turnover,
)
from poireau.model.periods import PeriodUse
from poireau.model.samples import Columns, HeapState
from poireau.model.stacks import NO_STACK, Stack, StackTable
from poireau.sources.ledger.decoder import MALLOC_NUMBER, MAX_RECORDS, Entry, Header, Read, Records
from poireau.sources.ledger.version2 import agents, layout
from poireau.sources.ledger.version2.layout import Words
from poireau.sources.ledger.version2.stacks import LedgerStacks

_ONE_OBJECT = 2**16
_HISTORY_HEAD = struct.Struct("<2Q")


def _amount(totals: Iterable[int]) -> Amount | None:
    """Totals that were read in mid-change, or are damaged, may make no sense, and count as none."""
    samples, sampled_bytes, weight, objects, low, high = totals
    if not 0 < samples <= sampled_bytes <= weight < 2**63:
        return None
    variance = min(max(high * 2**64 + low, 0), weight**2)
    return Amount(
        samples,
        sampled_bytes,
        float(weight),
        float(variance),
        max(objects / _ONE_OBJECT, float(samples)),
    )


class Version2:
    ring_events = layout.RING_EVENTS

    def __init__(self, read: Read, label: str, table: StackTable, clock_offset: float) -> None:
        self._read = read
        self._label = label
        self._clock_offset = clock_offset
        self.stacks = LedgerStacks(read, table)

    def _time(self, nanoseconds: int) -> float:
        return nanoseconds / 1e9 - self._clock_offset

    def header(self) -> Header:
        raw = layout.header(self._read, self._label)
        request = raw.requested_period
        heaps = agents.entries(self._read)
        is_leaving = request == layout.REQUEST_DETACH
        exhausted = max((entry.exhausted for entry in heaps.values()), default=0)
        return Header(
            version=raw.version,
            image=raw.image,
            pid=raw.pid,
            name=raw.name.partition(b"\0")[0].decode(errors="backslashreplace") or None,
            period=raw.period,
            started=self._time(raw.started),
            started_wall=raw.started_wall / 1e9,
            ended=self._time(raw.ended) if raw.flags & layout.ENDED else None,
            length=raw.length,
            events=raw.events,
            faults=raw.faults,
            peaks=raw.peaks,
            declined=raw.declined + raw.unrecorded,
            file_error=raw.file_error,
            has_stacks=not raw.flags & layout.NO_STACKS,
            is_replaced=bool(raw.flags & layout.REPLACED),
            has_auto_period=bool(raw.flags & layout.AUTO_PERIOD),
            began_late=bool(raw.flags & layout.LATE),
            is_bypassed=bool(raw.flags & layout.BYPASSED),
            runtime_flags=raw.flags,
            parent_image=raw.parent_image or None,
            inherited_bytes=raw.inherited_bytes,
            children_without_file=raw.children_without_file,
            requested_period=None if is_leaving else request or None,
            is_detached=is_leaving if request else bool(raw.flags & layout.DETACHED),
            has_gap=bool(raw.flags & layout.HAS_GAP),
            anonymous_at_start=raw.anonymous_at_start or None,
            agent_bytes=sum(entry.own_bytes for entry in heaps.values()),
            unsampled=tuple(
                (number, entry.why_unsampled)
                for number, entry in heaps.items()
                if entry.status != agents.SAMPLED
            ),
            exhausted=self._time(exhausted) if exhausted else None,
        )

    def records(self, header: Header, *, with_stacks: bool = True) -> Records:
        self.stacks.begin_reading()
        is_short = header.length > layout.RING_OFFSET and not self._read(header.length - 1, 1)
        heaps = agents.entries(self._read)  # before the table, so that its samples are settled
        # The table is copied first, so that it is read in as short a time as may be.
        scan = layout.scan(self._read, header.length)
        faults = [words for words in scan.faults if words[1] in FAULT_KINDS][:MAX_FAULTS]
        described = [self._fault(words) for words in faults]
        found = Records(described, is_short, scan.torn, is_partial=scan.count > MAX_RECORDS)
        found.periods = tuple(
            PeriodUse(period, smallest, self._time(end) if end else inf)
            for period, smallest, end in layout.periods(self._read)
        )
        if not with_stacks:
            self._take_samples_alone(found, scan)
            return found
        scan.stacks.reverse()
        while scan.stacks:  # so that the memory of each serves what is made from it
            self._take_stack(found, *scan.stacks.pop(), header.peaks)
        while scan.samples:
            reference, samples = scan.samples.popitem()
            stack = self.stacks.at(reference)
            found.torn += not stack  # a live sample's stack cannot give way
            cells = array("Q", samples)
            number = cells[5] >> layout.KIND_SHIFT  # all of a stack's are of one heap
            found.tables[number].extend(stack or NO_STACK, self._columns(cells))
        for number, entry in heaps.items():
            if number != MALLOC_NUMBER and entry.status == agents.SAMPLED:
                self._take_agent(found.heaps[number], entry)
        return found

    def _take_samples_alone(self, found: Records, scan: layout.Scan) -> None:
        by_heap: defaultdict[int, array[int]] = defaultdict(lambda: array("Q"))
        for samples in scan.samples.values():
            cells = array("Q", samples)
            by_heap[cells[5] >> layout.KIND_SHIFT] += cells
        for number, cells in by_heap.items():
            found.tables[number].extend(NO_STACK, self._columns(cells))

    def _take_agent(self, state: HeapState, entry: agents.Entry) -> None:
        state.period, state.collections = entry.period or None, entry.collections
        state.limit = entry.limit or None
        state.since, state.settled, state.exhausted = (
            self._time(time) if time else None
            for time in (entry.since, entry.settled, entry.exhausted)
        )

    def _columns(self, words: "array[int]") -> Columns:
        offset, periods = self._clock_offset, words[5::8]
        if max(periods) > layout.PERIOD_MASK:
            periods = array("Q", [period & layout.PERIOD_MASK for period in periods])
        return Columns(
            words[1::8],
            words[2::8],
            words[3::8],
            array("d", words[4::8].tolist()),
            array("d", [born / 1e9 - offset for born in words[6::8]]),
            array("Q", [place >> layout.REFERENCE_BITS for place in words[7::8]]),
            periods,
        )

    def _take_stack(self, found: Records, offset: int, words: Words, peaks: int) -> None:
        tag, generation, _, history_offset = words[:4]
        allocated, freed, lifetime, peak, then = (
            words[4:10],
            words[10:16],
            *words[16:18],
            words[18:],
        )
        if not allocated[0]:  # it has only freed
            return
        reference = generation << layout.CELL_BITS | offset // layout.CELL
        stack = self.stacks.at(reference)
        if not stack:
            found.torn += 1
            return
        state = found.heaps[(tag & layout.LOW) >> layout.STACK_KIND_SHIFT]
        if tag & layout.MISSED_FREE:
            state.missed_frees.add(stack)
        if gone := _amount(freed):
            state.turnover[stack].merge(Turnover(gone, lifetime / 1e6))
        held = _amount(then if peak == peaks else map(sub, allocated, freed))
        if held and state.peak.setdefault(stack, held) is not held:
            state.peak[stack].merge(held)
        if history_offset:
            self._take_history(state, stack, reference, history_offset)

    def _take_history(self, state: HeapState, stack: Stack, reference: int, offset: int) -> None:
        data = self._read(offset, _HISTORY_HEAD.size + history.SIZE)
        if len(data) < _HISTORY_HEAD.size + history.SIZE:
            return
        tag, owner = _HISTORY_HEAD.unpack_from(data)
        if tag >> 32 == layout.HISTORY and owner == reference:
            past = history.decode(data[_HISTORY_HEAD.size :], self._clock_offset)
            state.histories.setdefault(stack, []).append(past)

    def events(self, first: int, end: int) -> list[Entry | None]:
        self.stacks.begin_reading()
        return [
            Entry(w[1], w[0] >> 32 == layout.ALLOCATE, self._time(max(w[6], w[8])), w)
            if w and layout.is_block(w)
            else None
            for w in layout.events(self._read, first, end)
        ]

    def birth(self, entry: Entry) -> Birth:
        return self._birth(entry.words)

    def release(self, entry: Entry) -> Release:
        words = entry.words
        by_realloc = words[0] >> 32 == layout.REALLOC
        return Release(words[1], words[2], words[3], by_realloc, *self._moment(*words[8:10]))

    def _moment(self, when: int, place: int) -> Moment:
        stack = self.stacks.at(place) or NO_STACK
        return Moment(self._time(when), place >> layout.REFERENCE_BITS, stack)

    def _birth(self, words: Words) -> Birth:
        _, identifier, address, size, weight, period, born, place = words[:8]
        moment = self._moment(born, place)
        return Birth(identifier, address, size, weight, *moment, period & layout.PERIOD_MASK)

    def _fault(self, words: Words) -> Fault:
        kind, address, block, size = words[1:5]
        accessed = self._moment(*words[10:12])
        return Fault(
            FAULT_KINDS[kind],
            None,
            address,
            block,
            size,
            accessed.time,
            accessed,
            self._moment(*words[6:8]) if words[6] else None,
            self._moment(*words[8:10]) if words[8] else None,
        )
