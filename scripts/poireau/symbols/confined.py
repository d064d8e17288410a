"""Runs a program on untrusted input: without root, and with limits of memory, output and time."""

import contextlib
import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from poireau.system.files import in_memory
from poireau.target.rights import NOBODY
from poireau.units import GIB, MIB

SECONDS = 120
MOST_MEMORY, MOST_OUTPUT, _LARGEST_COPY = 4 * GIB, 64 * MIB, 2 * GIB
FILE = "file"
# Each may fail, where the limit is lower already. The CPU limit holds even if we are killed.
_LIMITED = f"""ulimit -c 0; ulimit -d {MOST_MEMORY // 1024}; ulimit -f {MOST_OUTPUT // 512}
    ulimit -t {SECONDS}; exec "$@"
"""


@cache
def _identity() -> dict[str, Any]:
    """Root stays root only where it may not become nobody, as in some containers."""
    nobody: dict[str, Any] = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    if os.geteuid() == 0:
        with contextlib.suppress(OSError):
            subprocess.run(["/bin/sh", "-c", ":"], check=False, **nobody)
            return nobody
    return {}


def which(name: str) -> str | None:
    """Passes over a program that run() could not reach, as under root's home."""
    for folder in os.get_exec_path():
        if found := shutil.which(name, path=folder):
            real = Path(found).resolve()
            if not _identity() or all(part.stat().st_mode & stat.S_IXOTH for part in real.parents):
                return str(real)
    return None


@contextlib.contextmanager
def _readable(descriptor: int) -> Iterator[int]:
    """The program opens the file anew, so a private one must be copied."""
    status = os.fstat(descriptor)
    if not _identity() or status.st_mode & stat.S_IROTH or status.st_size > _LARGEST_COPY:
        yield descriptor
        return
    with open(in_memory("poireau"), "wb") as copy:
        done = 0
        while sent := os.sendfile(copy.fileno(), descriptor, done, status.st_size - done):
            done += sent
        yield copy.fileno()


@contextlib.contextmanager
def _laid_out(files: Mapping[str, int]) -> Iterator[str]:
    """A directory of links, since a tool finds a file's companions by their names."""
    with tempfile.TemporaryDirectory(prefix="poireau-") as folder:
        for name, descriptor in files.items():
            link = Path(folder, name)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(f"/proc/self/fd/{descriptor}")
        for made, _, _ in os.walk(folder):
            os.chmod(made, 0o755)
        yield folder


def run(
    command: Sequence[str],
    lines: Sequence[str],
    file: int | None = None,
    seconds: float = SECONDS,
    beside: Mapping[str, int] | None = None,
) -> list[str]:
    """The lines of its output, as far as it got. A path to `file` becomes its last argument.
    Files `beside` it go by those names in the working directory, where it is FILE."""
    with contextlib.ExitStack() as stack:
        try:
            shared = [] if file is None else [stack.enter_context(_readable(file))]
            paths = [f"/proc/self/fd/{descriptor}" for descriptor in shared]
            folder = None
            if shared and beside:
                others = {name: stack.enter_context(_readable(d)) for name, d in beside.items()}
                folder = stack.enter_context(_laid_out(others | {FILE: shared[0]}))
                paths = [f"{folder}/{FILE}"]
                shared += others.values()
            output = stack.enter_context(open(in_memory("poireau"), "rb"))
            subprocess.run(
                ["/bin/sh", "-c", _LIMITED, "sh", *command, *paths],
                input="".join(f"{line}\n" for line in lines).encode(),
                stdout=output,
                stderr=subprocess.DEVNULL,
                timeout=seconds,
                pass_fds=shared,
                start_new_session=True,  # Ctrl-C asks for a last report, which needs this answer
                cwd=folder,
                env={"LC_ALL": "C"},
                check=False,
                **_identity(),
            )
        except (OSError, subprocess.TimeoutExpired):
            return []
        output.seek(0)
        return output.read().decode(errors="backslashreplace").split("\n")[:-1]
