"""Plays one trace under each allocator in turn."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from poireau.messages import PoireauError
from poireau.replay import replayer
from poireau.replay.results import Replay
from poireau.sources.files.inputs import Input
from poireau.target import library
from poireau.units import GIB, size_text

_LARGEST_UNPACKED = 64 * GIB


def _check_room(needed: int) -> None:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > 0.8 * memory:
        raise PoireauError(
            f"a replay would touch {size_text(needed)}, and this machine has {size_text(memory)}. "
            "Replay it on a larger one."
        )


def compare(path: str, allocator_names: Sequence[str], count: int) -> Replay:
    """With no names, every allocator that is installed."""
    names = dict.fromkeys(allocator_names)
    allocators = [replayer.allocator(name) for name in names] or replayer.all_installed()
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(contextlib.closing(Input(path)))
        if source.sniff() != "trace":
            raise PoireauError(
                f"{source.label} is not a trace. Make one with `poireau trace -o FILE -- CMD`."
            )
        player = replayer.Replayer(
            stack.enter_context(source.unpacked(_LARGEST_UNPACKED)), source.label
        )
        _check_room(player.replay.peak_live_bytes)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="poireau-"))
        preloads = {
            a.name: a.path and library.preloadable(Path(a.path), scratch) for a in allocators
        }
        # Interleaved, so that a slow spell of the machine falls on all alike.
        rounds = [{n: player.run(n, p) for n, p in preloads.items()} for _ in range(max(count, 1))]
    replay = player.replay
    replay.allocators = [replayer.trial(name, [runs[name] for runs in rounds]) for name in preloads]
    return replay
