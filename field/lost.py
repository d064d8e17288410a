"""What `poireau why` calls lost in real programs, against what LeakSanitizer does.

Each program runs twice and gets the same requests, once under each tool. A site is known by the
offsets of its innermost frames.
"""

import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from math import sqrt
from pathlib import Path
from typing import NamedTuple

from field import subjects
from field.harness import Check
from field.reports import Json, profile
from field.subjects import SUBJECTS, Subject
from poireau.target import library, procfs
from poireau.units import counted, size_text
from tools.support import LIBRARY, ROOT, TrialError, wait_for

_PERIOD, _FRAMES = 2048, 4
_LARGE_BYTES, _LARGE_BLOCKS = 20 * _PERIOD, 10  # such a leak is sure to have many samples
_SECONDS_FOR_AS_MANY = 2  # under load, for as many requests again as came before
_NOT_THE_PROGRAM = re.compile(r"lib(?:c|stdc\+\+|lsan|poireau)\.so|plant\.so|ld-linux|vgpreload")
_LEAK = re.compile(r"irect leak of (\d+) byte\(s\) in (\d+) .*\n((?:@.*\n)+)")
_VALGRIND_LEAK = re.compile(
    r"(\d+) (?:\(.*\) )?bytes in (\d+) blocks are (?:definitely|indirectly) lost.*\n((?:.*0x.*\n)+)"
)
_VALGRIND = (
    "valgrind --leak-check=full --show-leak-kinds=definite,indirect --num-callers=24 --vgdb=no "
    "--show-below-main=yes --undef-value-errors=no --read-inline-info=no "
    "--soname-synonyms=somalloc=nouserintercepts"
)
_OPTIONS = (
    "symbolize=0:fast_unwind_on_malloc=0:malloc_context_size=24:leak_check_at_exit=0:"
    "stack_trace_format='@%m %o'"
)

Category = tuple[tuple[str, int], ...]


class _Ours(NamedTuple):
    idle: list[Json]  # without a pause, and with one
    busy: list[Json]
    requests: int
    seconds: float  # that the looks took


class _Theirs(NamedTuple):
    bytes: Counter[Category]
    blocks: Counter[Category]

    @property
    def large(self) -> list[Category]:
        many = (place for place, count in self.blocks.items() if count >= _LARGE_BLOCKS)
        return [place for place in many if self.bytes[place] >= _LARGE_BYTES]


def _place(frames: Iterable[tuple[str, int]]) -> Category:
    named = ((os.path.basename(os.path.realpath(module)), offset) for module, offset in frames)
    return tuple(frame for frame in named if not _NOT_THE_PROGRAM.match(frame[0]))[:_FRAMES]


def _sites(report: Json) -> Iterator[tuple[Category, Json]]:
    for site in report["sites"]:
        calls = (frame for frame in site["frames"] if not frame.get("inlined"))
        yield _place((f["module"] or "", f.get("address", 0)) for f in calls), site


def _lost(report: Json) -> Counter[Category]:
    """In bytes."""
    found: Counter[Category] = Counter()
    for place, site in _sites(report):
        found[place] += site["holding"]["lost_bytes"]
    return +found


def _ask(pid: int) -> list[Json]:
    return [profile("why", str(pid), *flags) for flags in ([], ["--pause"])]


def _make_requests(request: Callable[[int], None], numbers: range) -> None:
    for number in numbers:
        request(number)
    time.sleep(0.3)


def _under_poireau(subject: Subject, folder: Path, settings: dict[str, str]) -> _Ours:
    preload = f"{folder}/plant.so {LIBRARY}"
    settings = settings | {"LD_PRELOAD": preload, "POIREAU_SAMPLE_PERIOD_BYTES": str(_PERIOD)}
    with subjects.started(subject, folder, settings) as (pid, request):
        _make_requests(request, range(count := subject.requests))
        began, idle = time.monotonic(), _ask(pid)
        with ThreadPoolExecutor(1) as pool:
            busy = pool.submit(_ask, pid)
            while not busy.done():
                request(count)
                count += 1
                time.sleep(_SECONDS_FOR_AS_MANY / subject.requests)
        return _Ours(idle, busy.result(), count, time.monotonic() - began)


def _sanitizer_leaks(text: str, _: int) -> Iterator[tuple[Category, int, int]]:
    for size, count, stack in _LEAK.findall(text):
        frames = (line[1:].rpartition(" ") for line in stack.splitlines())
        yield _place((module, int(at, 16)) for module, _, at in frames), int(size), int(count)


def _valgrind_leaks(text: str, pid: int) -> Iterator[tuple[Category, int, int]]:
    files = sorted(library.mapped_files(procfs.mappings(pid)), reverse=True)
    for size, count, stack in _VALGRIND_LEAK.findall(text.replace(",", "")):
        calls = dict.fromkeys(int(address, 16) for address in re.findall(r" (0x\w+):", stack))
        mapped = (at for at in calls if at >= files[-1].start)  # argc can pass for a caller
        frames = ((next(file for file in files if file.start <= at), at) for at in mapped)
        yield _place((file.path, at - file.start) for file, at in frames), int(size), int(count)


def _under_checker(
    subject: Subject, folder: Path, settings: dict[str, str], ours: _Ours, *, is_valgrind: bool
) -> Iterator[_Theirs]:
    """What was lost when we looked at the idle host, and again after all the requests."""
    flag, log = folder / "check", folder / "leaks"
    settings = settings | {
        "LD_PRELOAD": f"{folder}/plant.so{'' if is_valgrind else ' liblsan.so.0'}",
        "LSAN_OPTIONS": f"{_OPTIONS}:log_path={log}",
        "PLANT_CHECK": str(flag),
    }
    wrapper = [*_VALGRIND.split(), f"--log-file={log}.%p"] * is_valgrind
    leaks_in = _valgrind_leaks if is_valgrind else _sanitizer_leaks
    with subjects.started(subject, folder, settings, wrapper) as (pid, request):
        log, done = log.with_suffix(f".{pid}"), 0
        for numbers in (range(subject.requests), range(subject.requests, ours.requests)):
            _make_requests(request, numbers)
            if is_valgrind and not numbers.start:  # a timer may have lost something too
                time.sleep(max(ours.seconds, subject.slowest_timer))
            flag.touch()
            wait_for(lambda: not flag.exists(), "the leak check")
            text, found = log.read_text() if log.exists() else "", _Theirs(Counter(), Counter())
            for place, size, count in leaks_in(text[done:], pid):
                found.bytes[place] += size
                found.blocks[place] += count
            done = len(text)
            yield found


def _no_false_loss(
    title: str, reports: list[Json], first: _Theirs, second: Callable[[], _Theirs]
) -> Check:
    """A stale pointer can hide a leak from any checker, so valgrind settles a dispute."""
    lost = set[Category]().union(*map(_lost, reports))
    disputed = lost - set(first.bytes)
    wrong = sorted(disputed and disputed - set(second().bytes))
    samples = sum(report["samples"] for report in reports)
    unknown = sum(site["holding"]["unknown"] for report in reports for site in report["sites"])
    seen = f"{counted(len(lost), 'site')} lost, {len(disputed)} of them left to valgrind"
    seen += f"; {unknown / samples:.1%} of {samples:,} samples unknown"
    seen += "".join(f"; not lost: {place}" for place in wrong[:3])
    return Check(f"{title}: no reachable site is called lost", not wrong, seen)


def _agreement(title: str, reports: list[Json], truth: _Theirs, tally: Counter[str]) -> Check:
    """Without a pause one large structure stays unknown, so those counts are judged together."""
    clear = truth.large
    whole, found = sum(truth.bytes[place] for place in clear), [_lost(report) for report in reports]
    running, paused = (sum(place in lost for place in clear) for lost in found)
    sizes = [sum(lost[place] for place in clear) for lost in found]
    tally.update(programs=1, sites=len(clear), running=running)
    seen = (
        f"of {counted(len(clear), 'site')} with {size_text(whole)}, {paused} with "
        f"{sizes[1] / whole:.0%} paused, and {running} with {sizes[0] / whole:.0%} running"
    )
    is_close = abs(sizes[1] - whole) < whole / 8 + 3 * sqrt(whole * _PERIOD)
    claim = f"{title}: LeakSanitizer's large leaks are lost"
    return Check(claim, paused == len(clear) and is_close, seen)


def _trial(name: str, tally: Counter[str], *, is_planted: bool) -> Iterator[Check]:
    title = f"{name}, {'with planted leaks' if is_planted else 'as it is'}"
    subject, settings = SUBJECTS[name], {"PLANT_LEAKS": "1"} if is_planted else {}
    with tempfile.TemporaryDirectory(prefix="poireau-") as directory:
        folder = Path(directory)
        build = ["cc", "-O2", "-shared", "-fPIC", f"{ROOT}/field/plant.c", f"-o{folder}/plant.so"]
        if subprocess.run(build, check=False).returncode:
            raise TrialError("field/plant.c did not compile")
        ours = _under_poireau(subject, folder, settings)
        check = partial(_under_checker, subject, folder, settings, ours)
        idle, busy = check(is_valgrind=False)
        valgrind = cache(lambda: list(check(is_valgrind=True)))
        yield _no_false_loss(f"{title}, idle", ours.idle, idle, lambda: valgrind()[0])
        yield _no_false_loss(f"{title}, under load", ours.busy, busy, lambda: valgrind()[1])
    if idle.large:
        yield _agreement(title, ours.idle, idle, tally)


def against_leak_sanitizer() -> Iterator[Check]:
    tally: Counter[str] = Counter()
    for name in SUBJECTS:
        for is_planted in (False, True):
            yield from _trial(name, tally, is_planted=is_planted)
    yield Check(
        "at least four programs had large leaks", tally["programs"] >= 4, str(tally["programs"])
    )
    seen = f"{tally['running']} of {tally['sites']}"
    held = tally["running"] >= 0.75 * tally["sites"]
    yield Check("three in four of those leaks are lost without a pause", held, seen)
