"""Keeps a ledger directory within bounds."""

import contextlib
import os
import time

from poireau.messages import PoireauError
from poireau.sources.ledger.directory import LedgerFile

_YOUNGEST_LEFTOVER = 600.0  # seconds; a draft is not yet mapped, so nothing else shows it in use


def surplus(
    files: list[LedgerFile], most_files: int, most_bytes: int | None, *, favours_deaths: bool = True
) -> list[LedgerFile]:
    """The files to remove. Deaths are kept first, then the newest. Size never removes the last."""
    ended = [file for file in files if file.fate in ("killed", "exited")]
    ended.sort(key=lambda file: (favours_deaths and not file.is_death, -file.time))
    kept, size = 0, 0
    for file in ended[:most_files]:
        size += file.disk_bytes
        if kept and most_bytes is not None and size > most_bytes:
            break
        kept += 1
    old = time.time() - _YOUNGEST_LEFTOVER
    return ended[kept:] + [file for file in files if file.fate == "leftover" and file.time < old]


def remove(file: LedgerFile) -> None:
    try:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(file.path)
    except OSError as error:
        raise PoireauError(
            f"cannot remove {file.path}: {error.strerror}. Run this as the directory's owner."
        ) from error
