"""Leaves out the native stacks whose memory is counted under another name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from functools import lru_cache

from poireau import runtimes
from poireau.analysis import sites
from poireau.analysis.sites import Group
from poireau.model.estimates import Amount, total
from poireau.model.heaps import Heap
from poireau.model.process import Process
from poireau.model.profile import Profile
from poireau.model.stacks import Frames, Stack
from poireau.runtimes.base import Runtime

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


def _heaps_mapped_by(frames: Frames, present: Iterable[Runtime]) -> Sequence[Heap]:
    own = (r for r in present if frames and (not r.files or r is runtimes.of_frame(frames[0])))
    return next((runtime.heaps for runtime in own if runtime.maps_its_heap(frames)), ())


def without_heaps(
    mappings: Iterable[Group], processes: Iterable[Process], profile: Profile
) -> Iterator[Group]:
    """Takes out the mappings that hold a heap which is itself sampled.

    Of a heap that keeps no past, they are the only history. So until one of its lines is seen to
    grow they stay, under its name.
    """
    sampled = {kind for process in processes for kind in process.heaps}
    present = [each for each in runtimes.ALL if any(heap.kind in sampled for heap in each.heaps)]
    growing = {finding.kind for finding in profile.growing}
    for group in mappings:
        if not (heaps := _heaps_mapped_by(group.stack.frames, present)):
            yield group
        elif not any(heap.has_births or heap.kind in growing for heap in heaps):
            group.stack = Stack((heaps[0].frame,))
            yield group
