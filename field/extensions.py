"""The current allocators' own functions take sampled blocks, and the report stays right."""

import shutil
from collections.abc import Iterator

from field import allocators
from field.harness import Check
from field.reports import bytes_under, profile
from field.sandbox import PRELOAD, SHARED, Sandbox
from tools.support import ROOT

_ABSENT = 77
_TOTAL = 100 * 100_000  # what extensions.cc allocates
# Each case's allocator, and the bytes that it leaks.
_CASES = {
    "strdup": ("mimalloc", _TOTAL),
    "strndup": ("mimalloc", _TOTAL),
    "mi_ufree": ("mimalloc", 0),
    "mi_urealloc": ("mimalloc", 0),
    "tc_free_aligned_sized": ("tcmalloc", 0),
    "GetAllocatedSize": ("tcmalloc", 0),
    "arenas.lookup": ("jemalloc", 0),
}


def _try(box: Sandbox, source: str, files: dict[str, str], case: str) -> Check | None:
    allocator, leaked = _CASES[case]
    claim = f"{case} over {allocators.title(source, allocator)}"
    command = [f"{SHARED}/extensions", case]
    plain = box.run(command, {"LD_PRELOAD": files[allocator]})
    if plain.status == _ABSENT:
        return None
    box.output("mkdir", f"{SHARED}/{case}")
    settings = {
        "LD_PRELOAD": f"{PRELOAD} {files[allocator]}",
        "POIREAU_SAMPLE_PERIOD_BYTES": "1K",
        "POIREAU_LEDGER_DIR": f"{SHARED}/{case}",
        "POIREAU_LEDGER_KEEP": "1",
    }
    outcome = box.run(command, settings, 30)
    if plain.status != 0 or outcome != plain:
        return Check(claim, False, f"{outcome}, and without the library {plain}")
    allocated, live = (
        bytes_under(
            profile("report", box.shared / case, "--debug-dir", box.shared, "--view", view),
            "try_once",
        )
        for view in ("allocated", "live")
    )
    held = allocated >= 0.99 * _TOTAL and abs(live - leaked) < 0.01 * _TOTAL
    return Check(claim, held, f"{allocated:,} bytes sampled, {live:,} live of {leaked:,} leaked")


def on_sampled_blocks(*sources: str) -> Iterator[Check]:
    untried = set(_CASES)
    for source in sources:
        with allocators.sandbox_with(source) as (box, files):
            shutil.copy(ROOT / "field/extensions.cc", box.shared)
            program = f"{SHARED}/extensions"
            box.output("g++", "-g", "-fno-builtin", f"{program}.cc", "-o", program)
            for case in _CASES:
                if check := _try(box, source, files, case):
                    untried.discard(case)
                    yield check
    yield Check("each of these functions was found", not untried, " ".join(untried))
