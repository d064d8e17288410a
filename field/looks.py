"""Starts hosts as the docs recommend, and looks at them as a user would."""

import json
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from field.harness import CACHE, CLI, ROOT, FieldError
from poireau.system import procfs

DRIVERS = ROOT / "field/drivers"
MIB = 2**20

Json = dict[str, Any]


def _ask(*words: str) -> str:
    done = subprocess.run([*CLI, *words], capture_output=True, text=True, check=False)
    if done.returncode:
        raise FieldError(f"poireau {' '.join(words)} failed: {done.stderr.strip()}")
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


def growing(profile: Json) -> list[Json]:
    return [
        {"lead": s["frames"][0], **s}
        for s in profile["findings" if "findings" in profile else "sites"]
        if s["growing"]
    ]


def label(finding: Json) -> str:
    lead = finding["lead"] or {}
    return f"{lead.get('function') or '?'} in {os.path.basename(lead.get('module') or '?')}"


def keep(name: str, profile: Json) -> Path:
    """Saves the evidence of a wrong verdict."""
    path = CACHE / "wrong" / f"{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(profile))
    return path


def anonymous_bytes(pid: int) -> int:
    """The kernel's own count, for it and its descendants."""
    return sum(sizes[1] for sizes in map(procfs.memory, procfs.family([pid])) if sizes)
