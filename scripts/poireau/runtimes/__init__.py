"""The language runtimes. Nothing outside this package names one."""

from functools import lru_cache

from poireau.model.heaps import MALLOC, MAPPINGS, THREADS
from poireau.model.stacks import Frame, Frames
from poireau.runtimes.base import Runtime
from poireau.runtimes.go import Go
from poireau.runtimes.java import Java
from poireau.runtimes.node import Node
from poireau.runtimes.php import Php
from poireau.runtimes.python import Python
from poireau.runtimes.ruby import Ruby
from poireau.system import files
from poireau.target import procfs
from poireau.target.components import Detector

ALL: tuple[Runtime, ...] = (Python(), Java(), Node(), Go(), Ruby(), Php())

BY_NAME = {runtime.name: runtime for runtime in ALL}
HEAPS = {h.kind: h for h in (MALLOC, MAPPINGS, THREADS, *(h for r in ALL for h in r.heaps))}
HEAP_FRAMES = {heap.frame: heap for runtime in ALL for heap in runtime.heaps}
detect = Detector(ALL)
_BY_LANGUAGE, _UNKNOWN = (
    {runtime.language: runtime for runtime in ALL if runtime.language},
    Runtime(),
)


_own_profiles = Detector(runtime for runtime in ALL if runtime.keeps_own_profile)


def profiling_itself(program: int | str) -> Runtime | None:
    """The runtime of a pid's program, or of a path, if it keeps its own profile. Raises OSError."""
    path = f"/proc/{procfs.live_thread(program)}/exe" if isinstance(program, int) else program
    with open(files.open_regular(path), "rb") as file:
        return next(iter(_own_profiles.in_file(file.fileno())), None)


def of_language(language: str | None) -> Runtime:
    return _BY_LANGUAGE.get(language or "", _UNKNOWN)


def collector_of(frames: Frames) -> Runtime | None:
    """The runtime whose objects own this stack's blocks from malloc, as they own its buffers."""
    runtime = of_language(next((frame.language for frame in frames if frame.language), None))
    return runtime if runtime.is_freed_by_collector(frames) else None


def of_heap(kind: str) -> Runtime:
    return next((r for r in ALL if any(heap.kind == kind for heap in r.heaps)), _UNKNOWN)


@lru_cache(maxsize=4096)
def _of_module(path: str, detected: str | None) -> Runtime | None:
    if detected is None:
        return next(iter(detect.by_name(path)), None)
    # One that has no file of its own is compiled into the user's program.
    return BY_NAME[detected] if detected in BY_NAME and BY_NAME[detected].files else None


def of_frame(frame: Frame) -> Runtime | None:
    """The runtime whose own file a native frame lies in."""
    return _of_module(frame.module, frame.runtime) if frame.module else None
