"""A live stream of events from perf, for as long as it takes, in flat memory."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence

from poireau.messages import say
from poireau.model.stacks import StackTable
from poireau.sources.perf import probes as perf_probes
from poireau.sources.perf.pipeline import Pipeline
from poireau.sources.perf.targets import Target
from poireau.sources.perf.text import PerfText
from poireau.sources.perf.tool import PerfError
from poireau.sources.perf.values import Batch, TaskStart
from poireau.units import DEFAULT_PERIOD, MIB

_MOST_GROWTH = 32 * MIB  # of perf script, before a fresh one takes over
_QUICK_DEATHS, _QUICK_SECONDS = 3, 30
_SILENCE = 0.1


class PerfFeed:
    def __init__(
        self,
        stacks: StackTable,
        targets: Sequence[Target],
        pids: Callable[[], Sequence[int] | None],
    ) -> None:
        """`pids` gives the processes to attach to, or None for all. Closes the targets."""
        self._pids = pids
        self._parser = PerfText(stacks, DEFAULT_PERIOD)
        self._pipelines: list[Pipeline] = []  # the one being read, then the one that takes over
        self._repeats_until = 0.0
        self._heard = self._started = time.monotonic()
        self.complete_until = self._started  # every earlier event has been read, or was lost
        self._deaths = 0
        self._task_starts = 0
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

    def read(self) -> Batch:
        data = self._pipelines[0].read() if self._pipelines else None
        if data:
            self._heard = time.monotonic()
            # After a stack or a mark there is no need to wait for more.
            batch = self._parser.feed(data, is_whole=data.endswith((b"\n\n", b" lost 0\n")))
        elif data is None and (
            self._parser.awaits_frames or time.monotonic() < self._heard + _SILENCE
        ):
            return Batch()
        else:
            batch = self._parser.flush()
        self.complete_until = max(self.complete_until, batch.complete_until)
        self._task_starts += sum(isinstance(item[1], TaskStart) for item in batch.items)
        batch.items = [
            item for item in batch.items if not item[0] or (item[1].time or 0) > self._repeats_until
        ]
        if data == b"":
            self._parser.restart()
            self._pipelines.pop(0).close()
            self._repeats_until = self._parser.span[1] if self._parser.span else 0.0
            self._smallest = 0
            if not self._pipelines and self._pids() != []:
                batch.lost_events += 1  # at the least
                batch.losses += 1
                self._recover()
        return batch

    def _recover(self) -> None:
        quick = time.monotonic() < self._started + _QUICK_SECONDS
        self._deaths = self._deaths + 1 if quick else 1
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
        if self._task_starts < 200:
            return
        self._task_starts = 0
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
