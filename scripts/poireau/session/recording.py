"""Reads perf's text from a file or a pipe."""

import time

from poireau.messages import say
from poireau.model.heap import Heap
from poireau.model.process import Process
from poireau.session.origins import Origins
from poireau.sources.files.inputs import Input
from poireau.sources.perf.text import PerfText
from poireau.sources.perf.values import Batch

_MOST_IDLE_PROCESSES = 4096
_PAUSE = 0.25


class Recording:
    """Aged by its own clock, which runs on while a pipe is silent."""

    delay = _PAUSE
    is_blind = False

    def __init__(self, heap: Heap, parser: PerfText, origins: Origins, source: Input) -> None:
        self.heap = heap
        self._parser = parser
        self._origins = origins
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
            self.heap.now = self._parser.span and self._parser.span[1]
            self.is_finished = True
            if self._source.is_truncated:
                self.heap.unparsed_lines += 1
                say(f"{self._source.label} is cut short or damaged; only its start was read.")

    def _apply(self, batch: Batch) -> None:
        heap, span = self.heap, self._parser.span
        if span:
            heap.advance(span[0])
        heap.apply(self._origins.attribute(batch))
        if span:
            heap.advance(span[1])
        if len(heap.processes) > self._sweep_at:
            for process in [p for p in heap.processes.values() if not p.live and not p.faults]:
                self.retire(process)
            self._sweep_at = max(_MOST_IDLE_PROCESSES, 2 * len(heap.processes))

    def settle(self) -> None:
        if time.monotonic() > self._heard + _PAUSE / 2:
            self._apply(self._parser.flush())
        if span := self._parser.span:
            self.heap.now = span[1] + time.monotonic() - self._heard

    def take_ended(self) -> list[Process]:
        return []

    def retire(self, process: Process) -> None:
        self.heap.retire(process)
        self._origins.forget(process)
