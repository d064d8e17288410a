"""The words of a verdict, and the verdict from survivors' ages alone, for a ledger of version 1.

Births are counted in tenths of the time observed. Each story (a leak, a start-up table, a burst, a
cache) predicts a family of shapes for those counts, and Bayes' rule weighs the families.
docs/verdicts.md has the reasoning and the measured error rates.
"""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import product
from math import exp, lgamma, log
from operator import mul
from typing import NamedTuple

BINS = 10
FEWEST_SAMPLES = 8
# Real load is never as even as a model's, so more samples than this are no more convincing.
_MOST_EVIDENCE = 70
_GROWING_ODDS, _STEADY_ODDS = 0.75, 0.3
_STRAYS = 0.004  # the share of births that any shape allows anywhere
_CLUMPING = 0.12  # Dirichlet parameter of "a few bursts, anywhere"

GROWING, STOPPED, UNKNOWN, UNCLEAR = "growing", "stopped", "too few samples", "unclear"
STEADY, RECENT, LEVELLING = "steady", "recent", "levelling off"
MEANINGS = {
    GROWING: "has kept gaining, up to now",
    "start-up": "allocated early, and kept",
    "one-off": "allocated in bursts, and kept",
    STOPPED: "grew for a while, but not lately; so does a leak when the load stops",
    LEVELLING: "gains less and less, as a cache does when it is nearly full",
    STEADY: "its blocks are freed and replaced, as in a cache or pool",
    RECENT: "young: a cache, work in flight, or a leak that has only just begun",
    UNCLEAR: "the evidence fits a leak and a cache alike; look again later",
    UNKNOWN: "cannot tell; wait longer, or use a shorter period",
}


class Birth(NamedTuple):
    when: float  # from 0, the start of the observation, to 1, now
    pace: float  # the sample's weight over the seconds observed


class Frees(NamedTuple):
    """What history adds to ages."""

    samples: int
    mean_lifetime: float  # as a share of the time observed


class Verdict(NamedTuple):
    word: str
    growing: bool | None = None
    bytes_per_second: float | None = None
    seconds: float | None = None  # for which it has been growing


class _Shape(NamedTuple):
    logs: tuple[float, ...]
    prior: float
    start: float = 0.0  # for a leak, the span in which it is alone
    end: float = 1.0


def _even(start: float, end: float) -> list[float]:
    return [
        max(0.0, min(end, (i + 1) / BINS) - max(start, i / BINS)) / (end - start)
        for i in range(BINS)
    ]


def _decaying(lifetime: float) -> list[float]:
    heights = [exp(i / BINS / lifetime) for i in range(BINS)]
    return [height / sum(heights) for height in heights]


def _variants(shares: Sequence[float], prior: float, start: float = 0.0) -> Iterator[_Shape]:
    """A site may also hold blocks from start-up, in the first bin, and in flight, in the last."""
    first = ((0.0, 0.8), (0.25, 0.1), (0.55, 0.1))
    last = ((0.0, 0.6), (0.2, 0.15), (0.45, 0.15), (0.7, 0.1))
    for (early, early_odds), (late, late_odds) in product(first, last):
        mixed = [share * (1 - early) * (1 - late) for share in shares]
        mixed[0] += early * (1 - late)
        mixed[-1] += late
        logs = tuple(log(share * (1 - _STRAYS) + _STRAYS / BINS) for share in mixed)
        span = (max(start, 1 / BINS if early else 0), 1 - 1 / BINS if late else 1)
        yield _Shape(logs, prior * early_odds * late_odds, *span)


@cache
def _leaks() -> list[_Shape]:
    starts = {0.0: 0.45, 0.1: 0.08, 0.2: 0.07, 0.3: 0.07, 0.4: 0.07, 0.45: 0.05, 0.5: 0.13}
    starts |= {0.55: 0.05, 0.6: 0.03}
    return [s for start, odds in starts.items() for s in _variants(_even(start, 1), odds, start)]


@cache
def _others() -> list[_Shape]:
    spans = [(a / 10, b / 10) for b in range(1, 9) for a in range(b) if a == 0 or b - a <= 4]
    families = (
        (0.3, [_even(*span) for span in spans]),
        (0.25, [_even(start, 1) for start in (0.7, 0.75, 0.8, 0.85, 0.9)]),
        (0.35, [_decaying(lifetime) for lifetime in (0.04, 0.07, 0.1, 0.14, 0.2)]),
    )
    return [
        shape
        for odds, family in families
        for shares in family
        for shape in _variants(shares, odds / len(family))
    ]


def _bursts(counts: Sequence[float]) -> float:
    spread = sum(lgamma(count + _CLUMPING) - lgamma(_CLUMPING) for count in counts)
    return 0.1 * exp(spread + lgamma(BINS * _CLUMPING) - lgamma(sum(counts) + BINS * _CLUMPING))


@lru_cache(maxsize=4096)
def _leak_odds(observed: tuple[int, ...]) -> tuple[float, _Shape]:
    """The probability of a leak, and the leak that fits best."""
    # A crowd at either end must not drown a thin, steady stream between them.
    ceiling = max(12 * max(observed[1:-1]), 30)
    counts: list[float] = [min(count, ceiling) for count in observed]
    scale = min(1.0, _MOST_EVIDENCE / (sum(counts[1:-1]) + 1))
    counts = [count * scale for count in counts]

    def fit(shape: _Shape) -> float:
        return shape.prior * exp(sum(map(mul, counts, shape.logs)))

    fits = [fit(shape) for shape in _leaks()]
    leak, other = sum(fits), sum(map(fit, _others())) + _bursts(counts)
    return leak / (leak + other) if leak else 0.0, _leaks()[fits.index(max(fits))]


def steady_word(counts: Sequence[float]) -> str:
    most = 0.8 * sum(counts)
    if sum(counts[:2]) >= most:
        return "start-up"
    if counts[-1] >= 0.15 * sum(counts):
        return RECENT if sum(counts[-4:]) >= most else STEADY
    return "one-off" if sum(sorted(counts)[-3:]) >= most else STOPPED


def _turns_over(births: Sequence[Birth], frees: Frees) -> bool:
    """Whether blocks as old as the survivors are being freed, in earnest."""
    mean_age = 1 - sum(birth.when for birth in births) / len(births)
    return frees.samples >= 0.25 * len(births) and frees.mean_lifetime >= 0.5 * mean_age


def judge(births: Sequence[Birth], frees: Frees | None = None) -> Verdict:
    """The verdict's `seconds` is a share of the time observed."""
    if len(births) < FEWEST_SAMPLES:
        return Verdict(UNKNOWN)
    if frees and _turns_over(births, frees):
        return Verdict(STEADY, False, 0.0)
    counts = [0] * BINS
    for birth in births:
        counts[min(int(birth.when * BINS), BINS - 1)] += 1
    odds, leak = _leak_odds(tuple(counts)) if any(counts[1:-1]) else (0.0, None)
    if leak and odds >= _GROWING_ODDS:
        pace = sum(birth.pace for birth in births if leak.start <= birth.when <= leak.end)
        return Verdict(GROWING, True, pace / (leak.end - leak.start), 1 - leak.start)
    return Verdict(UNCLEAR) if odds > _STEADY_ODDS else Verdict(steady_word(counts), False, 0.0)
