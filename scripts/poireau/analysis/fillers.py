"""With no scan, ranks the line that fills a container before the lines whose objects it keeps.

A runtime with free lists charges a kept object to whichever line first allocated its memory. The
container's own table cannot go astray like that: it is allocated anew whenever it is enlarged.
"""

from collections.abc import Sequence
from math import fsum

from poireau import runtimes
from poireau.analysis import blame
from poireau.analysis.candidates import Candidate, Judge, Member, began_together
from poireau.model.samples import column
from poireau.runtimes.base import Runtime

_SMALLEST_TABLE = 4096
_LATEST = 0.6  # of the time. A table that doubles was enlarged in the latest half of steady growth
_OBJECTS_A_BYTE = 8  # that the entries of a table can be thought to keep
_FEW = 0.1


def _runtime(candidate: Candidate) -> Runtime | None:
    """Only if it has free lists. What an extension allocates for itself is another matter."""
    frames = candidate.members[0].frames
    runtime = runtimes.of_language(frames[0].language if frames else None)
    if candidate.is_holder or not runtime.recycled_sizes:
        return None
    is_native = blame.native(candidate.groups[0].stack.frames) and not _is_recycled(candidate)
    return None if is_native else runtime


def _table(candidate: Candidate) -> int:
    """The size of a block that has lately replaced smaller ones from its stack, or zero."""
    largest = 0
    for group in candidate.groups:
        freed = group.turnover.freed
        for samples, track in ((s, t) for s in group.shown for t in group.tracks):
            if samples[0].process is track.process and freed.samples:
                sizes = column(samples, "size")
                size, time = max(sizes), column(samples, "time")[sizes.index(max(sizes))] or 0
                is_alone = sum(2 * each > size for each in sizes) <= 2
                is_late = track.window.end - time < _LATEST * track.window.seconds
                has_grown = size / 4 < freed.bytes and freed.bytes / freed.objects < 0.75 * size
                if size >= _SMALLEST_TABLE and is_alone and is_late and has_grown:
                    largest = max(largest, size)
    return largest


def sure_bytes(member: Member) -> float:
    """Those of its bytes that cannot have gone to another line through a free list."""
    frames = member.frames
    recycled = runtimes.of_language(frames[0].language if frames else None).recycled_sizes
    return fsum(
        weight
        for samples in member.group.shown
        for size, weight in zip(column(samples, "size"), column(samples, "weight"), strict=True)
        if size not in recycled
    )


def _is_recycled(candidate: Candidate) -> bool:
    return sum(map(sure_bytes, candidate.members)) < _FEW * candidate.held


def _may_keep(table: int, candidate: Candidate) -> bool:
    return _OBJECTS_A_BYTE * table >= sum(group.amount.objects for group in candidate.groups)


def rank(judge: Judge, ranked: Sequence[Candidate]) -> list[Candidate]:
    """Takes the most urgent first, and changes only which of them comes first."""
    first = ranked[0] if ranked and ranked[0].verdict.growing else None
    if not first or not (runtime := _runtime(first)) or _table(first):
        return list(ranked)
    kin = [each for each in ranked[1:] if _runtime(each) is runtime]
    fillers = [each for each in kin if _may_keep(_table(each), first)]
    growing = [each for each in kin if each.verdict.growing]
    growing = [each for each in growing if began_together(each.verdict, first.verdict)]
    is_recycled = _is_recycled(first)
    better = [each for each in growing if any(each is filler for filler in fillers)]
    if is_recycled and not better and len(fillers) == 1:  # its table alone shows no growth
        members = fillers[0].members + first.members
        joined = Candidate(members, first.verdict, judge.candidate(members).series)
        return [joined, *(each for each in ranked[1:] if each is not fillers[0])]
    if is_recycled and not better:
        better = [e for e in growing if not _is_recycled(e) and e.held > _FEW * first.held]
    leader = next(iter(better), first)
    return [leader, *(each for each in ranked if each is not leader)]
