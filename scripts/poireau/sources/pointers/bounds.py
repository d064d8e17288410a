"""The blocks of a heap in which only the samples have known bounds."""

from collections.abc import Sequence

import numpy as np

from poireau.allocators.blocks import Blocks
from poireau.model.events import Birth
from poireau.sources.pointers.areas import Area


def _capacity(size: int) -> int:
    """Of a slot in the tracked heap, all of which malloc_usable_size lets the host use."""
    size = max(size + -size % 16, 16)
    return size + -size % (1 << (size - 1).bit_length() - 3)


def slots(area: Area, samples: Sequence[Birth]) -> Blocks:
    """The area's samples, which are in order, and the stretches between them."""
    ends = (s.address + (max(s.size, 1) if area.origin else _capacity(s.size)) for s in samples)
    firsts = np.array([sample.address for sample in samples], np.int64) & -8
    lasts = np.minimum(
        np.fromiter(ends, np.int64) + 7 & -8, np.append(firsts[1:], area.end)[: len(firsts)]
    )
    starts = np.unique(np.concatenate(([area.start], firsts, lasts[lasts < area.end])))
    return Blocks(starts, unbounded=np.flatnonzero(~np.isin(starts, firsts)))
