"""Finds the processes whose last ledger ends in an exec, so that what they became went unseen."""

from collections.abc import Iterable
from typing import NamedTuple

from poireau.model.process import Process
from poireau.model.store import Store, Unseen


class _Image(NamedTuple):
    key: object
    name: str | None
    started: float
    replaced: float | None  # when


class Execs:
    def __init__(self) -> None:
        self._latest: dict[int, _Image] = {}  # by pid
        self._last_forks: dict[object, float] = {}  # by the parent's image

    def note(self, processes: Iterable[Process]) -> None:
        for process in processes:
            pid, started = process.pid or 0, process.started_wall
            if started is None:
                continue
            if parent := process.lineage.parent_image:
                forked = process.started or 0.0
                self._last_forks[parent] = max(self._last_forks.get(parent, 0.0), forked)
            if process.state == "ended":  # in memory, so how it ended is not known
                self._latest.pop(pid, None)
            elif pid not in self._latest or started >= self._latest[pid].started:
                replaced = process.ended if process.source.is_replaced else None
                self._latest[pid] = _Image(process.key, process.name, started, replaced)

    def settle(self, store: Store) -> None:
        """Also clears a process that was caught before it had loaded the library.

        daemon() ends an image as exec does, but only daemon() forks afterwards.
        """
        for pid, image in self._latest.items():
            if image.replaced is None or self._last_forks.get(image.key, 0.0) >= image.replaced:
                store.unseen.pop(pid, None)
            else:
                store.unseen.setdefault(pid, Unseen("replaced", pid, image.name))
