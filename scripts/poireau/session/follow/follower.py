"""The loop that follows a feed, and decides when to report: on a timer, a signal or an ending."""

import contextlib
import os
import select
import signal
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol
from weakref import WeakKeyDictionary

from poireau.analysis import sites
from poireau.analysis.growth.series import Window
from poireau.analysis.summary import chosen_processes
from poireau.messages import PoireauError, say
from poireau.model.process import Process
from poireau.model.samples import Sample
from poireau.render.text.full_report import FREES_ONLY
from poireau.session.config import FollowConfig
from poireau.session.reporter import Reporter
from poireau.sources.files.inputs import Input

OLD_AGE = 300.0
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT)
_ASKS = (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_PEAK_STEP, _PEAK_SETTLES = 1.25, 2.0
_ENDINGS_A_MINUTE = 10


class Feed(Protocol):
    @property
    def delay(self) -> float:
        """How long an event may take to arrive."""

    @property
    def is_finished(self) -> bool: ...

    @property
    def is_blind(self) -> bool: ...

    def descriptors(self) -> list[int]: ...
    def seconds_to_wait(self) -> float: ...
    def step(self) -> None: ...
    def settle(self) -> None: ...
    def take_ended(self) -> list[Process]: ...
    def retire(self, process: Process) -> None: ...


class Signals:
    """A handler only notes the signal and wakes the loop."""

    def __init__(self) -> None:
        self.pending: deque[tuple[int, float]] = deque(maxlen=64)
        self._wakeup, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in (*_STOPS, *_ASKS):
            signal.signal(
                number, lambda received, _: self.pending.append((received, time.monotonic()))
            )

    @contextlib.contextmanager
    def interrupting(self) -> Iterator[None]:
        """For a slow start, when there is nothing to report yet."""
        usual = {number: signal.signal(number, signal.default_int_handler) for number in _STOPS}
        try:
            yield
        finally:
            for number, handler in usual.items():
                signal.signal(number, handler)

    def await_input(self, source: Input) -> None:
        """There is nothing to report before the first byte, but Ctrl-C must work."""
        while not source.is_ready():
            if any(number in _STOPS for number, _ in self.pending):
                raise KeyboardInterrupt
            if self.pending:
                self.pending.clear()
                say("no event has arrived yet.")
            self.wait([source.fileno()], 60)

    def wait(self, descriptors: list[int], seconds: float) -> None:
        waiter = select.poll()
        for descriptor in (self._wakeup, *descriptors):
            waiter.register(descriptor, select.POLLIN)
        waiter.poll(seconds * 1000)
        with contextlib.suppress(BlockingIOError):
            os.read(self._wakeup, 256)


class Peaks:
    """Reports a peak once it has stood for a while, and only if it is well above the last."""

    def __init__(self, reporter: Reporter, least: int | None) -> None:
        self._reporter = reporter
        self._least = least
        self._reported = 0.0
        self._seen = (0.0, 0.0)  # a peak, and when we first saw it

    def _level(self) -> float:
        return max(self._reporter.store.peak_level, self._reporter.store.highest_known)

    def is_due(self) -> bool:
        level = self._level()
        if level != self._seen[0]:
            self._seen = (level, time.monotonic())
        if self._least is None or level < self._least or level <= _PEAK_STEP * self._reported:
            return False
        return time.monotonic() > self._seen[1] + _PEAK_SETTLES

    def report(self) -> bool:
        """False if there is no new peak that is high enough."""
        if self._least is None:
            return False
        profile = self._reporter.profile(replace(self._reporter.selection, view="peak"))
        is_news = (
            profile.estimate.bytes >= self._least and profile.estimate.bytes > self._reported + 1
        )
        self._reported = max(self._reported, self._level(), profile.estimate.bytes)
        if is_news:
            profile.occasion, profile.recent_frees = "high-water mark", []
            self._reporter.show(profile)
        return is_news


class Follower:
    def __init__(self, reporter: Reporter, config: FollowConfig) -> None:
        self._reporter = reporter
        self._every = config.every or float("inf")
        self._old_age = config.old_age
        self.peaks = Peaks(reporter, config.least_peak)
        self._dismissed: WeakKeyDictionary[Process, set[int]] = WeakKeyDictionary()
        self._endings: deque[float] = deque(maxlen=_ENDINGS_A_MINUTE)
        self.targets: list[int] = []
        self.has_reported_end = False

    def follow(self, feed: Feed, signals: Signals) -> bool:
        """False if a signal stopped it. The last report is the caller's."""
        next_report = time.monotonic() + self._every
        pending = signals.pending
        while not feed.is_finished:
            if feed.is_blind:
                raise PoireauError(
                    "perf has failed, and no ledger can be read. Run `poireau doctor`."
                )
            due = min(next_report, pending[0][1] + feed.delay) if pending else next_report
            signals.wait(
                feed.descriptors(), max(min(feed.seconds_to_wait(), due - time.monotonic()), 0)
            )
            feed.step()
            self._reporter.maintain()
            if feed.is_finished:
                break
            while pending and time.monotonic() >= pending[0][1] + feed.delay:
                number = pending.popleft()[0]
                feed.settle()
                if number in _STOPS:
                    return False
                self._answer(number)
            if time.monotonic() >= next_report:
                feed.settle()
                self._report_old("old samples")
                next_report = time.monotonic() + self._every
            if self.peaks.is_due() and not self._reporter.output.holds_one_report:
                self.peaks.report()
            self._report_ended(feed)
        return True

    def _is_dismissed(self, sample: Sample) -> bool:
        return sample.id in self._dismissed.get(sample.process, ())

    def _report_old(self, occasion: str) -> None:
        selection = replace(self._reporter.selection, min_age=self._old_age, with_emptied=False)
        hidden = self._is_dismissed if self._dismissed else None
        self._reporter.report(replace(selection, hidden=hidden), occasion)

    def _answer(self, number: int) -> None:
        reporter, store = self._reporter, self._reporter.store
        everything = replace(reporter.selection, min_age=0)
        if number == signal.SIGHUP:
            reporter.report(everything, "all live samples")
        elif number == signal.SIGUSR2:
            reporter.report(replace(everything, with_frees=True), FREES_ONLY)
        else:
            self._report_old("old samples, now dismissed")
            for process in store.processes.values():
                windows: sites.Windows = {process: Window(store.now or 0.0, 0.0)}
                self._dismissed[process] = {
                    sample.id
                    for sample in process.malloc.live.values()
                    if (age := sites.age(sample, windows)) is None or age >= self._old_age
                }

    def _report_ended(self, feed: Feed) -> None:
        """Gives a process that has ended its last report, though not in a flood."""
        ended = feed.take_ended()
        if not ended:
            return
        selection = replace(self._reporter.selection, min_age=0, processes=ended)
        notable = [
            p
            for p in chosen_processes(self._reporter.store, selection)
            if p.malloc.live or p.faults
        ]
        is_target = any(process.pid in self.targets for process in ended)
        has_room = (
            len(self._endings) < _ENDINGS_A_MINUTE or self._endings[0] < time.monotonic() - 60
        )
        if is_target or any(p.faults for p in notable) or (notable and has_room):
            self._endings.append(time.monotonic())
            self._reporter.report(selection, "a process has ended")
            self.has_reported_end |= is_target
        for process in ended:
            feed.retire(process)

    def finish(self, occasion: str | None, min_age: float) -> None:
        if not (self.peaks.report() and self._reporter.output.holds_one_report):
            self._reporter.report(replace(self._reporter.selection, min_age=min_age), occasion)
