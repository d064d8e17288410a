"""A gVisor sandbox, whose kernel is not Linux: the library and the analyzer both run inside."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from field.harness import Check, checks_in
from tools.support import ROOT, TrialError


def sandbox() -> Iterator[Check]:
    if os.geteuid():
        raise TrialError("runsc needs root: run this under sudo")
    with tempfile.TemporaryDirectory() as state:
        command = ["runsc", f"--root={state}", "--network=none", "--ignore-cgroups", "do"]
        command += [sys.executable, str(ROOT / "field/drivers/guest.py"), "python", "sandboxed"]
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
        )
    yield from checks_in(done.stdout.splitlines())
