"""How often the 95% limits hold, in a real process whose period moves over a range of 512 to 1."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from random import Random
from statistics import fmean

from bench.harness import built, poireau, start, table
from poireau.analysis.grouping import Selection
from poireau.analysis.summary import summarize
from poireau.model.profile import Profile
from poireau.model.store import Store
from poireau.session.collect import snapshot
from poireau.sources.ledger import period
from poireau.units import KIB, MIB

_SITES, _PHASES, _PHASE_SECONDS = 40, 6, 0.03
_SHORTEST, _DOUBLINGS = 16 * KIB, 9
_RUNS = 200


def _live(seed: int) -> tuple[Profile, Counter[int], float]:
    """The report, the bytes of each size of block, and the gain a second in the second half."""
    random, truth, gains = Random(seed), Counter[int](), []
    sizes = [round(2 ** random.uniform(1, 11)) * _SITES * 4 + site for site in range(_SITES)]
    paces = [2 ** random.uniform(15, 21) for _ in sizes]
    doublings = [0, _DOUBLINGS, *(random.randint(0, _DOUBLINGS) for _ in range(_PHASES - 2))]
    settings = poireau("16K", POIREAU_SEED=str(seed + 1))
    with start([built("intervals")], settings) as host:

        def tell(lines: Iterable[str]) -> None:
            print(*lines, "", sep="\n", file=host.stdin, flush=True)
            if not (host.stdout and host.stdout.readline()):
                raise SystemExit("the host has died")

        tell([])
        for shift in random.sample(doublings, _PHASES):
            if header := period.header(host.pid):
                period.request(host.pid, header, _SHORTEST << shift)
            counts = [
                int(random.uniform(0, 2) * pace / size + random.random())
                for pace, size in zip(paces, sizes, strict=True)
            ]
            gained = {size: size * count for size, count in zip(sizes, counts, strict=True)}
            gains.append((time.monotonic(), sum(gained.values())))
            tell(f"{64 + site} {sizes[site]} {counts[site]}" for site in range(_SITES))
            truth.update(gained)
            time.sleep(_PHASE_SECONDS)
        snapshot.take(store := Store(), [host.pid], with_children=False)
    profile = summarize(store, Selection(), lambda stacks: {stack: stack for stack in stacks})
    [process], half = store.processes.values(), (profile.observed_seconds or 0) / 2
    middle = (process.started or 0) + half
    return profile, truth, sum(gain for when, gain in gains if when >= middle) / half


def _checks(seed: int) -> Iterator[tuple[str, bool]]:
    profile, truth, rate = _live(seed)
    seen = {site.blocks[0].size: site.estimate for site in profile.sites}
    for size, held in truth.items():
        if size in seen:
            yield "a site", seen[size].bytes_low <= held <= seen[size].bytes_high
        else:
            yield "a site with no sample", held <= (profile.unseen_bytes or 0)
    yield "the total", profile.estimate.bytes_low <= truth.total() <= profile.estimate.bytes_high
    yield "the bound on growth", rate <= (profile.growth_bytes_per_second_high or 0)


def outcomes(seeds: Iterable[int]) -> dict[str, list[bool]]:
    found = defaultdict(list)
    for seed in seeds:
        for name, holds in _checks(seed):
            found[name].append(holds)
    return found


def coverage() -> None:
    found = outcomes(range(_RUNS))
    rows = [[name, f"{len(each):,}", f"{fmean(each):.1%}"] for name, each in found.items()]
    title = f"Limits that hold, at periods of 16 KiB to {(_SHORTEST << _DOUBLINGS) // MIB} MiB"
    table(title, ["", "Tried", "Hold"], rows)
