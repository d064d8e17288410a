"""A Debian root to run programs in: read-only, as nobody, with its own network and processes."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from tools.support import LIBRARY, ROOT, TrialError

SHARED = "/mnt"
PRELOAD = f"{SHARED}/{LIBRARY.name}"
_NOBODY = "65534"
_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8"}
# The shell stays as process 1, which reaps orphans. When it ends, so does the rest.
_SET_UP = f"""set -e
    mount --bind "$1" "$1"
    mount -o remount,bind,ro,nosuid "$1"
    mount -t proc proc "$1/proc"
    for place in tmp dev/shm; do mount -t tmpfs -o nosuid,size=1g tmpfs "$1/$place"; done
    mount --bind "$2" "$1{SHARED}"
    ip link set lo up
    exec chroot "$1" bash -c 'echo ready; read'
"""

Settings = Mapping[str, str]


class Outcome(NamedTuple):
    status: int | None  # None if it ran out of time
    output: str
    errors: str

    def __str__(self) -> str:
        end = "hung" if self.status is None else f"status {self.status}"
        return f"{end} {(self.errors or self.output).strip()[-200:]!r}"


def outcome_of(command: Sequence[str], seconds: float) -> Outcome:
    # Files, since a pipe would be held open by whatever the program leaves behind.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, start_new_session=True
        )
        status = None
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = process.wait(seconds)
        if status is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        return Outcome(status, _text(output), _text(errors))


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(1 << 20).decode(errors="backslashreplace")


def with_settings(command: Sequence[str], settings: Settings) -> list[str]:
    assignments = (f"{name}={value}" for name, value in {**_ENVIRONMENT, **settings}.items())
    return ["/usr/bin/env", "-i", *assignments, *command]


def only_child(pid: int) -> int:
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


class Sandbox:
    def __init__(self, init: int, shared: Path) -> None:
        self._init = init
        self.shared = shared  # SHARED, as we see it

    def command(self, words: Sequence[str], settings: Settings | None = None) -> list[str]:
        """A command line for us to run, whose only child becomes `words`."""
        enter = ["nsenter", f"--target={self._init}", "--mount", "--net", "--pid", "--ipc", "--uts"]
        enter += ["--root", f"--wd=/proc/{self._init}/root/tmp", "-S", _NOBODY, "-G", _NOBODY]
        return [*enter, *with_settings(words, settings or {})]

    def run(
        self, words: Sequence[str], settings: Settings | None = None, seconds: float = 120
    ) -> Outcome:
        return outcome_of(self.command(words, settings), seconds)

    def output(self, *words: str) -> str:
        outcome = self.run(words)
        if outcome.status != 0:
            raise TrialError(f"{words[0]}: {outcome}")
        return outcome.output


@contextlib.contextmanager
def sandbox(root: Path) -> Iterator[Sandbox]:
    """What ./make.sh built is in SHARED, where anyone may write."""
    with tempfile.TemporaryDirectory(prefix="poireau-field-") as shared:
        os.chmod(shared, 0o1777)
        for name in (LIBRARY.name, "libpoireau-trace.so", "poireau-replay"):
            shutil.copy(ROOT / name, shared)
        apart = ["unshare", "--mount", "--net", "--pid", "--ipc", "--uts", "--fork", "--kill-child"]
        with subprocess.Popen(
            [*apart, "sh", "-c", _SET_UP, "sh", root, shared],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as holder:
            if not holder.stdout or not holder.stdout.readline():
                raise TrialError(f"could not enter {root}")
            yield Sandbox(only_child(holder.pid), Path(shared))
