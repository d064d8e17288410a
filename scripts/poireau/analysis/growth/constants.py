"""Every number that a verdict depends on. docs/verdicts.md shows what is lost without each rule."""


class Rules:
    # The test, in floor.py.
    score = 2.9  # standard errors that a lone verdict needs
    margin = 1.5  # with this many more expected, it is found about nineteen times in twenty
    fall = 0.6  # the deepest fall counts as a standard error of this much of it
    steps = 4  # the fewest separate rises
    step_width = 0.12  # rises within this share of the whole are one step
    largest_step = 2.0  # no step counts for more than this many of the fourth largest
    least_kept = 0.2  # and at least this share of the gain must still count
    first_share = 0.55  # at most this much of the gain may come in the first quarter of the rise
    last_share = 0.1  # and at least this much must come in the last
    end_bias = 1.3  # beyond this many falls, since noise alone lifts the end of a floor
    fading = 1.4  # it is levelling off if each fifth gained this many times as much as the next
    patience = 3.5  # usual waits, after which the next step is overdue
    pause = 0.1  # but load may always stop for this share of the rise

    # Its windows.
    shrink = 0.8  # each is this much of the one before
    shortest_factor, shortest_power = 0.18, 0.6  # the shortest, from the uptime in seconds
    shortest_watched = 0.4  # or, for plain readings, this share of their time
    parts = 16  # readings of a level in each
    even = (0.1, 0.45)  # one gives the rate if its first quarter has such a share of the gain

    # Floors from samples, in readings.py.
    survivors_per_death = 7.0  # by bytes, among blocks that are older than the horizon
    longest_horizon = 0.4  # of the window
    longest_lifetime = 10  # in mean lifetimes, where all blocks are brief
    most_births = 96  # beyond this, evenly spaced ones stand for the rest
    outlier = 3.0  # times the usual error of a sample, beyond which its weight is scaled down
    turning = 0.7  # a level is a cache's if its blocks are younger than this many mean lifetimes
    level_steps = 6  # in place of `steps`, since a history's means show one step as two
    load = 0.05  # the standard error that changing load gives to bytes which are replaced

    # Several processes, in verdicts.py.
    same_age = 0.75  # those with this share of the oldest's age are judged with it
    brief_life = 0.25  # a life under this share of the longest says nothing of the long ones
    headroom = 1.5  # a young worker may fill up to this many times what settled ones hold
    gainer = 0.25  # a process with this share of the largest gain dates the growth
    unmatched = 0.7  # bytes freed that were never seen born, for each one held, suggest a cache

    # These only choose among the words for what is not growing.
    fewest_samples = 8
    exact = 0.1  # a relative error under which fewer samples will do
    doubtful_score, doubtful_lateness = 2.0, 1.5
    outliving = 2.0  # mean lifetimes; a cache's blocks are on average no older than one
    young = 0.05  # of the uptime
    bins, early_bins = 10, 2
    most = 0.8
