"""Tells the user's own code from the libraries of its language."""

import re
from enum import IntEnum
from functools import lru_cache

from poireau.model.stacks import Frame


class Origin(IntEnum):
    """The lowest is the most worth a look."""

    OWN = 0
    PACKAGE = 1
    NAMELESS = 2  # made by eval, as a dataclass's methods are
    STANDARD = 3
    LAUNCHER = 4


_PACKAGE_FILE = re.compile(r"/(?:site-packages|dist-packages|node_modules|gems|vendor)/|\.egg/")
_STANDARD_FILE = re.compile(r"/lib(?:64)?/(?:python3\.\d+|ruby)/|^(?:<frozen |<internal:|node:)")
# The script that installing a package makes, such as bin/gunicorn.
_LAUNCHER_FILE = re.compile(r"(?:^|/)bin/[\w-]+(?:3\.\d+)?$")
# A Java frame names only its source file's last part, so the class's package has to tell.
_STANDARD_CLASS = re.compile(r"(?:java|javax|jdk|sun|com\.sun|kotlin|scala)\.")
_PACKAGE_CLASS = re.compile(
    r"(?:jakarta|io\.(?:netty|grpc|vertx)|com\.(?:google|fasterxml|github)"
    r"|org\.(?:apache|eclipse|springframework|hibernate|rocksdb|xerial|lwjgl))\."
)


def _of_class(name: str) -> Origin:
    if name.startswith("["):  # a gap, or a method without a name
        return Origin.LAUNCHER
    if _STANDARD_CLASS.match(name):
        return Origin.STANDARD
    return Origin.PACKAGE if _PACKAGE_CLASS.match(name) else Origin.OWN


@lru_cache(maxsize=65536)
def origin(frame: Frame) -> Origin:
    """For a frame that has a language."""
    if frame.language == "java":
        return _of_class(frame.name)
    file = frame.file or ""
    if _PACKAGE_FILE.search(file):
        return Origin.PACKAGE
    if not file or _STANDARD_FILE.search(file):
        return Origin.STANDARD
    if frame.function in ("<module>", "<main>") and _LAUNCHER_FILE.search(file):
        return Origin.LAUNCHER
    return Origin.NAMELESS if file.startswith("<") else Origin.OWN
