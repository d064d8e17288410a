"""Keeps what is stored of one process in step with its ledger."""

import os
from dataclasses import replace

from poireau import runtimes
from poireau.model.estimates import total
from poireau.model.events import Birth, Release
from poireau.model.heaps import MALLOC
from poireau.model.process import Lineage, Memory, Source
from poireau.model.samples import Packed, Sample
from poireau.model.store import Store
from poireau.runtimes import settings
from poireau.runtimes.base import Runtime
from poireau.sources.ledger.access import Access
from poireau.sources.ledger.decoder import MALLOC_NUMBER, MAX_RECORDS, Records
from poireau.sources.ledger.reader import Reader, Reading
from poireau.target import procfs


class Ledger:
    """Each method that reads returns False, with nothing changed, once it has gone."""

    def __init__(self, store: Store, access: Access, *, with_perf: bool = False) -> None:
        self._store = store
        self.access = access
        self._lacking: set[Runtime] = set()
        self._reader = Reader(access, store.stacks)
        self._is_introduced = False
        header = self._reader.header
        # Anyone can write a file with another's image, so that alone proves nothing.
        known = store.processes.get(header.image)
        rest = (header.pid, header.started_wall)
        is_other = (
            known
            and known.source.is_complete
            and (known.source.own_pid, known.started_wall) != rest
        )
        key = (header.image, *rest) if is_other else header.image
        self.process = store.process(key, None, header.name, header.period, "running")
        # With no stacks here, perf's events lead and the table only checks them.
        self.is_second_to_perf = with_perf and not header.has_stacks

    def _introduce(self) -> None:
        process, header, pid = self.process, self._reader.header, self.access.pid
        process.pid = pid or header.pid
        process.started, process.started_wall = header.started, header.started_wall
        process.source = Source(
            is_complete=True,
            has_history=False,
            owner=self.access.owner(),
            own_pid=header.pid,
            has_file=self.access.is_file and not header.file_error,
        )
        parent_pid = procfs.forked_from(pid) if pid else None
        inherited = None if parent_pid and not header.parent_image else header.inherited_bytes
        process.lineage = Lineage(header.parent_image, parent_pid, inherited)
        if header.file_error:
            process.warning = (
                f"POIREAU_LEDGER_DIR could not be used ({os.strerror(header.file_error % 4096)}), "
                "so the ledger will not outlive the process."
            )
        if not header.has_stacks:
            process.warning = (
                "POIREAU_STACKS=0 is set, so only the events that perf saw have stacks."
            )

    @property
    def events(self) -> int:
        return self._reader.header.events

    @property
    def synced(self) -> float:
        """The store reflects every event before this time."""
        return self._reader.synced

    def read_header(self) -> bool:
        return self._take(self._reader.read_header())

    def follow(self) -> bool:
        return self._take(self._reader.read_events())

    def reload(self) -> bool:
        return self._take(self._reader.read_records())

    def last_frees(self) -> list[tuple[Birth, Release]]:
        frees = self._reader.last_frees()
        self.process.modules += self._reader.take_modules()
        return frees

    def _take(self, reading: Reading | None) -> bool:
        if not reading:
            return False
        store, process, pid = self._store, self.process, self.access.pid
        if not self._is_introduced:
            self._is_introduced = True
            self._introduce()
        header = reading.header
        process.period, process.declined = header.period, header.declined
        process.modules += reading.modules
        if reading.modules and pid and not reading.ending:
            self._lacking |= settings.lacking(pid)
        process.source = replace(
            process.source,
            as_of=None if self.is_second_to_perf else reading.time,
            events=header.events,
            has_auto_period=header.has_auto_period,
            children_without_file=header.children_without_file,
            is_replaced=header.is_replaced,
            is_bypassed=header.is_bypassed,
            began_late=header.began_late,
            anonymous_at_start=header.anonymous_at_start,
            is_detached=header.is_detached,
            has_gap=header.has_gap,
            agent_bytes=header.agent_bytes,
            unsampled=tuple(
                (heap.kind, why)
                for number, why in header.unsampled
                for heap in runtimes.HEAPS.values()
                if heap.number == number
            ),
            hints=settings.hints(header.runtime_flags, self._lacking),
        )
        if reading.ending:
            store.end(process, *reading.ending)
            process.ended_wall = header.started_wall + (process.ended or 0) - header.started
        elif pid and (memory := procfs.memory(pid)):
            process.memory = Memory(*memory)
            process.name = procfs.name(pid) or process.name
        store.lost_events += reading.lost_events
        store.apply((process, event) for event in reading.events)
        if reading.records:
            self._take_records(reading, reading.records)
        return True

    def _take_records(self, reading: Reading, records: Records) -> None:
        store, process = self._store, self.process
        store.restate(process, records.tables[MALLOC_NUMBER])
        process.malloc.past_periods = records.periods
        process.source = replace(
            process.source,
            has_history=records.has_history and not self.is_second_to_perf,
            damaged=reading.damaged,
            is_cut_short=records.is_short,
        )
        if records.is_partial:
            process.warning = f"Only the first {MAX_RECORDS:,} records were read."
        if self.is_second_to_perf:
            return
        polled = {kind: state for kind, state in process.heaps.items() if state.polls}
        process.faults, process.heaps = records.faults, {MALLOC.kind: process.malloc, **polled}
        for heap in runtimes.HEAPS.values():  # one that we do not know is dropped
            if heap is MALLOC:
                process.malloc.take_totals(records.heaps[MALLOC_NUMBER])
            elif heap.number is not None and heap.number in {*records.heaps, *records.tables}:
                state = process.heaps[heap.kind] = records.heaps[heap.number]
                state.live = Packed(process, state, records.tables[heap.number])
        store.highest_known = max(store.highest_known, total(process.malloc.peak.values()).bytes)
        process.recent.clear()
        process.recent += ((Sample(process, *birth), free) for birth, free in reading.recent_frees)
