"""Reads perf's text from a file or a pipe."""

import time

from poireau.messages import say
from poireau.model.process import Process
from poireau.model.store import Store
from poireau.session.collect.emitters import Emitters
from poireau.sources.files.inputs import Input
from poireau.sources.perf.text import PerfText
from poireau.sources.perf.values import Batch

_MOST_IDLE_PROCESSES = 4096
_PAUSE = 0.25


class Recording:
    """Aged by its own clock, which runs on while a pipe is silent."""

    delay = _PAUSE
    is_blind = False

    def __init__(self, store: Store, parser: PerfText, emitters: Emitters, source: Input) -> None:
        self.store = store
        self._parser = parser
        self._emitters = emitters
        self._source = source
        self._heard = time.monotonic()
        self._sweep_at = _MOST_IDLE_PROCESSES
        self.is_finished = False

    def descriptors(self) -> list[int]:
        return [self._source.fileno()]

    def seconds_to_wait(self) -> float:
        return 0.0 if self._source.is_ready() else _PAUSE

    def step(self, *, may_block: bool = False) -> None:
        if not may_block and not self._source.is_ready():
            return
        if data := self._source.read():
            self._heard = time.monotonic()
            self._apply(self._parser.feed(data))
        else:
            self._apply(self._parser.flush(final=True))
            self.store.now = self._parser.span and self._parser.span[1]
            self.is_finished = True
            if self._source.is_truncated:
                self.store.unparsed_lines += 1
                say(f"{self._source.label} is cut short or damaged; only its start was read.")

    def _apply(self, batch: Batch) -> None:
        store, span = self.store, self._parser.span
        if span:
            store.advance(span[0])
        store.apply(self._emitters.attribute(batch))
        if span:
            store.advance(span[1])
        if len(store.processes) > self._sweep_at:
            for process in [
                p for p in store.processes.values() if not p.malloc.live and not p.faults
            ]:
                self.retire(process)
            self._sweep_at = max(_MOST_IDLE_PROCESSES, 2 * len(store.processes))

    def settle(self) -> None:
        if time.monotonic() > self._heard + _PAUSE / 2:
            self._apply(self._parser.flush())
        if span := self._parser.span:
            self.store.now = span[1] + time.monotonic() - self._heard

    def take_ended(self) -> list[Process]:
        return []

    def retire(self, process: Process) -> None:
        self.store.retire(process)
        self._emitters.forget(process)
