"""Ten million samples from ever new stacks, and then a leak."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from field.harness import Check
from tools.support import CLI, LIBRARY, ROOT

_SOURCE = ROOT / "tests/programs/uptime.c"
_WARM_UP, _SAMPLES = 1_000_000, 10_000_000
_MIB = 2**20


def _sizes(pid: int) -> tuple[float, float]:
    """The ledger's mapping and the whole RSS, in MiB."""
    rows = (row.split() for row in Path(f"/proc/{pid}/maps").read_text().splitlines())
    spans = [[int(end, 16) for end in row[0].split("-")] for row in rows]
    ledger = sum(end - start for start, end in spans if start % 2**30 == 0x1ED0000)
    return ledger / _MIB, int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / _MIB


def _trial(scratch: str, where: str, settings: dict[str, str]) -> Iterator[Check]:
    environment = {"LD_PRELOAD": str(LIBRARY), "POIREAU_SAMPLE_PERIOD_BYTES": "16K", **settings}
    with subprocess.Popen(
        ["./host", f"{scratch}/plugin.so"],
        cwd=scratch,
        env=os.environ | environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as host:

        def take(samples: int) -> tuple[float, float]:
            assert host.stdin and host.stdout
            host.stdin.write(b"%d\n" % samples)
            host.stdout.readline()
            return _sizes(host.pid)

        early, late = take(_WARM_UP), take(_SAMPLES - _WARM_UP)
        yield Check(
            f"in {where}, the ledger and RSS are flat from one to ten million samples",
            all(after - before < 2.5 for before, after in zip(early, late, strict=True)),
            f"ledger {early[0]:.1f} to {late[0]:.1f} MiB, RSS {early[1]:.1f} to {late[1]:.1f} MiB",
        )
        take(0)
        command = [*CLI, "snapshot", str(host.pid), "--format", "json"]
        site = json.loads(subprocess.check_output(command))["sites"][0]
        stack = [frame["function"] for frame in site["frames"]][:4]
        whole = stack == ["leak", "plugin_call", "through_new_plugin", "main"]
        yield Check("a leak in the 100,001st plug-in has its whole stack", whole, str(stack))


def ten_million_samples() -> Iterator[Check]:
    for where in ("memory", "a file"):
        with tempfile.TemporaryDirectory() as scratch:
            build = ["cc", "-O0", "-g", "-w", str(_SOURCE), "-o"]
            subprocess.run([*build, "host", "-ldl"], cwd=scratch, check=True)
            plugin = ["plugin.so", "-DPLUGIN", "-shared", "-fPIC"]
            subprocess.run([*build, *plugin], cwd=scratch, check=True)
            settings = {"POIREAU_LEDGER_DIR": scratch} if where == "a file" else {}
            yield from _trial(scratch, where, settings)
