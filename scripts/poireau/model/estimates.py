"""From samples to unbiased totals and their intervals.

A block of s bytes is sampled with probability p = 1 - exp(-s/R). It stands for w = s/p bytes and
1/p objects, and adds s²(1-p)/p² = w(w-s) to the variance.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import expm1, log, sqrt
from statistics import NormalDist
from typing import NamedTuple

_Z, _TAIL = 1.959964, 0.025  # two-sided 95%
_READINGS = 10  # for each turnover
# A site of this many periods gets no sample one time in twenty.
UNSEEN_PERIODS = -log(0.05)


def weigh(size: float, period: int) -> float:
    return size / -expm1(-size / period)


class Estimate(NamedTuple):
    samples: int = 0
    sampled_bytes: int = 0
    bytes: int = 0
    bytes_low: int = 0
    bytes_high: int = 0
    objects: int = 0


@dataclass(slots=True)
class Amount:
    """A running sum of samples."""

    samples: int = 0
    sampled_bytes: int = 0
    bytes: float = 0.0
    variance: float = 0.0
    objects: float = 0.0
    step: float = 0.0  # the most that one more sample could add to the standard error

    def add(self, size: int, weight: float) -> None:
        self.samples += 1
        self.sampled_bytes += size
        self.bytes += weight
        self.variance += weight * (weight - size)
        self.objects += weight / size

    def add_similar(self, count: int, total_size: int, period: int) -> None:
        """For samples so close in size that their mean can stand for each."""
        if 0 < count <= total_size:
            size = total_size / count
            weight = weigh(size, period)
            variance = count * weight * (weight - size)
            self.merge(Amount(count, total_size, count * weight, variance, count * weight / size))

    def merge(self, other: "Amount") -> None:
        self.samples += other.samples
        self.sampled_bytes += other.sampled_bytes
        self.bytes += other.bytes
        self.variance += other.variance
        self.objects += other.objects
        if other.step > self.step:  # a call to max would double the time
            self.step = other.step

    def allow_for(self, period: int, size: float = 1) -> "Amount":
        """Blocks of this size may have come at that period, and drawn no sample."""
        if period and size:
            weight = weigh(size, period)
            self.step = max(self.step, sqrt(weight * max(weight - size, 0)))
        return self

    def estimate(self, period: int, freed: "Amount | None" = None) -> Estimate:
        """The gamma interval of Fay and Feuer (1997), which holds for few samples too.

        For a peak, give what was `freed`. Each turnover of the heap is a few fresh readings, and
        the highest of many lies further above the truth than one would.
        """
        low, high = 0.0, UNSEEN_PERIODS * max(period, self.step)
        if self.samples:
            # The upper limit allows for one more sample, as uncertain as any could have been.
            step = max(self.variance / self.bytes, sqrt(max(self.variance, 0) / self.samples))
            step = max(step, self.step)
            turnovers = freed.variance / self.variance if freed and self.variance > 0 else 0
            z = NormalDist().inv_cdf(_TAIL / (1 + _READINGS * turnovers)) if turnovers > 0 else -_Z
            low = max(_gamma_quantile(self.bytes, self.variance, z), self.sampled_bytes)
            high = _gamma_quantile(self.bytes + step, self.variance + step**2, _Z)
        return Estimate(
            self.samples,
            self.sampled_bytes,
            round(self.bytes),
            round(min(low, self.bytes)),
            round(high),
            round(self.objects),
        )


def total(amounts: Iterable[Amount]) -> Amount:
    result = Amount()
    for amount in amounts:
        result.merge(amount)
    return result


def _gamma_quantile(mean: float, variance: float, z: float) -> float:
    """By Wilson and Hilferty's cube-root approximation."""
    spread = max(variance, 0.0) / (9 * mean**2)
    return mean * max(1 - spread + z * sqrt(spread), 0.0) ** 3
