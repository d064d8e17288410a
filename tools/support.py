"""What the tests, the field trials and the benchmarks share."""

import contextlib
import hashlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[1]
LIBRARY = ROOT / "libpoireau.so"
CLI = [sys.executable, str(ROOT / "scripts/poireau.py")]

_Result = TypeVar("_Result")


class TrialError(Exception):
    """It could not be carried out, which counts as a failure."""


def wait_for(condition: Callable[[], _Result], what: str = "it", seconds: float = 60) -> _Result:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TrialError(f"gave up waiting for {what} after {seconds:g} s")
        time.sleep(0.02)
    return result


def system_libraries(pattern: str) -> list[str]:
    return sorted(map(str, Path("/usr/lib").glob(f"*/{pattern}")))


def compiled(command: Sequence[object], directory: str, name: str) -> Path:
    """Runs a compiler's command line once, however many processes share `directory`."""
    words = [str(word) for word in command]
    target = Path(directory) / hashlib.sha256(repr(words).encode()).hexdigest()[:12] / name
    if not target.exists():
        target.parent.mkdir(exist_ok=True)
        draft = target.with_name(f"draft{threading.get_native_id()}")
        subprocess.run([*words, "-o", draft], check=True)
        with contextlib.suppress(FileExistsError):  # another got there first
            os.link(draft, target)
        draft.unlink()
    return target
