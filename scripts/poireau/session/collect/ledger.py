"""Keeps one process's books in step with its ledger."""

import os
from collections import defaultdict

from poireau.model.estimates import total
from poireau.model.events import Turnover
from poireau.model.process import Memory, Sample
from poireau.model.store import Store
from poireau.session import runtimes
from poireau.sources.ledger.access import Access
from poireau.sources.ledger.decoder import MAX_RECORDS, Records
from poireau.sources.ledger.reader import Reader, Reading
from poireau.target import procfs


class Ledger:
    """Each method that reads returns False, with the books as they were, once it has gone."""

    def __init__(self, store: Store, access: Access, *, with_perf: bool = False) -> None:
        self._store = store
        self.access = access
        self._lacking: set[str] = set()
        self._reader = Reader(access, store.stacks)
        self._is_introduced = False
        header = self._reader.header
        # Anyone can write a file with another's image, so it takes more than that to share books.
        known = store.processes.get(header.image)
        rest = (header.pid, header.started_wall)
        is_other = (
            known and known.started is not None and (known.own_pid, known.started_wall) != rest
        )
        key = (header.image, *rest) if is_other else header.image
        self.process = store.process(key, None, header.name, header.period, "running")
        # With no stacks here, perf keeps the books and the table only checks them.
        self.is_second_to_perf = with_perf and not header.has_stacks

    def _introduce(self) -> None:
        process, header, pid = self.process, self._reader.header, self.access.pid
        process.pid, process.own_pid = pid or header.pid, header.pid
        process.started, process.started_wall = header.started, header.started_wall
        process.owner = self.access.owner()
        process.has_file = self.access.is_file and not header.file_error
        process.parent_image, process.inherited_bytes = header.parent_image, header.inherited_bytes
        process.parent_pid = procfs.forked_from(pid) if pid else None
        if process.parent_pid and not header.parent_image:
            process.inherited_bytes = None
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
        """The books reflect every event before this time."""
        return self._reader.synced

    def read_header(self) -> bool:
        return self._take(self._reader.read_header())

    def follow(self) -> bool:
        return self._take(self._reader.read_events())

    def reload(self) -> bool:
        return self._take(self._reader.read_records())

    def _take(self, reading: Reading | None) -> bool:
        if not reading:
            return False
        store, process, pid = self._store, self.process, self.access.pid
        if not self._is_introduced:
            self._is_introduced = True
            self._introduce()
        header = reading.header
        process.period, process.declined = header.period, header.declined
        process.events = header.events
        process.is_replaced, process.is_bypassed = header.is_replaced, header.is_bypassed
        process.began_late = header.began_late
        process.anonymous_at_start = header.anonymous_at_start
        process.is_detached, process.has_gap = header.is_detached, header.has_gap
        process.children_without_file = header.children_without_file
        process.modules += reading.modules
        if reading.modules or reading.records:
            live = None if reading.ending else pid
            self._lacking |= runtimes.lacking_settings(process.modules, live)
        process.hints = runtimes.hints(reading.header, self._lacking)
        process.as_of = None if self.is_second_to_perf else reading.time
        if reading.ending:
            store.end(process, *reading.ending)
            process.ended_wall = header.started_wall + (process.ended or 0) - header.started
        elif pid and (memory := procfs.memory(pid)):
            process.memory = Memory(*memory)
            process.name = procfs.name(pid) or process.name
        store.lost_events += reading.lost_events
        store.apply((process, event) for event in reading.events)
        if reading.records:
            process.is_cut_short = reading.records.is_short
            self._take_records(reading, reading.records)
        return True

    def _take_records(self, reading: Reading, records: Records) -> None:
        store, process = self._store, self.process
        store.restate(process, records.live)
        process.damaged, process.missed_frees = reading.damaged, records.missed_frees
        if records.is_partial:
            process.warning = f"Only the first {MAX_RECORDS:,} records were read."
        if self.is_second_to_perf:
            return
        process.turnover = defaultdict(Turnover, records.turnover)
        process.peak, process.faults = records.peak, records.faults
        process.histories, process.holdings = records.histories, records.holdings
        store.highest_known = max(store.highest_known, total(records.peak.values()).bytes)
        process.recent.clear()
        process.recent += ((Sample(process, *birth), free) for birth, free in reading.recent_frees)
