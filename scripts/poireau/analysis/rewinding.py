"""Takes a process that has exited back to the moment before its runtime tore everything down.

An interpreter frees its modules' variables as it shuts down, and so hides what they kept. Each free
has a stack, so the teardown begins with the first one that came through such a function.
"""

import re
from collections.abc import Sequence

from poireau import runtimes
from poireau.model.estimates import Amount
from poireau.model.events import Birth, Release
from poireau.model.process import Process
from poireau.model.samples import Sample
from poireau.model.stacks import Namer

_OF_RUNTIMES = [runtime.teardown for runtime in runtimes.ALL if runtime.teardown]
_EXIT = r"exit|__run_exit_handlers"  # which runs static destructors


class Rewinder:
    def __init__(self, name: Namer, *, includes_exit: bool) -> None:
        self._name = name
        self._pattern = re.compile("|".join([*_OF_RUNTIMES, *[_EXIT] * includes_exit]))

    def _in_teardown(self, releases: Sequence[Release]) -> list[bool]:
        named = self._name({release.stack for release in releases})
        marked = {
            stack
            for stack, found in named.items()
            if any(self._pattern.fullmatch(frame.function or "") for frame in found.frames)
        }
        return [release.stack in marked for release in releases]

    def applies_to(self, process: Process) -> bool:
        return any(self._in_teardown([release for _, release in process.recent]))

    def rewind(self, process: Process, frees: Sequence[tuple[Birth, Release]]) -> bool:
        """`frees` are its last ones, in order. False if they may not reach back far enough."""
        marks = self._in_teardown([release for _, release in frees])
        if not any(marks):
            return True
        first, heap = marks.index(True), process.malloc
        began = frees[first][1].time or 0
        is_whole = first > 0 or len(frees) >= sum(t.freed.samples for t in heap.turnover.values())
        for birth, release in frees[first:]:
            if (birth.time or 0) < began:
                heap.live[birth.id] = Sample(process, *birth)
                size, weight, turnover = birth.size, birth.weight, heap.turnover[birth.stack]
                undone = Amount(-1, -size, -weight, -weight * (weight - size), -weight / size)
                turnover.freed.merge(undone)
                turnover.lifetime -= (release.time or 0) - (birth.time or 0)
                heap.histories.pop(birth.stack, None)  # it ends with the fall
        for sample in [each for each in heap.live.values() if (each.time or 0) >= began]:
            del heap.live[sample.id]
        process.ended = began
        return is_whole
