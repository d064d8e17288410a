"""Decides when a sample that nothing reached may be called lost.

A paused process is read at one moment, with its registers, so one scan settles it. A running one
can move a pointer past the scan, or keep it in a register, and each of those must be ruled out.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from poireau.model.events import Birth
from poireau.sources.pointers import origins
from poireau.sources.pointers.scan import Path, Progress, Scan
from poireau.target import pause

Paths = dict[int, Path | None]  # by the ids of samples; None for one that is lost
_PASSING = (origins.MOVED, origins.TORN, origins.UNPLACED)  # doubts that a fresh scan may clear
_SECOND_LOOKS, _LOOKING_SECONDS = 8, 1.0


class LiveBlocks(NamedTuple):
    """A process's live samples at some later moment."""

    addresses: dict[int, int]  # by id
    is_whole: bool  # else the tracked heap has other blocks too, as after a fork

    @property
    def occupied(self) -> Iterable[int] | None:
        return self.addresses.values() if self.is_whole else None


class Answer(NamedTuple):
    paths: Paths
    paused_seconds: float | None = None  # if the pause lasted for as long as the reading
    unread: int = 0  # bytes of shared memory


def _look_again(scan: Scan) -> None:
    """Once if nothing changes, and otherwise several times."""
    deadline = time.monotonic() + _LOOKING_SECONDS
    for look in range(_SECOND_LOOKS):
        if scan.gap or not scan.unreached() or (look and not scan.changed):
            return
        scan.look_again(only_changed=bool(look) and time.monotonic() > deadline)


def _unsettled(samples: Sequence[Birth], paths: Paths) -> list[int]:
    """Where pointers are seen to move, more may have moved unseen."""
    lost = [sample for sample in samples if not paths[sample.id]]
    still = Counter(sample.stack for sample in lost)
    moved = Counter(s.stack for s in samples if (p := paths[s.id]) and p.origin == origins.MOVED)
    return [sample.id for sample in lost if moved[sample.stack] >= still[sample.stack]]


def _combined(first: Path | None, second: Path | None) -> Path | None:
    """A sample is lost only if neither scan reached it."""
    if not first:
        return Path(origins.MOVED) if second else None
    return second if second and first.origin.kind == origins.DOUBT else first


def _freed(samples: Sequence[Birth], blocks: LiveBlocks) -> Paths:
    return {
        sample.id: Path(origins.FREED) for sample in samples if sample.id not in blocks.addresses
    }


def judge(
    pid: int,
    samples: Sequence[Birth],
    *,
    longest_pause: float | None,
    read_live_blocks: Callable[[], LiveBlocks],
    progress: Progress,
) -> Answer:
    """Raises OSError."""
    began, seconds = time.monotonic(), None
    if longest_pause is None:
        scan, blocks = Scan(pid, samples, pause.running_threads(pid), progress), read_live_blocks()
    else:
        with pause.paused(pid, longest_pause) as stop:
            scan = Scan(pid, samples, stop.threads or pause.running_threads(pid), progress)
            blocks = read_live_blocks()
            seconds = time.monotonic() - began if stop.has_lasted() else None
    scan.follow(blocks.occupied)
    if seconds is not None:
        return Answer(scan.paths() | _freed(samples, blocks), seconds, scan.unread)
    _look_again(scan)
    paths = scan.paths()
    if scan.changed and any(not path or path.origin in _PASSING for path in paths.values()):
        del scan  # The bounds of its blocks may have been torn, so a fresh one must agree.
        scan = Scan(pid, samples, pause.running_threads(pid), progress)
        scan.follow(read_live_blocks().occupied)
        _look_again(scan)
        paths = {n: _combined(paths[n], path) for n, path in scan.paths().items()}
    paths |= _freed(samples, read_live_blocks())
    paths |= dict.fromkeys(_unsettled(samples, paths), Path(origins.MOVED))
    doubted = scan.perhaps_in_registers({n for n, path in paths.items() if not path})
    paths |= {sample.id: Path(origins.REGISTERS) for sample in doubted}
    return Answer(paths, unread=scan.unread)
