"""Whichever system builds them, the files ask for no more than glibc 2.17."""

import shutil
from collections.abc import Iterator

from field import debian
from field.harness import Check
from field.sandbox import SHARED, sandbox
from tools.glibc import OLDEST, needed_by
from tools.support import ROOT

_SOURCES = ("libpoireau", "scripts/poireau/runtimes/python")  # the two share a table


def on_releases(*releases: str) -> Iterator[Check]:
    for release in releases:
        with sandbox(debian.system(release)) as box:
            shutil.copy(ROOT / "make.sh", box.shared)
            for folder in _SOURCES:
                shutil.copytree(ROOT / folder, box.shared / folder)
            box.output("sh", "-ec", f"mkdir {SHARED}/out; cd {SHARED}/out; CC=gcc ../make.sh")
            built = sorted((box.shared / "out").iterdir())
            needs = {f.name: needed_by(f) for f in built if f.suffix not in (".a", ".h")}
        seen = ", ".join(f"{name} needs 2.{minor}" for name, minor in needs.items())
        yield Check(f"built on Debian {release}", max(needs.values()) <= OLDEST, seen)
