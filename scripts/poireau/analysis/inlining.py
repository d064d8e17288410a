"""Follows a leak from a JavaScript function into the caller that V8 has inlined it in.

Node's map names only the function that was compiled. So the callee's stacks stop growing, and the
caller's take over, until V8 discards that code.
"""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator, Sequence

from poireau.analysis import blame
from poireau.analysis.growth.series import Track
from poireau.analysis.languages import Origin, origin
from poireau.model.process import Process
from poireau.model.stacks import Frame, Frames


def may_hide_callees(frame: Frame) -> bool:
    return frame.language == "javascript"


def is_nodes_own(frames: Frames) -> bool:
    """From a lead outwards. All of the user's functions may have been inlined in one of Node's."""
    return bool(frames) and may_hide_callees(frames[0]) and origin(frames[0]) >= Origin.STANDARD


def hiding_places(frames: Frames) -> Iterator[Hashable]:
    """From a lead outwards, the functions that may hold the code that is to blame."""
    suspects = frames if is_nodes_own(frames) else frames[:1]
    return map(blame.lead_key, filter(may_hide_callees, suspects))


def callers(frames: Frames, lead: int) -> Iterator[tuple[Hashable, int]]:
    """The functions that the lead could come to be inlined in, each with its innermost index."""
    if frames and may_hide_callees(frames[lead]) and not is_nodes_own(frames[lead:]):
        outer = reversed(list(enumerate(frames))[lead + 1 :])
        yield from {blame.lead_key(f): n for n, f in outer if may_hide_callees(f)}.items()


def is_akin(hidden: Frames, frames: Frames, lead: int) -> bool:
    """Whether a lead of the user's calls the function of Node's that leads `hidden`."""
    return is_nodes_own(hidden) and blame.lead_key(hidden[0]) in map(blame.lead_key, frames[:lead])


def births(tracks: Iterable[Track]) -> dict[Process, list[float]]:
    """When each process made these live samples, in order."""
    times: dict[Process, list[float]] = {}
    for track in tracks:
        times.setdefault(track.process, []).extend(track.births.times)
    return {process: sorted(each) for process, each in times.items() if each}


def _take_turns(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Whether they come in far fewer runs than two sources at work together would give."""
    runs = len({bisect_left(theirs, time) for time in ours})
    return runs <= max(len(ours) * len(theirs) / (len(ours) + len(theirs)) / 4, 1)


def alternate(tracks: Iterable[Track], others: dict[Process, list[float]]) -> bool:
    """Each process compiles by itself, so those that have not done so yet have no say."""
    known = [track for track in tracks if track.births.times and track.process in others]
    return bool(known) and all(_take_turns(t.births.times, others[t.process]) for t in known)
