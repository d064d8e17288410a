"""An ordinary user of a fresh Debian follows the README, and then installs in each other way."""

import re
import shutil
import ssl
import subprocess
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from field import debian
from field.harness import CACHE, Check
from field.looks import DRIVERS
from field.sandbox import Outcome, outcome_of
from tools.support import ROOT, TrialError

_ENTER = """set -e
    mount --bind "$0" "$0"
    mount -t proc proc "$0/proc"
    mount -t tmpfs tmpfs "$0/dev/shm"
    exec chroot "$0" "$@"
"""
_NEW_USER = """useradd --create-home --shell /bin/bash oncall && chown -R oncall /mnt &&
    echo 'oncall ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/oncall && rm -r /var/lib/apt/lists/*
    echo 'APT::Get::Assume-Yes "true";' >/etc/apt/apt.conf.d/answer"""
_OTHER_WAYS = {
    "a wheel": "/mnt/dist/*.whl",
    "an sdist": "/mnt/dist/*.tar.gz",
    "a git URL": "git+file://localhost/mnt/checkout",  # pipx wants a host
}


class Service(NamedTuple):
    command: str
    options: str
    answer: str


_SERVICES = {
    "C": Service("./server", "", r"is growing by .* lose_reply \(server\.c:\d+\) holds .* lost"),
    "Python": Service("python3 shop.py", "", r"is growing by .* shop\.SESSIONS, .* log_in \("),
    "Java": Service(
        "java Sessions", "--pause", r"is growing by .* Sessions\.OPEN.* Sessions\.logIn \("
    ),
}


def _run(root: Path, *command: str) -> Outcome:
    apart = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
    return outcome_of([*apart, "sh", "-c", _ENTER, str(root), *command], 900)


def _type(root: Path, script: str) -> Outcome:
    """In a login shell. pip trusts what this machine does, in case it uses a mirror."""
    script = f"set -e\nexport PIP_CERT=/mnt/trusted.pem\n{script}"
    return _run(root, "su", "--login", "oncall", "--command", script)


def _answers(claim: str, outcome: Outcome, answer: str) -> Check:
    found = re.search(answer, " ".join(outcome.output.split()))
    held = outcome.status == 0 and bool(found)
    return Check(claim, held, "" if held else f"{outcome}\n{outcome.output[-1500:]}")


def _readme() -> str:
    """Its first indented block, and the commands of its first session."""
    text = (ROOT / "README.md").read_text()
    install = textwrap.dedent(re.findall(r"(?m)(?:^    .*\n)+", text)[0])
    return install + "\n".join(re.findall(r"(?m)^\$ (.*)", text))


def _ask_about_each(root: Path, way: str) -> Iterator[Check]:
    script = "PATH=$PATH:~/.local/bin; cd /mnt/services\n"
    for name, service in _SERVICES.items():
        script += f"poireau exec -- {service.command} & {name}=$!\n"
    script += "sleep 20\n"
    for name, service in _SERVICES.items():
        script += f"poireau ${name} {service.options} >~/{name}.txt\n"
    outcome = _type(root, script)
    for name, service in _SERVICES.items():
        report = root / f"home/oncall/{name}.txt"
        said = outcome._replace(output=report.read_text() if report.exists() else "")
        report.unlink(missing_ok=True)
        yield _answers(f"installed from {way}, it answers for {name}", said, service.answer)


def _lay_out(shared: Path) -> None:
    subprocess.run(["git", "clone", "--quiet", ROOT, shared / "checkout"], check=True)
    shutil.copy(ssl.get_default_verify_paths().cafile or "/dev/null", shared / "trusted.pem")
    (services := shared / "services").mkdir()
    shutil.copy(ROOT / "demo/shop.py", services)
    subprocess.run(["cc", "-g", ROOT / "demo/server.c", "-o", services / "server"], check=True)
    subprocess.run(["javac", "-d", services, DRIVERS / "Sessions.java"], check=True)


def fresh_debian() -> Iterator[Check]:
    """It installs the last commit, and not the working tree."""
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        root = Path(folder, "root")
        subprocess.run(["cp", "-a", debian.system("13", "sudo"), root], check=True)
        _lay_out(root / "mnt")
        _run(root, "sh", "-c", _NEW_USER)
        outcome = _type(root, f"cd /mnt/checkout\n{_readme()}")
        yield _answers("the README's commands work", outcome, _SERVICES["Python"].answer)
        more = "sudo apt install --no-install-recommends git default-jre-headless python3-build"
        if (outcome := _type(root, f"{more}\npython3 -m build -o /mnt/dist /mnt/checkout")).status:
            raise TrialError(f"the packages could not be built: {outcome}")
        for way, package in _OTHER_WAYS.items():
            install = f"pipx uninstall poireau; pipx install {package}"
            if (outcome := _type(root, install)).status != 0:
                raise TrialError(f"{way} could not be installed: {outcome}")
            yield from _ask_about_each(root, way)
