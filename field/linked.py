"""Services with the sampler linked in name a leak that shares its size with churn."""

import os
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from glob import glob
from pathlib import Path

from field.harness import CACHE, Check, building
from field.reports import profile
from tools.support import CLI, ROOT, TrialError

_SECONDS, _PAUSE_SECONDS = 8, 0.002


def leak_is_named(
    name: str, process: subprocess.Popen[str], ledgers: str, step: Callable[[], object], lead: str
) -> Iterator[Check]:
    """Calls `step` at a steady pace, and then kills the process. `lead` ends a function's name."""

    def check(when: str, command: str, *words: object) -> Check:
        findings = profile(command, *words)["findings"]
        growing = [str(f["lead"]["function"]) for f in findings if f["verdict"] == "growing"]
        is_named = len(growing) == 1 and growing[0].endswith(lead)
        return Check(f"{name}, {when}: only {lead} grows", is_named, ", ".join(growing))

    def serve_until(is_done: Callable[[], bool]) -> None:
        while not is_done():
            step()
            time.sleep(_PAUSE_SECONDS)

    try:
        end = time.monotonic() + _SECONDS
        serve_until(lambda: time.monotonic() > end)
        alive = subprocess.Popen(
            [*CLI, "snapshot", "-o", f"{ledgers}/alive.json", str(process.pid)]
        )
        serve_until(lambda: alive.poll() is not None)
    finally:
        process.kill()
        process.wait()
    if alive.returncode:
        raise TrialError(f"{name} gave no snapshot")
    yield check("alive", "report", f"{ledgers}/alive.json")
    yield check("after SIGKILL", "report", *glob(f"{ledgers}/*.ledger"))


def _build(name: str, command: Sequence[str | Path], **settings: str) -> None:
    with building(name) as log, log.open("a") as output:
        if subprocess.call(command, env=os.environ | settings, stdout=output, stderr=output):
            raise TrialError(f"{name} could not be built; see {log}")


def _serve(name: str, program: Path) -> Iterator[Check]:
    with tempfile.TemporaryDirectory() as ledgers:
        settings = {"POIREAU_LEDGER_DIR": ledgers, "POIREAU_SAMPLE_PERIOD_BYTES": "64K"}
        process = subprocess.Popen([program], env=settings, stdout=subprocess.PIPE, text=True)
        assert process.stdout
        with socket.create_connection(("127.0.0.1", int(process.stdout.readline()))) as client:
            yield from leak_is_named(
                name, process, ledgers, lambda: client.send(b"?") and client.recv(1), "lose"
            )


def static_c() -> Iterator[Check]:
    flags = subprocess.check_output([*CLI, "lib", "--link-flags", "--wrap", "malloc"], text=True)
    source, program = ROOT / "field/services/static.c", CACHE / "static-service"
    compile_it = ["cc", "-O2", "-g", "-static", str(source), "-o", str(program)]
    _build("static-service", [*compile_it, *shlex.split(flags), "-ljemalloc", "-lm"])
    yield from _serve("static C over jemalloc", program)


def build_tokio() -> Path:
    """Debian's jemalloc spares tikv-jemallocator a long build of its own copy."""
    manifest, target = ROOT / "field/services/tokio/Cargo.toml", CACHE / "tokio/target"
    _build(
        "tokio",
        ["cargo", "build", "--manifest-path", manifest, "--target-dir", target],
        JEMALLOC_OVERRIDE=glob("/usr/lib/*/libjemalloc_pic.a")[0],
    )
    return target / "debug"


def services() -> Iterator[Check]:
    yield from static_c()
    programs = build_tokio()
    for allocator in ("jemalloc", "mimalloc"):
        yield from _serve(f"tokio over {allocator}", programs / f"over_{allocator}")
