"""Sandboxes that have jemalloc, tcmalloc and mimalloc."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from field import conda, debian
from field.sandbox import SHARED, Sandbox, sandbox
from tools.support import ROOT

FILES = {
    "jemalloc": "libjemalloc.so.2",
    "tcmalloc": "libtcmalloc_minimal.so.4",
    "mimalloc": "libmimalloc.so",
}
NEWEST = "conda-forge"


def title(source: str, allocator: str) -> str:
    return f"{source if source == NEWEST else f'Debian {source}'}'s {allocator}"


@contextmanager
def sandbox_with(source: str) -> Iterator[tuple[Sandbox, dict[str, str]]]:
    """`source` is a Debian release, or NEWEST. Also gives what to preload for each allocator."""
    if source != NEWEST:
        with sandbox(debian.system(source)) as box:
            yield box, FILES
        return
    place = conda.installed("allocators", "libjemalloc", "gperftools", "mimalloc")
    with sandbox(debian.system("13")) as box:
        for file in FILES.values():
            shutil.copy(place / "lib" / file, box.shared)
        front = [f"{ROOT}/field/mimalloc_front.c", "-o", f"{box.shared}/{FILES['mimalloc']}"]
        flags = ["-O2", "-shared", "-fPIC", f"-I{place}/include", f"-Wl,-rpath,{SHARED}"]
        (mimalloc,) = place.glob("lib/libmimalloc.so.?")
        subprocess.run(["cc", *flags, *front, shutil.copy(mimalloc, box.shared)], check=True)
        yield box, {name: f"{SHARED}/{file}" for name, file in FILES.items()}
