"""Runs perf, under sudo if need be. Nothing else ever runs with more privilege than we have."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence

from poireau.messages import PoireauError
from poireau.model.stacks import MAX_FRAMES

INSTALL = "sudo apt-get install linux-perf (on Ubuntu, linux-tools-$(uname -r))"
SCRIPT_OPTIONS = (
    *("--no-inline", "--ns", "--show-lost-events", "--show-task-events"),
    f"--max-stack={MAX_FRAMES}",
    *("-F", "trace:comm,pid,tid,time,event,trace,ip,sym,symoff,dso"),
)


class PerfError(PoireauError):
    """perf cannot be used, though a ledger still may."""


def binary() -> str:
    name = os.environ.get("PERF") or "perf"
    if path := shutil.which(name):
        return os.path.abspath(path)
    raise PerfError(f"perf was not found (looked for {name}). Set PERF to its path, or: {INSTALL}.")


def privileged(arguments: Sequence[str], *, may_ask: bool = True) -> list[str]:
    command = [binary(), *arguments]
    if os.geteuid() == 0:
        return command
    if not shutil.which("sudo"):
        raise PerfError("perf needs root, and there is no sudo. Run this as root.")
    return ["sudo", *([] if may_ask and os.isatty(2) else ["-n"]), *command]


def failure(action: str, output: bytes) -> PerfError:
    lines = [line.strip() for line in output.decode(errors="replace").splitlines() if line.strip()]
    said = " ".join(lines[:3])[:400] or "no message"
    if "sudo" in said.lower():
        advice = f"Run this as root, or let this user run {shlex.quote(binary())} with sudo."
    else:
        advice = "It needs root and tracefs, which a container may lack; run `poireau doctor`."
    return PerfError(f"perf could not {action} ({said}). {advice}")


def run(action: str, arguments: Sequence[str]) -> bytes:
    try:
        done = subprocess.run(
            privileged(arguments), stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
    except OSError as error:
        raise failure(action, str(error).encode()) from error
    if done.returncode:
        raise failure(action, done.stderr)
    return done.stdout
