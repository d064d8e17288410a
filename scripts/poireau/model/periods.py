"""The periods that a heap has been sampled at. The longest bounds what can have gone unseen."""

from collections.abc import Iterable
from math import inf
from typing import NamedTuple


class PeriodUse(NamedTuple):
    period: int
    smallest_block: int = 0  # that it applied to
    until: float = inf


def longest(uses: Iterable[PeriodUse], *, size: float = inf, since: float = -inf) -> int:
    """For blocks of up to `size`; 0 if none is known."""
    return max((u.period for u in uses if u.smallest_block <= size and u.until >= since), default=0)
