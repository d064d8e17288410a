"""Every number that a verdict depends on. docs/verdicts.md says how they were chosen."""

from typing import NamedTuple


class _Test(NamedTuple):
    score: float = 3.0  # standard errors that a lone verdict needs
    margin: float = 1.5  # and this many more, to be found nineteen times in twenty
    fall: float = 0.6  # the deepest fall counts as a standard error of this much of it
    steps: int = 4  # the fewest separate rises
    step_width: float = 0.1  # rises within this share of the whole are one step
    largest_step: float = 2.0  # no step counts for more than this many of the fourth largest
    least_kept: float = 0.2  # and at least this share of the gain must still count
    last_share: float = 0.12  # of the gain must come in the last quarter of the rise
    end_bias: float = 1.5  # beyond this many falls, since noise alone lifts the end of a floor
    patience: float = 3.5  # usual waits, after which the next step is overdue
    pause: float = 0.1  # but load may always stop for this share of the rise
    even: tuple[float, float] = (0.1, 0.45)  # a first quarter with such a share is like the rest
    parts: int = 24  # readings of a level in a window
    shrink: float = 0.8  # each window is this much of the one before
    shortest_factor: float = 0.18  # the shortest window is this times a power of the uptime
    shortest_power: float = 0.6
    shortest_unaided: float = 0.4  # or this share of the time, where nothing tells of lifetimes


TEST = _Test()
