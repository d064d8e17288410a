"""How often findings are right, on the lives that shapes.cc draws at random."""

import re
import subprocess
from collections import Counter
from functools import cache
from itertools import product
from math import inf
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

from bench.harness import scratch, table
from poireau.analysis import sites
from poireau.analysis.grouping import Selection
from poireau.analysis.growth import readings
from poireau.analysis.growth.constants import Rules
from poireau.analysis.growth.series import LiveSeries, Track, Window
from poireau.analysis.growth.verdicts import judge
from poireau.analysis.summary import summarize
from poireau.model import history
from poireau.model.estimates import Amount
from poireau.model.events import Birth, Turnover
from poireau.model.process import Source
from poireau.model.profile import Profile
from poireau.model.stacks import Frame
from poireau.model.store import Store
from tools.support import ROOT

# The method was tuned on seeds below this.
_FIRST_SEED = 3_000_000
_LIVES, _LIVES_FOR_RULES = {30: 100, 300: 25}, {30: 40, 300: 15}  # of each kind, by samples
KINDS = re.findall(r'^    \{"(.+?)"', (ROOT / "bench/shapes.h").read_text(), re.MULTILINE)
LEAKS = [kind for kind in KINDS if kind.startswith("leak")]
OTHERS = [kind for kind in KINDS if kind not in LEAKS]


@cache
def _host() -> Path:
    host, part = Path(scratch("shapes")), scratch("history.o")
    subprocess.run(
        ["cc", "-O2", "-c", ROOT / "libpoireau/ledger/history.c", "-o", part], check=True
    )
    subprocess.run(
        ["c++", "-std=c++17", "-O1", ROOT / "bench/shapes.cc", part, "-o", host], check=True
    )
    return host


@cache
def _life(kind: str, seed: int, samples: int) -> str:
    return subprocess.check_output([_host(), kind, str(seed), str(samples)], text=True)


def heap_of(kind: str, seed: int, samples: int) -> Store:
    """As the ledgers of the life's processes would give it."""
    heap = Store()
    lines = _life(kind, seed, samples).splitlines()
    for number, (record, *words) in enumerate(map(str.split, lines)):
        if record == "process":
            process = heap.process(number, number + 1, kind, int(words[2]), "running")
            process.started = float(words[0])
            process.source = Source(is_complete=True, as_of=float(words[1]))
            continue
        stack = heap.stacks.get((Frame("site"), Frame("caller", "host.cc", int(words[0]) + 1)))
        if record == "stack":
            count, size, variance, lifetime = map(float, words[1:5])
            process.malloc.turnover[stack] = Turnover(
                Amount(int(count), 0, size, variance), lifetime
            )
            if words[5:]:
                process.malloc.histories[stack] = [history.decode(bytes.fromhex(words[5]))]
        else:
            size, weight, time, period = map(float, words[1:])
            birth = Birth(number, 0, int(size), weight, time, None, stack, int(period))
            heap.apply([(process, birth)])
    return heap


def look(kind: str, seed: int, samples: int, *, has_history: bool = True) -> Profile:
    """A ledger of version 1 has no history."""
    heap = heap_of(kind, seed, samples)
    for process in () if has_history else heap.processes.values():
        process.malloc.histories = {}
    selection = Selection(with_blocks=False, with_levels=False)
    return summarize(heap, selection, lambda stacks: {s: s for s in stacks})


def share_growing(kind: str, samples: int, lives: int, *, has_history: bool = True) -> float:
    seeds = range(_FIRST_SEED, _FIRST_SEED + lives)
    return fmean(bool(look(kind, n, samples, has_history=has_history).growing) for n in seeds)


def error_rates() -> None:
    for title, kinds in (("Leaks found", LEAKS), ("Look-alikes called growing", OTHERS)):
        shares = {
            kind.removeprefix("leak: "): [
                *(share_growing(kind, samples, lives) for samples, lives in _LIVES.items()),
                share_growing(kind, 30, _LIVES[30], has_history=False),
            ]
            for kind in kinds
        }
        shares["all"] = [fmean(column) for column in zip(*shares.values(), strict=True)]
        rows = [[kind, *(f"{share:.1%}" for share in row)] for kind, row in shares.items()]
        table(title, ["", *(f"{n:,} samples" for n in _LIVES), "No history"], rows)


def _nothing(*_: object) -> list[object]:
    return []


# Each is an object, and the values of its attributes that take a rule out.
_WITHOUT: dict[str, tuple[object, dict[str, Any]]] = {
    "falls as noise": (Rules, {"fall": 0}),
    "the cap on large steps": (Rules, {"largest_step": inf}),
    "the least that is kept": (Rules, {"least_kept": 0}),
    "the first quarter's share": (Rules, {"first_share": 1}),
    "the last quarter's share": (Rules, {"last_share": -inf}),
    "the end's bias": (Rules, {"end_bias": 0}),
    "levelling off": (Rules, {"fading": inf}),
    "being overdue": (Rules, {"patience": inf}),
    "the pause": (Rules, {"pause": 0}),
    "survivors": (readings, {"survivors": _nothing}),
    "their horizon": (Rules, {"survivors_per_death": 0}),
    "its limit": (Rules, {"longest_horizon": 1}),
    "levels": (readings, {"levels": _nothing}),
    "their extra steps": (Rules, {"level_steps": 0}),
    "their earlier peak": (readings, {"_peak": lambda *_: 0}),
    "their check for turnover": (Rules, {"turning": 0}),
    "the noise of load": (Rules, {"load": 0}),
    "forerunners": (readings, {"forerunners": _nothing}),
    "judging workers by age": (Rules, {"same_age": 0}),
}


def without_each_rule() -> None:
    """How many more lives are judged wrongly, and of which kind most."""
    lives = []
    for kind, (samples, count) in product(KINDS, _LIVES_FOR_RULES.items()):
        for seed in range(_FIRST_SEED, _FIRST_SEED + count):
            tracks: list[Track] = []
            for process in heap_of(kind, seed, samples).processes.values():
                end = process.source.as_of or 0
                window = Window(end, end - (process.started or 0))
                tracks += sites.tracks(process, window, process.malloc).values()
            lives.append((kind, LiveSeries(tracks) if tracks else None))

    def wrong() -> Counter[str]:
        return Counter(k for k, each in lives if bool(judge(each, 2).growing) != (k in LEAKS))

    usual, rows = wrong(), []
    for name, (owner, values) in _WITHOUT.items():
        with patch.multiple(owner, **values):
            more = wrong()
        more.subtract(usual)
        counts = (f"{sum(more[kind] for kind in kinds):+}" for kinds in (LEAKS, OTHERS))
        rows.append([name, *counts, "{} ({:+})".format(*more.most_common(1)[0])])
    title = f"Of {len(lives):,} lives, {usual.total()} are judged wrongly with every rule"
    table(title, ["Without", "Leaks missed", "False alarms", "Most of all"], rows)
