"""What the sections share. A section is a function that yields one Check for each claim."""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tools.support import TrialError

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "poireau/field"


class Check(NamedTuple):
    claim: str
    held: bool
    seen: str = ""


@contextmanager
def building(name: str) -> Iterator[Path]:
    """Holds off other runs, and gives the place of a log."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield CACHE / f"{name}.log"


def checks_in(lines: Iterable[str]) -> Iterator[Check]:
    """From the output of drivers/guest.py."""
    last = ""
    for line in lines:
        if line.startswith("result end"):
            return
        if line.startswith("result "):
            yield Check(*json.loads(line.removeprefix("result ")))
        last = line.strip() or last
    raise TrialError(f"the guest stopped early, after: {last}")
