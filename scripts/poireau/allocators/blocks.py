"""Where the blocks of a heap begin, in one piece of it. Needs numpy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
NONE = np.zeros(0, np.int64)


class Blocks(NamedTuple):
    """A block runs up to the next one."""

    starts: Array = NONE  # addresses, in order
    # Indexes into those, where -1 is the last block of an earlier piece.
    free: Array = NONE
    unbounded: Array = NONE  # stretches of any number of blocks
    caches: int = 0  # how many of the free ones are a thread's cache


Bounds = Callable[[int, Array], Blocks]  # takes the address and words of each piece in turn
