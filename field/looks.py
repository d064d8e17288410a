"""Starts hosts as the docs recommend, and looks at them as a user would."""

import json
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from field.harness import CACHE
from poireau.target import procfs
from tools.support import CLI, ROOT, TrialError

DRIVERS = ROOT / "field/drivers"
KEPT = CACHE / "wrong"
MIB = 2**20

Json = dict[str, Any]


def _ask(*words: str) -> str:
    done = subprocess.run([*CLI, *words], capture_output=True, text=True, check=False)
    if done.returncode:
        raise TrialError(f"poireau {' '.join(words)} failed: {done.stderr.strip()}")
    return done.stdout


def recommended(runtime: str | None) -> dict[str, str]:
    lines = _ask("env", *filter(None, [runtime])).splitlines()
    return dict(line.split("=", 1) for line in lines)


@contextmanager
def running(
    command: Sequence[str], settings: Mapping[str, str], **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    options = {"stdin": subprocess.DEVNULL, "start_new_session": True, **options}
    with subprocess.Popen(command, env={**os.environ, **settings}, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)


def look(pid: int) -> Json:
    profile: Json = json.loads(_ask("snapshot", "--children", "--format", "json", str(pid)))
    return profile


def why(pid: int) -> Json:
    profile: Json = json.loads(_ask("why", "--children", "--format", "json", str(pid)))
    return profile


def growing(profile: Json) -> list[Json]:
    return [finding for finding in profile["findings"] if finding["growing"]]


def label(frame: Json | None) -> str:
    function, module = ((frame or {}).get(key) or "?" for key in ("function", "module"))
    return f"{function} in {os.path.basename((frame or {}).get('file') or module)}"


def keep(name: str, profile: Json, ledgers: Path | None = None) -> Path:
    """Saves the evidence of a wrong verdict."""
    path = KEPT / f"{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(profile))
    if ledgers:
        shutil.rmtree(copy := path.with_suffix(""), ignore_errors=True)
        subprocess.run(["cp", "-r", ledgers, copy], check=False)  # which keeps them sparse
    return path


def anonymous_bytes(pid: int) -> int:
    """The kernel's own count, for it and its descendants."""
    return sum(sizes[1] for sizes in map(procfs.memory, procfs.family([pid])) if sizes)
