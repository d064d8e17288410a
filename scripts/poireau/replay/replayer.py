"""Drives poireau-replay, the C program that reads traces and plays them."""

import glob
import os
import platform
import subprocess
from collections import defaultdict
from typing import NamedTuple

from poireau import allocators
from poireau.messages import PoireauError
from poireau.replay.results import Moment, Replay, Trial
from poireau.target import library
from poireau.units import counted

DEFAULT = allocators.DEFAULT.name
KNOWN = {each.name: each for each in allocators.ALL if each.library}
_REMEDIES = allocators.DEFAULT.remedies
_DIRECTORIES = (
    f"/usr/lib/{platform.machine()}-linux-gnu",
    "/usr/local/lib",
    "/usr/lib64",
    "/usr/lib",
)
_FUNCTIONS = (
    *("free", "malloc", "calloc", "realloc", "valloc", "pvalloc"),
    *("posix_memalign", "aligned_alloc", "memalign"),
)
_ENDS = {1: "is cut short", 2: "is damaged part of the way through"}


class Allocator(NamedTuple):
    name: str
    path: str | None  # None for libc's own


class Run(NamedTuple):
    seconds: float
    peak_rss_bytes: int
    final_rss_bytes: int
    library: str
    history: list[Moment]


def _installed(name: str) -> str | None:
    places = (sorted(glob.glob(f"{directory}/{KNOWN[name].library}")) for directory in _DIRECTORIES)
    return next((found[0] for found in places if found), None)


def choices() -> str:
    return ", ".join([DEFAULT, *_REMEDIES, *KNOWN])


def all_installed() -> list[Allocator]:
    others = [Allocator(name, path) for name in KNOWN if (path := _installed(name))]
    return [Allocator(name, None) for name in (DEFAULT, *_REMEDIES)] + others


def settings_of(name: str) -> str:
    """Empty unless it is a remedy for libc's own."""
    return " ".join(f"{key}={value}" for key, value in _REMEDIES.get(name, {}).items())


def allocator(name: str) -> Allocator:
    if name == DEFAULT or name in _REMEDIES:
        return Allocator(name, None)
    if name in KNOWN and not _installed(name):
        raise PoireauError(
            f"{name} is not installed. Run: sudo apt-get install {KNOWN[name].package}"
        )
    if name not in KNOWN and not os.path.isfile(name):
        raise PoireauError(f"{name} is no allocator. Use {choices()} or a library's path.")
    return Allocator(name, _installed(name) if name in KNOWN else os.path.abspath(name))


def _fields(output: bytes) -> defaultdict[str, list[str]]:
    fields = defaultdict(list)
    for line in os.fsdecode(output).splitlines():
        key, _, value = line.partition(" ")
        fields[key].append(value)
    return fields


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    return done.stderr.decode(errors="replace").strip()[-300:] or f"status {done.returncode}"


class Replayer:
    def __init__(self, path: str, label: str) -> None:
        self._program = str(library.own_file(library.REPLAYER))
        self._path = path
        self._environment = {k: v for k, v in os.environ.items() if k != "LD_PRELOAD"}
        try:
            command = [self._program, "summary", path]
            done = subprocess.run(command, capture_output=True, check=False)
        except FileNotFoundError as error:  # its loader
            raise PoireauError(f"replay needs {DEFAULT}. Run it on a system with that.") from error
        if done.returncode:
            raise PoireauError(f"{label} cannot be replayed: {_complaint(done)}. Record it again.")
        fields = _fields(done.stdout)
        counts = dict(zip(_FUNCTIONS, map(int, fields.pop("calls")[0].split()), strict=True))
        facts = {key: int(values[0]) for key, values in fields.items()}
        self._slots = facts["slots"]
        calls = sum(counts.values())
        problem = _ENDS.get(facts["end"])
        if facts["stopped_by"] and not problem:
            problem = f"stopped early ({os.strerror(facts['stopped_by'] % 4096)})"
        if not calls:
            raise PoireauError(
                f"{label} {problem or 'is empty'}, and has no call to replay. Record it again."
            )
        notes = (
            [f"The trace {problem}; this is its prefix of {counted(calls, 'call')}."]
            if problem
            else []
        )
        if facts["unknown_frees"]:
            skipped = counted(facts["unknown_frees"], "free")
            notes.append(f"Skipped {skipped} of blocks from before the trace, as after a fork.")
        by_function = {name: n for name, n in sorted(counts.items(), key=lambda c: -c[1]) if n}
        peak, final = facts["peak_live_bytes"], facts["final_live_bytes"]
        self.replay = Replay(calls, by_function, facts["threads"], peak, final, not problem, notes)

    def run(self, name: str, preload: str | None) -> Run:
        environment = self._environment | ({"LD_PRELOAD": preload} if preload else {})
        environment |= _REMEDIES.get(name, {})
        with subprocess.Popen(
            [self._program, "convert", self._path],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as converter:
            command = [self._program, "play", str(self._slots)]
            done = subprocess.run(
                command, stdin=converter.stdout, capture_output=True, env=environment, check=False
            )
        if done.returncode or converter.returncode:
            raise PoireauError(
                f"the replay under {name} failed: {_complaint(done)}. Leave it out with "
                "--allocator."
            )
        fields = _fields(done.stdout)
        loaded = fields["allocator"][0]
        if not (loaded == preload if preload else os.path.basename(loaded).startswith("libc.")):
            raise PoireauError(
                f"{name} was not loaded as the allocator: malloc came from {loaded}. Name a shared "
                "library for this machine that defines malloc."
            )
        points = (point.split() for point in fields["point"])
        return Run(
            float(fields["seconds"][0]),
            int(fields["peak_rss_bytes"][0]),
            int(fields["final_rss_bytes"][0]),
            loaded,
            [Moment(float(seconds), int(rss), int(live)) for seconds, rss, live in points],
        )


def trial(name: str, runs: list[Run]) -> Trial:
    def median(values: list[int]) -> int:
        return sorted(values)[len(values) // 2]

    runs = sorted(runs)
    middle = runs[len(runs) // 2]
    peak, final = (
        median([r.peak_rss_bytes for r in runs]),
        median([r.final_rss_bytes for r in runs]),
    )
    return Trial(
        name,
        middle.library,
        middle.seconds,
        runs[0].seconds,
        runs[-1].seconds,
        peak,
        final,
        middle.history,
    )
