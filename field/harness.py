"""What the sections share. A section is a function that yields one Check for each claim."""

import fcntl
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
LIBRARY = ROOT / "libpoireau.so"
CLI = [sys.executable, str(ROOT / "scripts/poireau.py")]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "poireau/field"


class Check(NamedTuple):
    claim: str
    held: bool
    seen: str = ""


class FieldError(Exception):
    """The trial could not be run, which fails its section."""


@contextmanager
def building(name: str) -> Iterator[Path]:
    """Holds off other runs, and gives the place of a log."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield CACHE / f"{name}.log"


def wait_for(condition: Callable[[], object], what: str, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise FieldError(f"gave up waiting for {what} after {seconds:g} s")
        time.sleep(0.1)


def checks_in(lines: Iterable[str]) -> Iterator[Check]:
    """From the output of drivers/guest.py."""
    last = ""
    for line in lines:
        if line.startswith("result end"):
            return
        if line.startswith("result "):
            yield Check(*json.loads(line.removeprefix("result ")))
        last = line.strip() or last
    raise FieldError(f"the guest stopped early, after: {last}")
