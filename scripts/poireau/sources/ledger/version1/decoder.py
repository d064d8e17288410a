"""Turns the words of a version 1 ledger into values."""

from poireau.model.estimates import Amount, weigh
from poireau.model.events import FAULT_KINDS, MAX_FAULTS, Birth, Fault, Moment, Release
from poireau.model.samples import HeapState, SampleTable
from poireau.model.stacks import StackTable
from poireau.sources.ledger.decoder import MALLOC_NUMBER, MAX_RECORDS, Entry, Header, Read, Records
from poireau.sources.ledger.version1 import layout
from poireau.sources.ledger.version1.stacks import LedgerStacks

_LARGEST_BLOCK = 2**57
_Words = tuple[int, ...]


class Version1:
    ring_events = layout.RING_EVENTS

    def __init__(self, read: Read, label: str, table: StackTable, clock_offset: float) -> None:
        self._read = read
        self._label = label
        self._clock_offset = clock_offset
        self._period = layout.header(read, label).period  # which never changes
        self.stacks = LedgerStacks(read, table)

    def _time(self, nanoseconds: int) -> float:
        return nanoseconds / 1e9 - self._clock_offset

    def header(self) -> Header:
        raw = layout.header(self._read, self._label)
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
        )

    def records(self, header: Header, *, with_stacks: bool = True) -> Records:
        samples: list[_Words] = []
        tallies: list[_Words] = []
        faults: list[_Words] = []
        is_short = header.length > layout.RING_OFFSET and not self._read(header.length - 1, 1)
        torn, count = 0, 0
        for count, (kind, offset, words) in enumerate(layout.records(self._read, header.length)):
            if count >= MAX_RECORDS:
                break
            if kind == layout.SAMPLE:
                if layout.is_whole(words) and 0 < words[3] < _LARGEST_BLOCK and words[4]:
                    samples.append(words)
                else:
                    torn += 1
            elif kind == layout.TALLY:
                tallies.append(words)
            elif kind == layout.MODULE:
                self.stacks.add_module(words[0] & layout.LOW, offset)
            elif layout.is_whole(words) and words[0] & layout.LOW in FAULT_KINDS:
                faults.append(words)
        described = [self._fault(words) for words in faults[:MAX_FAULTS]]
        found = Records(described, is_short, torn, count >= MAX_RECORDS, has_history=False)
        births = (self._birth(words[1:4] + words[5:7], words[4]) for words in samples)
        found.tables[MALLOC_NUMBER] = SampleTable(births)
        found.heaps[MALLOC_NUMBER] = self._totals(tallies, header)
        return found

    def events(self, first: int, end: int) -> list[Entry | None]:
        return [
            Entry(w[2], w[0] == layout.ALLOCATE, self._time(max(w[5], w[7])), w)
            if w and 0 < w[4] < _LARGEST_BLOCK
            else None
            for w in layout.events(self._read, first, end)
        ]

    def birth(self, entry: Entry) -> Birth:
        return self._birth(entry.words[2:7], self._period)

    def release(self, entry: Entry) -> Release:
        kind, _, identifier, address, size, _, _, freed, place, _ = entry.words
        by_realloc = kind == layout.REALLOC
        return Release(identifier, address, size, by_realloc, *self._moment(freed, place))

    def _moment(self, when: int, place: int) -> Moment:
        return Moment(self._time(when), place >> 32, self.stacks.at(place))

    def _birth(self, words: _Words, period: int) -> Birth:
        identifier, address, size, born, place = words
        stack, weight = self.stacks.at(place), weigh(size, period)
        return Birth(
            identifier, address, size, weight, self._time(born), place >> 32, stack, period
        )

    def _totals(self, tallies: list[_Words], header: Header) -> HeapState:
        state = HeapState()
        for tag, count, size, freed, freed_size, lifetime, peak, *then in tallies:
            stack = self.stacks.at(tag)
            if freed:
                state.turnover[stack].freed.add_similar(freed, freed_size, header.period)
                state.turnover[stack].lifetime += lifetime / 1e6
            held, held_size = then if peak == header.peaks else (count - freed, size - freed_size)
            if held > 0:
                state.peak.setdefault(stack, Amount()).add_similar(held, held_size, header.period)
        return state

    def _fault(self, words: _Words) -> Fault:
        tag, address, block, size = words[:4]
        accessed = self._moment(*words[9:11])
        return Fault(
            FAULT_KINDS[tag & layout.LOW],
            None,
            address,
            block,
            size,
            accessed.time,
            accessed,
            self._moment(*words[5:7]) if words[5] else None,
            self._moment(*words[7:9]) if words[7] else None,
        )
