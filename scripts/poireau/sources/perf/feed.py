"""A live stream of events from perf, for as long as it takes, in flat memory."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence

from poireau.messages import say
from poireau.model.events import Event
from poireau.model.heap import Heap
from poireau.sources.perf import probes as perf_probes
from poireau.sources.perf.pipeline import Pipeline
from poireau.sources.perf.targets import Target
from poireau.sources.perf.text import PerfText
from poireau.sources.perf.tool import PerfError
from poireau.units import DEFAULT_PERIOD, MIB

_MOST_GROWTH = 32 * MIB  # of perf script, before a fresh one takes over
_QUICK_DEATHS, _QUICK_SECONDS = 3, 30
_SILENCE = 0.1


class PerfFeed:
    def __init__(
        self, heap: Heap, targets: Sequence[Target], pids: Callable[[], Sequence[int] | None]
    ) -> None:
        """`pids` gives the processes to attach to, or None for all. Closes the targets."""
        self._heap = heap
        self._pids = pids
        self.parser = PerfText(heap, DEFAULT_PERIOD, "running")
        self._pipelines: list[Pipeline] = []  # the one being read, then the one that takes over
        self._repeats_until = 0.0
        self._heard = self._started = time.monotonic()
        self._deaths = 0
        self._smallest = 0
        try:
            perf_probes.remove_stale()
            self._events = perf_probes.add_own(targets)
            self._start()
        except BaseException:
            with contextlib.suppress(PerfError):
                perf_probes.remove(perf_probes.own_group())
            raise
        finally:
            for target in targets:
                os.close(target.descriptor)

    def _start(self) -> None:
        """A process that ends as perf attaches to it makes perf give up, so try again."""
        for attempts_left in (2, 1, 0):
            pids = self._pids()
            if pids is not None and not pids:
                return
            try:
                self._pipelines.append(Pipeline(self._events, pids))
            except PerfError:
                if not attempts_left:
                    raise
            else:
                self._started = time.monotonic()
                return

    @property
    def is_running(self) -> bool:
        return bool(self._pipelines)

    def descriptors(self) -> list[int]:
        return [pipeline.fileno() for pipeline in self._pipelines[:1]]

    def is_busy(self) -> bool:
        return time.monotonic() < self._heard + 0.01

    def read(self) -> list[Event]:
        data = self._pipelines[0].read() if self._pipelines else None
        if data:
            self._heard = time.monotonic()
            events = self.parser.feed(data)
            if data.endswith(b"\n\n"):  # the end of a stack, so there is no need to wait for more
                events += self.parser.flush()
        elif data is None and (
            self.parser.awaits_frames or time.monotonic() < self._heard + _SILENCE
        ):
            return []
        else:
            events = self.parser.flush()
        fresh = [event for event in events if (event.time or 0) > self._repeats_until]
        if data == b"":
            self.parser.restart()
            self._pipelines.pop(0).close()
            self._repeats_until = self.parser.span[1] if self.parser.span else 0.0
            self._smallest = 0
            if not self._pipelines:
                self._recover()
        return fresh

    def _recover(self) -> None:
        if self._pids() == []:
            return
        quick = time.monotonic() < self._started + _QUICK_SECONDS
        self._deaths = self._deaths + 1 if quick else 1
        self._heap.lost_events += 1  # at the least
        self._heap.unrepaired_losses += 1
        try:
            if self._deaths > _QUICK_DEATHS:
                raise PerfError("perf keeps dying. Run `poireau doctor`.")
            say("perf has stopped; starting it again.")
            self._start()
        except PerfError as error:
            say(str(error))

    def tick(self) -> None:
        """To be called a few times a second."""
        if len(self._pipelines) != 1:
            return
        pipeline = self._pipelines[0]
        pipeline.ping()
        if self.parser.origins.starts < 200:
            return
        self.parser.origins.starts = 0
        self._smallest = self._smallest or pipeline.memory()
        if pipeline.memory() > self._smallest + _MOST_GROWTH:
            try:
                self._start()
            except PerfError:  # sudo may want a password by now
                self._smallest = pipeline.memory()
            else:
                pipeline.stop()

    def close(self) -> None:
        while self._pipelines:
            self._pipelines.pop().close()
        try:
            perf_probes.remove(perf_probes.own_group())
        except PerfError as error:
            say(f"{error} `poireau probes remove` clears what is left.")
