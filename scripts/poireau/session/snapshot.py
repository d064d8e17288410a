"""Reads the ledgers of running processes once."""

import contextlib
from collections.abc import Sequence

from poireau.model.heap import Heap, Unseen
from poireau.session.ledgers import Ledgers
from poireau.session.survey import Survey
from poireau.system import library, procfs


def take(heap: Heap, pids: Sequence[int], *, with_children: bool) -> list[int]:
    """Returns the descendants that it left out."""
    ledgers = Ledgers(heap)
    for pid in pids:
        ledgers.require(pid)
    family = procfs.family(pids)
    Survey(heap, ledgers).take(family if with_children else pids)
    left_out = [] if with_children else [pid for pid in family if pid not in pids]
    for pid in left_out:
        with contextlib.suppress(OSError):
            if procfs.forked_from(pid) in pids or library.is_loaded(pid):
                heap.unseen[pid] = Unseen("children", pid, procfs.name(pid))
    return left_out
