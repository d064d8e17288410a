"""What the analyzer says on standard error, and how untrusted text is made safe to show."""

import contextlib
import sys


class PoireauError(Exception):
    """A problem that the user can fix. The message names the cause and the next step."""

    def __init__(self, message: str, status: int = 2) -> None:
        super().__init__(message)
        self.status = status


def printable(text: str) -> str:
    """Spells out whatever a terminal could act on: controls, direction marks and bad bytes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(message: str) -> None:
    with contextlib.suppress(OSError):
        print(f"poireau: {printable(message)}", file=sys.stderr, flush=True)
