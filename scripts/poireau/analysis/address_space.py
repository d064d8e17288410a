"""Turns a heap of address space, such as mappings, into one of resident bytes.

Each sample is scaled by the share of it that is resident, and a stack's past by the share that the
stack has now.
"""

from collections.abc import Iterator, Mapping, Sequence

from poireau import runtimes
from poireau.model.estimates import Amount
from poireau.model.events import Turnover
from poireau.model.history import Scaled
from poireau.model.process import Process
from poireau.model.samples import HeapState, Sample, by_stack
from poireau.model.stacks import Stack

_FULL = 0.9


def samples(process: Process) -> Iterator[Sample]:
    for kind, state in process.heaps.items():
        if runtimes.HEAPS[kind].is_address_space:
            yield from state.live.values()


def _share(some: Sequence[Sample], held: Mapping[int, int]) -> float:
    weighed = [sample for sample in some if sample.id in held]
    resident = sum(sample.weight * held[sample.id] / sample.size for sample in weighed)
    return resident / sum(sample.weight for sample in weighed) if weighed else 0.0


def _scaled(turnover: Turnover, share: float) -> Turnover:
    freed = turnover.freed
    size, variance = round(freed.sampled_bytes * share), freed.variance * share**2
    amount = Amount(freed.samples, size, freed.bytes * share, variance, freed.objects)
    return Turnover(amount, turnover.lifetime)


def resident(state: HeapState, held: Mapping[int, int] | None) -> tuple[HeapState, set[Stack]]:
    """Also gives the stacks that may still be filling up.

    `held` has resident bytes by sample id. A sample that it lacks is taken to be like the rest.
    """
    result, unfilled = HeapState(), set()
    for stack, some in by_stack(state.live.values()).items():
        share = 1.0 if held is None else _share(some, held)
        sizes = [(each, (held or {}).get(each.id, round(each.size * share))) for each in some]
        kept = {s.id: s._replace(size=n, weight=s.weight * n / s.size) for s, n in sizes if n}
        if kept:
            result.live.update(kept)
            result.turnover[stack] = _scaled(state.turnover.get(stack) or Turnover(), share)
            result.histories[stack] = [Scaled(h, share) for h in state.histories.get(stack, ())]
            unfilled |= {stack} if share < _FULL else set()
    return result, unfilled
