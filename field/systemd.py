"""Boots systemd in a container, where drivers/units.py tries the drop-in of docs/fleet.md."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from field import debian
from field.harness import Check
from field.sandbox import SHARED, outcome_of
from tools.support import LIBRARY, ROOT, TrialError

_PACKAGES = ("systemd", "dbus", "nginx-light", "redis-server", "python3", "binutils")
_HIERARCHIES = {"": "unified", "name=systemd": "systemd", "memory": "memory"}
_SECONDS = 600


def lay_out(shared: Path) -> None:
    """The product, the recipe as the manual has it, the driver and a service that leaks."""
    recipe = (ROOT / "docs/fleet.md").read_text().partition("### A systemd drop-in")[2]
    blocks = re.findall(r"```\w+\n(.*?)```", recipe.partition("\n### ")[0], re.DOTALL)
    for name, text in zip(("install.sh", "poireau@.service", "drop-in.conf"), blocks, strict=True):
        (shared / name).write_text(text)
    shutil.copytree(ROOT / "scripts", shared / "scripts")
    for file in (LIBRARY, ROOT / "field/drivers/units.py"):
        shutil.copy(file, shared)
    subprocess.run(["cc", "-g", ROOT / "demo/server.c", "-o", shared / "server"], check=True)
    shared.chmod(0o755)


@contextlib.contextmanager
def _cgroups() -> Iterator[dict[str, Path]]:
    """One beneath ours in each hierarchy that the trial needs, where the host has cgroup v1."""
    made = {}
    try:
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, ours = line.split(":", 2)
            name = _HIERARCHIES.get(controller)
            if name and (parent := Path(f"/sys/fs/cgroup/{name}{ours}")).is_dir():
                made[name] = parent / f"poireau-field-{os.getpid()}"
                made[name].mkdir()
        yield made
    finally:
        for group in made.values():
            for folder, _, _ in os.walk(group, topdown=False):
                os.rmdir(folder)


def drop_in() -> Iterator[Check]:
    root = debian.system("12", *_PACKAGES)
    with tempfile.TemporaryDirectory(prefix="poireau-field-") as folder, _cgroups() as groups:
        lay_out(shared := Path(folder))
        boot = ["systemd-nspawn", f"--directory={root}", "--volatile=overlay", "--private-network"]
        boot += [
            "--register=no",
            "--link-journal=no",
            "--console=pipe",
            f"--bind={shared}:{SHARED}",
        ]
        if memory := groups.get("memory"):  # which a container's systemd cannot use
            boot.append(f"--bind={memory}:/run/memory-cgroup")
        if joined := [f"{path}/cgroup.procs" for name, path in groups.items() if name != "memory"]:
            enter = 'echo $$ | tee $0 >/dev/null && exec "$@"'
            boot = ["sh", "-c", enter, " ".join(joined), *boot, "--keep-unit"]
        boot += ["--boot", f'systemd.run="/usr/bin/python3 {SHARED}/units.py"']
        outcome = outcome_of(["timeout", str(_SECONDS), *boot], _SECONDS + 60)
        if not (shared / "checks").exists():
            raise TrialError(f"systemd did not boot: {outcome}")
        for line in (shared / "checks").read_text().splitlines():
            yield Check(*json.loads(line))
        is_down = outcome.status == 0
        yield Check(
            "the system shuts down with those units running", is_down, str(outcome) * (not is_down)
        )
