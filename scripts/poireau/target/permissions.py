"""Says why a process is out of our reach."""

import os
from pathlib import Path
from typing import NamedTuple

from poireau.messages import PoireauError
from poireau.target import procfs

_YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
_SUDO = "run this with sudo"


class Diagnosis(NamedTuple):
    reason: str
    remedy: str | None = _SUDO  # None if not even root is allowed


def diagnose(pid: int) -> Diagnosis:
    """Which of the kernel's checks refused us. Reading memory and ptrace share them."""
    user = procfs.status(pid).get("Uid", ["?"])[0]
    scope = _YAMA.read_text().strip() if _YAMA.exists() else "0"
    if scope == "3":
        return Diagnosis("Yama forbids it to everyone (kernel.yama.ptrace_scope is 3)", None)
    if os.geteuid() == 0:
        return Diagnosis(
            "root lacks CAP_SYS_PTRACE, or a security module forbids it",
            "run this outside the container, or with docker run --cap-add SYS_PTRACE",
        )
    if user != str(os.geteuid()):
        return Diagnosis(f"it belongs to another user (uid {user})")
    if not os.access(f"/proc/{pid}/mem", os.R_OK):
        return Diagnosis(
            "it is not dumpable, as after a change of user or prctl(PR_SET_DUMPABLE, 0)"
        )
    if scope != "0":
        return Diagnosis(f"Yama forbids it (kernel.yama.ptrace_scope is {scope})")
    return Diagnosis("a security module or a missing capability forbids it")


def refusal(pid: int) -> PoireauError:
    reason, remedy = diagnose(pid)
    advice = "start the program with POIREAU_LEDGER_DIR=DIR and use `poireau report DIR`"
    advice = f"{remedy}, or {advice}" if remedy else advice
    return PoireauError(
        f"permission to read the memory of process {pid} was refused: {reason}. "
        f"{advice[0].upper()}{advice[1:]}."
    )
