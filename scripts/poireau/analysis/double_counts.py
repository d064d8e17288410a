"""Leaves out the native stacks whose memory is counted under another name."""

import re
from collections import defaultdict
from collections.abc import Iterable, MutableMapping
from functools import lru_cache

from poireau import runtimes
from poireau.analysis import sites
from poireau.analysis.sites import Group
from poireau.model.estimates import Amount, total
from poireau.model.process import Process
from poireau.model.stacks import Frames

_OWN_WORK = re.compile("|".join(runtime.own_work for runtime in runtimes.ALL))


@lru_cache(maxsize=65536)
def _is_own(function: str | None) -> bool:
    return bool(_OWN_WORK.match(function or ""))


def without_own(
    groups: list[Group], by_process: MutableMapping[Process, Amount]
) -> tuple[list[Group], dict[Process, float]]:
    """Takes out what runtimes allocate for our agents, and gives its bytes by process."""
    if not any(state.since for process in by_process for state in process.heaps.values()):
        return groups, {}
    kept = []
    own: defaultdict[Process, float] = defaultdict(float)
    theirs: defaultdict[Process, list[Amount]] = defaultdict(list)
    for group in groups:
        is_own = any(_is_own(frame.function) for frame in group.stack.frames)
        kept += [] if is_own else [group]
        for samples in group.shown:
            if is_own:
                own[samples[0].process] += sites.add_up(samples).bytes
            else:
                theirs[samples[0].process].append(sites.add_up(samples))
    if not any(group.is_summed for group in groups):
        by_process.update({process: total(theirs[process]) for process in own})
    return kept, own


def without_heaps(mappings: list[Group], processes: Iterable[Process]) -> list[Group]:
    """Takes out the mappings that hold a heap which is itself sampled."""
    sampled = {kind for process in processes for kind in process.heaps}

    def holds_a_heap(frames: Frames) -> bool:
        runtime = runtimes.of_frame(frames[0]) if frames else None
        is_sampled = runtime and any(heap.kind in sampled for heap in runtime.heaps)
        return bool(runtime and is_sampled and runtime.maps_its_heap(frames))

    return [group for group in mappings if not holds_a_heap(group.stack.frames)]
