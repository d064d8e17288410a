"""Follows a leak from a JavaScript function into the caller that V8 has inlined it in.

Node's map names only the function that was compiled. So the callee's stacks stop growing, and the
caller's take over.
"""

from collections.abc import Hashable, Iterable, Iterator

from poireau.model import blame
from poireau.model.course import Track
from poireau.model.process import Process
from poireau.model.stacks import Frame, Frames


def may_hide_callees(frame: Frame) -> bool:
    return frame.language == "javascript"


def callers(frames: Frames, lead: int) -> Iterator[tuple[Hashable, int]]:
    """The functions that the lead could come to be inlined in, each with its innermost index."""
    if frames and may_hide_callees(frames[lead]):
        outer = reversed(list(enumerate(frames))[lead + 1 :])
        yield from {blame.place(f): n for n, f in outer if may_hide_callees(f)}.items()


def midpoints(tracks: Iterable[Track]) -> dict[Process, float]:
    """When each process had made half of these live samples."""
    times: dict[Process, list[float]] = {}
    for track in tracks:
        times.setdefault(track.process, []).extend(track.births.times)
    return {process: sorted(each)[len(each) // 2] for process, each in times.items() if each}


def ceased_by(tracks: Iterable[Track], times: dict[Process, float]) -> bool:
    """Each process compiles by itself, so those that have not done so yet have no say."""
    known = [track for track in tracks if track.births.times and track.process in times]
    return bool(known) and all(track.births.times[-1] < times[track.process] for track in known)
