"""Types the commands of the README and the guides, and looks for the answers that they show."""

import os
import re
import shutil
import subprocess
import sys

from tests.support import ROOT, need_root

# What an answer claims, without the figures that differ from run to run.
CLAIM = re.compile(
    r"\w+ \(\w+\.py:\d+\)|shop\.SESSIONS|(?:is|was) growing by|was killed|Next: \W?\w+"
    r"|No line can be named|free inside glibc|malloc_trim|above the limit|^\d$"
)
MARK = "status of that command: "


def sessions():
    """For each section that has commands, a list of each one and its output."""
    for page in "README.md", "docs/guides.md":
        for section in (ROOT / page).read_text().split("\n## "):
            text = "".join(re.findall(r"(?s)```console\n(.*?)```", section))
            if steps := re.findall(r"(?ms)^\$ (.*?)\n(.*?)(?=^\$ |\Z)", text):
                yield steps


def script(steps):
    keep_status = f's=$?; echo "{MARK}$s"; (exit $s)'
    return "".join(f"{command}\n{keep_status}\n" for command, _ in steps)


def one_line(text):
    return " ".join(text.split())


def test_the_commands_give_the_answers_shown(spawn, scratch):
    """The sessions mostly wait, so they run side by side."""
    need_root()
    shutil.copytree(ROOT / "demo", scratch / "demo")
    (scratch / "poireau").symlink_to(ROOT / "scripts/poireau.py")
    path = os.pathsep.join([str(scratch), os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "POIREAU_LEDGER_DIR": str(scratch)}
    options = {"cwd": scratch, "env": environment, "stderr": subprocess.STDOUT}
    shells = []
    for number, steps in enumerate(sessions()):
        with (log := scratch / f"{number}.log").open("w") as output:
            shells.append(
                (steps, log, spawn(["bash", "-c", script(steps)], stdout=output, **options))
            )
    assert len(shells) == 5
    for steps, log, shell in shells:
        shell.wait()
        answers = re.findall(rf"(?s)(.*?){MARK}(\d+)\n", log.read_text())
        following = [*(command for command, _ in steps[1:]), ""]
        for (command, shown), (said, status), after in zip(steps, answers, following, strict=True):
            assert status == "0" or after == "echo $?", (command, said)
            claims = CLAIM.findall(one_line(shown))
            assert claims or not shown, command
            assert not [claim for claim in claims if claim not in one_line(said)], (command, said)
