"""Check this machine, and a process, and say how to fix what is wrong.

example:
  poireau doctor 1234
"""

import argparse
import contextlib
import os
import shlex
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

from poireau import runtimes
from poireau.allocators import linked_in
from poireau.commands import options
from poireau.messages import PoireauError, printable
from poireau.model.store import Store
from poireau.session.collect.ledgers import Ledgers
from poireau.sources.ledger import access as ledger_access
from poireau.sources.perf import control as perf_control
from poireau.sources.perf import probes as perf_probes
from poireau.sources.perf import tool as perf_tool
from poireau.symbols import tools
from poireau.target import library, memory, procfs
from poireau.target.elf import Elf
from poireau.units import counted, size_text

# A check returns what it found, or raises an error that holds the fix.
_Check = Callable[[], str]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", nargs="?", type=options.pid, metavar="PID")


def _perf() -> str:
    done = subprocess.run([perf_tool.binary(), "--version"], capture_output=True, check=False)
    if done.returncode:
        raise PoireauError(f"{perf_tool.binary()} does not run. Fix: {perf_tool.INSTALL}")
    return done.stdout.decode(errors="replace").strip()


def _sudo() -> str:
    if os.geteuid() == 0:
        return "not needed, as root"
    perf_tool.run("run under sudo", ["--version"])
    return "may run perf"


def _recording() -> str:
    perf_control.check()
    return "perf can open an event, and takes commands"


def _tracefs() -> str:
    if "tracefs" not in Path("/proc/filesystems").read_text():
        raise PoireauError(
            "this kernel has none. Do without perf: poireau watch --source ledger PID"
        )
    with contextlib.suppress(PoireauError):
        perf_probes.listed()  # which makes perf mount it
    mounts = [
        line.split() for line in Path("/proc/mounts").read_text(errors="replace").splitlines()
    ]
    if place := next((m[1] for m in mounts if m[2] in ("tracefs", "debugfs")), None):
        return f"mounted at {place}"
    raise PoireauError(f"not mounted. Fix: sudo mount -t tracefs nodev {perf_probes.TRACEFS[0]}")


def _stale_probes() -> str:
    if stale := [group for group, _, _ in perf_probes.listed() if perf_probes.is_stale(group)]:
        raise PoireauError(
            f"a killed run left {counted(len(stale), 'probe')}. Fix: poireau probes remove"
        )
    return "none"


def _symbolizer() -> str:
    reader = tools.line_reader()
    if not reader or not tools.demangler():
        raise PoireauError(
            "no lines or no C++ names without one. Fix: sudo apt-get install llvm binutils"
        )
    return reader[0]


def _permission(pid: int) -> str:
    try:
        memory.check_access(pid)
    except OSError as error:
        raise PoireauError(
            f"{ledger_access.refusal(pid)} Fix: sudo poireau doctor {pid}"
        ) from error
    limit = "" if memory.has_pagemap() else "; but with no pagemap, `memory` and `why` cannot run"
    return f"its memory can be read{limit}"


def _loaded(pid: int) -> str:
    store = Store()
    ledgers = Ledgers(store)
    ledgers.require(pid)
    for process in list(store.processes.values()):
        ledgers.close(process)
        ledgers.own.close()
        if off := [spot for spot in process.blind_spots if spot.kind == "sampling_off"]:
            raise PoireauError(off[0].message)
        if not process.source.sees_malloc:
            return "not needed, since its runtime keeps its own profile"
        if process.warning and "POIREAU_LEDGER_DIR" in process.warning:
            raise PoireauError(f"{process.warning} Fix: let its user write to that directory.")
        live = counted(len(process.malloc.live), "live sample")
        return f"period {size_text(process.period)}, {live}"
    return "yes, but it has taken no sample since it forked"


def _language(pid: int) -> str:
    """Missing settings are advice, since a process may be watched for its native code alone."""
    store = Store()
    ledgers = Ledgers(store)
    ledgers.require(pid)
    hints: list[str] = []
    for process in list(store.processes.values()):
        ledgers.close(process)
        hints += process.source.hints
    return " ".join(hints) or "no setting is known to be missing"


def _defines_malloc(pid: int, mapping: procfs.Mapping) -> bool:
    descriptor = library.open_mapped(pid, mapping)
    if descriptor is None:
        return False
    try:
        return Elf(descriptor).exports("malloc") and not library.has_probes(descriptor)
    finally:
        os.close(descriptor)


def _first_in_line(pid: int) -> str:
    """The loader looks in the program, then in each preloaded file in turn."""
    if not library.is_loaded(pid):
        if runtimes.profiling_itself(pid):
            return "not needed"
        raise ledger_access.not_loaded(pid)
    mapped = library.mapped_files(procfs.mappings(pid))
    program = os.readlink(f"/proc/{pid}/exe")
    if advice := linked_in.advice(f"/proc/{pid}/exe", program):
        raise PoireauError(advice)
    preloads = procfs.environment(pid).get("LD_PRELOAD", "").replace(":", " ").split()
    ours = next((entry for entry in preloads if "poireau" in os.path.basename(entry)), None)
    for entry in preloads[: preloads.index(ours)] if ours else []:
        stem = os.path.basename(entry).partition(".so")[0]
        if any(
            os.path.basename(m.path).startswith(stem) and _defines_malloc(pid, m) for m in mapped
        ):
            order = " ".join(dict.fromkeys([ours or "", *preloads]))
            raise PoireauError(
                f"{entry} comes first. Fix: restart with LD_PRELOAD={shlex.quote(order)}"
            )
    return "no other allocator comes before it"


def _workers(pid: int) -> str:
    workers = procfs.family([pid])[1:]
    problems = []
    for worker in workers:
        try:
            for check in (_permission, _loaded, _first_in_line):
                check(worker)
        except (OSError, PoireauError) as error:
            if procfs.is_running(worker):
                problems.append(f"{worker}: {error}")
    if problems:
        raise PoireauError(f"{len(problems)} of {len(workers)} cannot be seen. {problems[0]}")
    return f"{len(workers)}, and each can be seen" if workers else "none"


def main(arguments: argparse.Namespace) -> int:
    checks: dict[str, _Check] = {
        "library": lambda: str(library.own_file(library.LIBRARY)),
        "symbolizer": _symbolizer,
        "perf": _perf,
        "sudo": _sudo,
        "tracefs": _tracefs,
        "recording": _recording,
        "stale probes": _stale_probes,
    }
    if pid := arguments.pid:
        if not procfs.task(pid):
            raise ledger_access.no_such_process(pid)
        checks["permission"] = partial(_permission, pid)
        checks["loaded"] = partial(_loaded, pid)
        checks["first in line"] = partial(_first_in_line, pid)
        checks["language"] = partial(_language, pid)
        checks["workers"] = partial(_workers, pid)
    problems: list[str] = []
    for name, check in checks.items():
        try:
            mark, finding = "ok", check()
        except PermissionError:
            mark, finding = "skip", "needs the permission above"
        except PoireauError as error:
            is_repeat = any(str(error) in earlier for earlier in problems)
            mark, finding = ("skip", "see above") if is_repeat else ("FAIL", str(error))
            problems.append(str(error))
        print(f"{mark:<4}  {name:<13}  {printable(finding)}")
    return 1 if problems else 0
