"""The breakdown of RSS names nearly all of real programs, and agrees with glibc's own figures."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence

from field import debian
from field.harness import Check
from field.reports import Json, profile
from field.sandbox import SHARED, only_child, sandbox
from tools.support import LIBRARY, ROOT, TrialError

_MIB = 2**20
_HOST = f"{SHARED}/mallinfo"
_PYTHON = """import time
rows = [{"id": n, "name": str(n) * 9, "body": b"x" * (n % 900)} for n in range(200000)]
print(flush=True); time.sleep(600)"""
_NODE = """const rows = Array.from({length: 1e6}, (_, n) => ({n, name: "row" + n}));
console.log(); setInterval(() => rows.length, 1000)"""
_REDIS = """redis-server --port 0 --unixsocket /tmp/r --dir /tmp --save '' >/dev/null &
    until redis-cli -s /tmp/r ping; do sleep 0.1; done >/dev/null 2>&1
    redis-benchmark -s /tmp/r -q -n 200000 -r 999999 -d 400 -P 100 -t set >/dev/null; echo; wait"""
_POSTGRES = """PATH=$PATH:$(echo /usr/lib/postgresql/*/bin); export PGHOST=/tmp PGDATABASE=postgres
    { initdb -N -A trust /tmp/data; postgres -D /tmp/data -k /tmp -h '' -F &
    until pg_isready; do sleep 0.1; done; pgbench -iq -s 3
    pgbench -S -c 3 -R 200 -T 600 & sleep 2; } >/dev/null 2>&1; echo; wait"""
_ON_THIS_MACHINE = {
    "Python": ["/usr/bin/python3", "-c", _PYTHON],
    "node": ["node", "-e", _NODE],
    "Java": ["java", "-Xmx1g", str(ROOT / "field/drivers/Holder.java")],
}


@contextlib.contextmanager
def _ready(command: Sequence[str], preload: str = "") -> Iterator[tuple[int, str]]:
    """Its pid, and the first line that it prints."""
    environment = os.environ | {"LD_PRELOAD": preload}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=environment, start_new_session=True
    ) as process:
        try:
            if not process.stdout or not (line := process.stdout.readline()):
                raise TrialError(f"{command[-1][:40]} never got ready")
            yield process.pid, line
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def _named(name: str, report: Json) -> Check:
    parts, regions = report["memory"], report["memory_details"]["regions"]
    total = sum(size for part, size in parts.items() if part != "returnable")
    named = 1 - parts["unknown"] / total
    # What is left once everything else is known to be elsewhere.
    plain = parts["mappings"] - sum(r["bytes"] for r in regions if r["part"] == "mappings")
    largest = ", ".join(f"{r['name']} {r['bytes'] / total:.0%}" for r in regions[:2])
    seen = (
        f"{named:.1%} of {total / _MIB:.0f} MiB, {plain / total:.1%} by elimination; "
        f"shared {parts['shared'] / total:.0%}, {largest}"
    )
    return Check(f"95% of the RSS of {name} is named", named >= 0.95, seen)


def _built_on_oldest() -> bytes:
    with sandbox(debian.system("11")) as box:
        shutil.copy(ROOT / "field/mallinfo.c", box.shared)
        box.output("gcc", "-pthread", "-fno-builtin", f"{_HOST}.c", "-ldl", "-o", _HOST)
        return (box.shared / "mallinfo").read_bytes()


def _against_mallinfo(release: str, program: bytes) -> Iterator[Check]:
    with sandbox(debian.system(release)) as box:
        (box.shared / "mallinfo").write_bytes(program)
        (box.shared / "mallinfo").chmod(0o755)
        version = box.output("getconf", "GNU_LIBC_VERSION").strip()
        with _ready(box.command([_HOST])) as (pid, line):
            report = profile("memory", str(only_child(pid)))
    yield _named(f"C on {version}", report)
    for part, truth in zip(("heap", "allocator_free"), map(int, line.split()), strict=True):
        error = report["memory"][part] / truth - 1
        claim = f"{part} is within 3% of mallinfo on {version}"
        yield Check(claim, abs(error) <= 0.03, f"{error:+.2%} of {truth / _MIB:.0f} MiB")


def breakdowns() -> Iterator[Check]:
    program = _built_on_oldest()
    for release in ("11", "12", "13"):
        yield from _against_mallinfo(release, program)
    for name, command in _ON_THIS_MACHINE.items():
        for title, preload in ((name, ""), (f"{name} under the library", str(LIBRARY))):
            with _ready(command, preload) as (pid, _):
                yield _named(title, profile("memory", str(pid)))
    for name, script in (("Redis", _REDIS), ("PostgreSQL", _POSTGRES)):
        with (
            sandbox(debian.system("12")) as box,
            _ready(box.command(["sh", "-c", script])) as shell,
        ):
            yield _named(name, profile("memory", str(only_child(shell[0])), "--children"))
