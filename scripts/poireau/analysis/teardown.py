"""A program that frees everything as it exits leaves no survivors to judge. Its history remains."""

from bisect import bisect_right
from math import sqrt

from poireau.analysis.sites import held_by
from poireau.model.process import Process

_BRIEFEST_LIFE = 1.0
_MOMENTS = (0.3, 0.6, 0.9)  # of its life


def growth_freed_at_exit(process: Process) -> float:
    """The height of a heap that rose until the end and was then mostly freed; otherwise 0."""
    started, ended = process.started, process.ended
    if (
        process.state != "exited"
        or started is None
        or ended is None
        or not process.malloc.histories
    ):
        return 0.0
    if ended - started < _BRIEFEST_LIFE:
        return 0.0
    levels = [0.0] * len(_MOMENTS)
    for histories in process.malloc.histories.values():
        for spans in (history.spans() for history in histories):
            starts = [span.start for span in spans]
            for n, share in enumerate(_MOMENTS):
                if index := bisect_right(starts, started + share * (ended - started)):
                    levels[n] += spans[index - 1].mean
    early, middle, late = levels
    rise = min(middle - early, late - middle)
    has_risen = rise > max(late / 20, 2 * sqrt(process.period * max(late - early, 0) / 2))
    return late if has_risen and held_by(process).bytes < (early + late) / 2 else 0.0
