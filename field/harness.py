"""What the sections share. A section is a function that yields one Check for each claim."""

import os
import sys
import time
from collections.abc import Callable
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


def wait_for(condition: Callable[[], object], what: str, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise FieldError(f"gave up waiting for {what} after {seconds:g} s")
        time.sleep(0.1)
