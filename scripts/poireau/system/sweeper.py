"""Keeps the analyzer's own memory flat over a long run."""

import gc
import time
from collections.abc import Callable

_LEAST_PAUSE, _WORK_SHARE = 30.0, 0.001


class Sweeper:
    """Python collects only when objects pile up, so never in a steady state. But only a full
    collection empties its free lists, whose scattered entries keep whole arenas resident."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._due = clock() + _LEAST_PAUSE

    def sweep_if_due(self) -> None:
        began = self._clock()
        if began >= self._due:
            gc.collect()
            self._due = began + max(_LEAST_PAUSE, (self._clock() - began) / _WORK_SHARE)
