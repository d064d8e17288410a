"""Shows that slow work is under way."""

import contextlib
import shutil
import sys
import time

from poireau.messages import printable, say

_SILENT_SECONDS = 2.0


class Progress:
    """One line on a terminal, erased at the end. Quick work says nothing.

    Away from a terminal it is silent, or writes a line every `log_every` seconds.
    """

    def __init__(self, log_every: float = float("inf")) -> None:
        self._is_terminal, self._is_shown = sys.stderr.isatty(), False
        self._interval = 0.2 if self._is_terminal else log_every
        self._due = time.monotonic() + max(self._interval, _SILENT_SECONDS)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_shown:
            self._draw("")

    def __call__(self, activity: str, share: float) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + self._interval
        text = f"{activity}, {min(share, 1):.0%}"
        if self._is_terminal:
            self._is_shown = True
            self._draw(f"poireau: {printable(text)}"[: shutil.get_terminal_size().columns - 1])
        else:
            say(text)

    def _draw(self, line: str) -> None:
        with contextlib.suppress(OSError):
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
