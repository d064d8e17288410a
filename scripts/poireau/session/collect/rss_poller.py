"""Keeps the breakdown of each running process's RSS fresh, within a budget of CPU."""

import contextlib
import time
from collections.abc import Iterable

from poireau.analysis import address_space
from poireau.model.process import Process
from poireau.sources.memory import census
from poireau.target import procfs

SECONDS = 1.0  # for one report
_SHARE = 0.02  # of a core, in a follower
_CREDIT = 0.1  # seconds that a follower may be ahead of its share
_LEAST_EACH = 0.05
_SETTLED = 1.0  # an age at which a first look is worth its cost


class RssPoller:
    def __init__(self) -> None:
        self.seconds = SECONDS
        self._paid_until = 0.0

    def refresh(self, processes: Iterable[Process]) -> None:
        """The stalest come first, so that a large family is covered over several reports."""
        now = time.monotonic()
        may_repeat = now + _CREDIT / _SHARE >= self._paid_until
        running = (p for p in processes if p.state == "running" and p.memory)
        due = sorted(
            (p for p in running if may_repeat or not p.rss.looked), key=lambda p: p.rss.looked
        )
        began = time.thread_time()
        for index, process in enumerate(due):
            left = self.seconds - (time.thread_time() - began)
            if left <= 0:
                break
            self._look(process, max(left / min(len(due) - index, 4), _LEAST_EACH))
        self._paid_until = max(self._paid_until, now) + (time.thread_time() - began) / _SHARE

    def expire(self) -> None:
        """Lets the next refresh look again, whatever the last one cost."""
        self._paid_until = 0.0

    def take_baselines(self, processes: Iterable[Process]) -> None:
        """A follower's first report can then say what has grown."""
        now = time.monotonic()
        if now >= self._paid_until:
            self.refresh(
                p for p in processes if not p.rss.looked and now > (p.started or 0) + _SETTLED
            )

    @staticmethod
    def _look(process: Process, seconds: float) -> None:
        process.rss.looked = time.monotonic()
        samples = list(address_space.samples(process))
        with contextlib.suppress(OSError):
            look = census.take(process.pid or 0, seconds, samples)
            if any(look.resident.values()) and procfs.task(process.pid or 0):
                process.rss.first_breakdown = process.rss.first_breakdown or look
                process.rss.breakdown = look
