"""The directory in which `poireau exec` has ledgers kept, so that they outlive a kill."""

import contextlib
import glob
import os
import stat

from poireau.messages import PoireauError
from poireau.session.control import pruning
from poireau.sources.ledger import directory
from poireau.units import MIB

VARIABLE = "POIREAU_LEDGER_DIR"
MOST_ENDED, _MOST_BYTES = 20, 256 * MIB
# Memory first: a full disk cannot then harm the host, and systemd's PrivateTmp does not hide it.
_PARENTS = ("/dev/shm", "/tmp")


def _is_private(path: str) -> bool:
    """To the user whom its name gives. Anyone may have made it first."""
    status = os.lstat(path)
    is_theirs = path.endswith(f"-{status.st_uid}")
    return is_theirs and stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077


def prepare() -> str | None:
    """Makes and prunes this user's directory. None if there is nowhere for it."""
    for parent in _PARENTS:
        path = f"{parent}/poireau-{os.geteuid()}"
        with contextlib.suppress(OSError, PoireauError):
            with contextlib.suppress(FileExistsError):
                os.mkdir(path, 0o700)
            if _is_private(path) and os.access(path, os.W_OK):
                # An exit leaves a ledger here only for a reason, such as a heap that ran out.
                files = [*directory.files(path)]
                for file in pruning.surplus(files, MOST_ENDED, _MOST_BYTES, favours_deaths=False):
                    pruning.remove(file)
                return path
    return None


def known() -> list[str]:
    """Those that this user may read, and the one that our own environment names."""
    found = [os.environ[VARIABLE]] if os.path.isdir(os.environ.get(VARIABLE, "")) else []
    for path in (path for parent in _PARENTS for path in glob.glob(f"{parent}/poireau-[0-9]*")):
        with contextlib.suppress(OSError):
            found += [path] if _is_private(path) and os.access(path, os.R_OK) else []
    return list(dict.fromkeys(found))
