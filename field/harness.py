"""What the sections share. A section is a function that yields one Check for each claim."""

import fcntl
import itertools
import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator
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


@contextmanager
def repeating(gap: float, *requests: Callable[[int], object]) -> Iterator[None]:
    """Makes the requests in another thread meanwhile, giving each the number of the round."""
    stop = threading.Event()

    def load() -> None:
        for number in itertools.takewhile(lambda _: not stop.wait(gap), itertools.count()):
            for request in requests:
                request(number)

    thread = threading.Thread(target=load)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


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
