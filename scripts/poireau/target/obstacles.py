"""Why a program cannot be sampled as it is, and what would work instead."""

import contextlib
import os
import platform
import re

from poireau.system import files
from poireau.target import library, procfs
from poireau.target.elf import Elf

LINK_IN = (
    "Link the sampler in: add `$(poireau lib --link-flags --wrap malloc)` to its link command, or "
    "`--wrap new` for C++."
)
# By kind of blind spot: what the program is, and the step.
KINDS = {
    "setuid": ("setuid or setgid, so the loader ignores LD_PRELOAD", "Use a plain copy."),
    "static": ("statically linked, so nothing can be preloaded", LINK_IN),
    "own_allocator": (
        "built with its own allocator, which comes before libpoireau.so",
        LINK_IN,
    ),
}
RESTART = "restart it under `poireau exec -- COMMAND`"


def in_program(path: str) -> list[str]:
    """Raises OSError."""
    status = os.stat(path)
    changes_user = status.st_mode & 0o4000 and status.st_uid != os.geteuid()
    changes_group = status.st_mode & 0o2000 and status.st_gid != os.getegid()
    found = ["setuid"] if changes_user or changes_group else []
    with contextlib.suppress(OSError), open(files.open_regular(path), "rb") as file:
        elf = Elf(file.fileno())
        if library.has_probes(file.fileno()):  # the sampler is linked in
            return []
        if elf.is_valid and not elf.is_dynamic:
            found.append("static")
        elif elf.exports("malloc"):
            found.append("own_allocator")
    return found


def against_tracing(path: str) -> str | None:
    """What the program is, if the recorder cannot be loaded into it."""
    with contextlib.suppress(OSError), open(files.open_regular(path), "rb") as file:
        loader = Elf(file.fileno()).interpreter
        if re.match(r"ld-(?!linux|2\.)", os.path.basename(loader)):
            return f"built for another C library ({loader})"
    return None


def sentence(kind: str, subject: str) -> str:
    reason, step = KINDS[kind]
    return f"{subject} is {reason}. {step}"


def may_attach(pid: int) -> bool:
    """False where `attach` is sure to refuse."""
    try:
        is_blocked = {"static", "own_allocator"} & set(in_program(f"/proc/{pid}/exe"))
        has_loader = any("/ld-linux" in m.path or "/ld-2." in m.path for m in procfs.mappings(pid))
    except OSError:
        return False
    has_filter = procfs.status(pid).get("Seccomp", ["0"])[0] == "1"
    return platform.machine() == "x86_64" and has_loader and not is_blocked and not has_filter


def step_to_sample(pid: int, command: str) -> str:
    """For a process without the library. `command` is the one that would attach to it."""
    with contextlib.suppress(OSError):
        for kind in in_program(f"/proc/{pid}/exe"):
            return sentence(kind, "It")
    if not may_attach(pid):
        return f"To sample it, {RESTART}."
    if procfs.status(pid).get("Seccomp", ["0"])[0] != "0":
        return f"To sample it, {RESTART}; or see --allow-seccomp in `poireau attach --help`."
    return f"`{command}` samples it from now on, at a small risk. To see everything, {RESTART}."
