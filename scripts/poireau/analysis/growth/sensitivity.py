"""How slow a leak the evidence could have shown, and how long a slower one takes to show.

A steady leak of n periods leaves about n samples, so its gain is sqrt(n) standard errors.
"""

from math import inf

from poireau.analysis.growth import floor
from poireau.analysis.growth.constants import Rules


def smallest_visible_bytes(period: float, comparisons: int = 1) -> float:
    return (floor.needed_score(comparisons) + Rules.margin) ** 2 * period


def slowest_visible_rate(period: float, seconds: float, comparisons: int = 1) -> float:
    """In bytes a second, for a leak at one frame that has run for all of `seconds`."""
    return smallest_visible_bytes(period, comparisons) / seconds if seconds > 0 else inf


def seconds_to_wait(rate: float, period: float, seconds: float, comparisons: int = 1) -> float:
    """Until a leak of `rate` bytes a second would show, if it has run for `seconds` already."""
    needed = smallest_visible_bytes(period, comparisons) / rate if rate > 0 else inf
    return max(needed - seconds, 0.0)
