"""numpy, which only the commands that read a process's memory need."""

import importlib
import os

from poireau.messages import PoireauError


def require() -> None:
    """Call this before importing numpy."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or it starts a busy thread on each core
    try:
        numpy = importlib.import_module("numpy")
    except ImportError as error:
        raise PoireauError(
            "this needs numpy. Run ./make.sh setup, or pip install numpy."
        ) from error
    if not hasattr(numpy, "bitwise_count"):
        raise PoireauError(
            f"this command needs numpy 2, not {numpy.__version__}. Run pip install -U numpy."
        )


def are_available() -> bool:
    try:
        require()
    except PoireauError:
        return False
    return True
