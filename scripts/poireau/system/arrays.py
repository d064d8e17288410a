"""numpy, which only the commands that read a process's memory need."""

import importlib
import os

from poireau.messages import PoireauError


def require() -> None:
    """Call this before importing numpy. Raises ImportError if there is none."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or it starts a busy thread on each core
    if not hasattr(numpy := importlib.import_module("numpy"), "bitwise_count"):
        raise PoireauError(
            f"this command needs numpy 2, not {numpy.__version__}. Run pip install -U numpy."
        )


def are_available() -> bool:
    try:
        require()
    except (ImportError, PoireauError):
        return False
    return True
