"""What can pass for a leak in a process that was attached to, and is none."""

from collections import defaultdict
from collections.abc import Sequence

from poireau.analysis.growth.series import Track
from poireau.analysis.sites import held_by
from poireau.model.process import Process
from poireau.units import MIB

_MOST_FOR_EACH_RESIDENT = 3  # new live bytes, for each byte by which the process has grown
_OUR_TABLES = 2 * MIB


def memory_gained(process: Process) -> int | None:
    """Anonymous resident bytes, since sampling began. None unless that was late."""
    if process.source.anonymous_at_start is None or not process.memory:
        return None
    return max(process.memory.anonymous - process.source.anonymous_at_start, 0)


def outruns_memory(process: Process, held: float) -> bool:
    """A full cache's new blocks are seen to come, and its old ones are not seen to go."""
    gained = memory_gained(process)
    return gained is not None and held > _MOST_FOR_EACH_RESIDENT * gained


def is_attach_artifact(tracks: Sequence[Track]) -> bool:
    """Whether most of what these hold may be no gain at all."""
    held: defaultdict[Process, float] = defaultdict(float)
    doubtful = 0.0
    for track in tracks:
        if track.misses_frees:
            doubtful += sum(track.births.weights)
        else:
            held[track.process] += sum(track.births.weights)
    total = doubtful + sum(held.values())
    for process, size in held.items():
        # Where a cache is turning over, a rise that our own tables explain vouches for nothing.
        is_turning = process.source.began_late and outruns_memory(process, held_by(process).bytes)
        if outruns_memory(process, size + _MOST_FOR_EACH_RESIDENT * _OUR_TABLES * is_turning):
            doubtful += size
    return doubtful > total / 2
