"""Seeded sites of known kinds, for measuring how often the verdict is right from ages alone."""

from collections.abc import Callable
from random import Random

from poireau.analysis.growth import trends

# Each gives one survivor's birth, from 0 (the start) to 1 (now). `site` is fixed for the site.
Kind = Callable[[Random, float], float]


def _mixed(first: Kind, share: float, second: Kind) -> Kind:
    return lambda random, site: (first if random.random() < share else second)(random, site)


def _leak(random: Random, site: float) -> float:
    return random.random()


def _start_up(random: Random, site: float) -> float:
    return random.uniform(0, 0.01 + 0.14 * site)


def _pool(random: Random, site: float) -> float:
    return 1 - random.uniform(0, 0.01 + 0.09 * site)


def _burst(random: Random, site: float) -> float:
    return 0.1 + 0.8 * site + random.uniform(0, 0.08)


LEAKS: dict[str, Kind] = {
    "steady leak": _leak,
    "leak from halfway": lambda random, _: random.uniform(0.5, 1),
    "leak with a quarter in flight": _mixed(_pool, 0.25, _leak),
    "leak beside a start-up table": _mixed(_start_up, 0.25, _leak),
}
OTHERS: dict[str, Kind] = {
    "start-up table": _start_up,
    "one-off load": _burst,
    "two loads": _mixed(_burst, 0.5, lambda random, site: _burst(random, site * 7 % 1)),
    "first-in, first-out cache": lambda random, site: 1 - random.uniform(0, 0.02 + 0.23 * site),
    "randomly evicting cache": lambda r, site: max(1 - r.expovariate(1 / (0.02 + 0.13 * site)), 0),
    "start-up table and pool": _mixed(_start_up, 0.5, _pool),
    "grew, then stopped": lambda random, site: random.uniform(0, 0.2 + 0.5 * site),
}


def rates(kinds: dict[str, Kind], samples: int, sites: int) -> dict[str, float]:
    """The share of each kind's sites that are called growing."""

    def is_growing(kind: Kind, random: Random) -> bool:
        site = random.random()
        births = [trends.Birth(kind(random, site), 1.0) for _ in range(samples)]
        return bool(trends.judge(births).growing)

    return {
        name: sum(is_growing(kind, Random(f"{name} {n}")) for n in range(sites)) / sites
        for name, kind in kinds.items()
    }
