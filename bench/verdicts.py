"""How often findings are right, on the lives that shapes.cc draws at random."""

import re
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from statistics import fmean

from bench.harness import ROOT, scratch, table
from poireau.analysis.grouping import Selection
from poireau.analysis.summary import summarize
from poireau.model import history
from poireau.model.estimates import Amount
from poireau.model.events import Birth, Turnover
from poireau.model.process import Source
from poireau.model.profile import Profile
from poireau.model.stacks import Frame
from poireau.model.store import Store

# The method was tuned on seeds below this.
_FIRST_SEED, _LIVES = 1_000_000, 100
_SAMPLES = (30, 300)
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


def heap_of(kind: str, seed: int, samples: int) -> Store:
    """As the ledgers of the life's processes would give it."""
    heap = Store()
    books = subprocess.check_output([_host(), kind, str(seed), str(samples)], text=True)
    for number, (record, *words) in enumerate(map(str.split, books.splitlines())):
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


def look(kind: str, seed: int, samples: int) -> Profile:
    heap = heap_of(kind, seed, samples)
    return summarize(heap, Selection(with_blocks=False), lambda stacks: {s: s for s in stacks})


def share_growing(kind: str, samples: int, seeds: Iterable[int]) -> float:
    return fmean(bool(look(kind, seed, samples).growing) for seed in seeds)


def error_rates() -> None:
    seeds = range(_FIRST_SEED, _FIRST_SEED + _LIVES)
    for title, kinds in (("Leaks found", LEAKS), ("Look-alikes called growing", OTHERS)):
        shares = {
            kind.removeprefix("leak: "): [share_growing(kind, n, seeds) for n in _SAMPLES]
            for kind in kinds
        }
        shares["all"] = [fmean(column) for column in zip(*shares.values(), strict=True)]
        rows = [[kind, *(f"{share:.1%}" for share in row)] for kind, row in shares.items()]
        table(title, ["", *(f"{n:,} samples" for n in _SAMPLES)], rows)
