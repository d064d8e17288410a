"""Attaches at random moments to busy hosts. Each attach is to a process that never had one."""

import os
import random
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

from field import busy_hosts
from field.busy_hosts import NOBODY, Load, Starter, Yard
from field.harness import Check
from field.reports import profile
from poireau.sources.ledger import period
from poireau.target import library, procfs
from tools.support import ROOT, TrialError

# Of each thousand. Those that take long to start get fewer.
_HOSTS: dict[str, tuple[Callable[[Yard, ExitStack], Starter], int]] = {
    "threaded C++": (busy_hosts.cxx, 250),
    "Python": (busy_hosts.python, 80),
    "Python in a Debian 11 container": (partial(busy_hosts.contained_python, "11"), 20),
    "Python in a Debian 13 container": (partial(busy_hosts.contained_python, "13"), 20),
    "node": (busy_hosts.node, 70),
    "Java": (busy_hosts.java, 60),
    "Redis": (busy_hosts.redis, 120),
    "nginx's workers": (busy_hosts.nginx, 200),
    "PostgreSQL": (busy_hosts.postgres, 180),
}
_KILLED_ONE_IN = 5
_LATEST_KILL_SECONDS = 0.006
_CRASH = re.compile(r"(?:by|on) signal \d|crashed|\[(?:alert|crit|emerg)\]|PANIC")


class _Analyzer:
    """A copy of the product. Root's is one that the hosts cannot read, so it goes by memory."""

    def __init__(self, folder: Path, *, is_root: bool) -> None:
        shutil.copytree(ROOT / "scripts", folder / "scripts")
        shutil.copy(ROOT / library.ATTACHED, folder)
        subprocess.run(["/usr/bin/python3", "-m", "compileall", "-q", folder], check=True)
        folder.chmod(0o700 if is_root else 0o755)
        self._command = ["/usr/bin/python3", "-S", str(folder / "scripts/poireau.py"), "attach"]
        self._options: dict[str, Any] = {} if is_root else NOBODY

    def start(self, pid: int, *words: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [*self._command, str(pid), "--timeout", "30s", *words],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **self._options,
        )


def _kill_midway(analyzer: subprocess.Popen[str]) -> bool:
    """Whether it came in time. The analyzer blocks some signals just while it holds a thread."""

    def is_holding() -> bool:
        return bool(int(procfs.status(analyzer.pid)["SigBlk"][0], 16))

    while analyzer.poll() is None and not is_holding():
        time.sleep(0.0003)
    time.sleep(random.uniform(0, _LATEST_KILL_SECONDS))
    was_holding = analyzer.poll() is None and is_holding()
    analyzer.kill()
    analyzer.communicate()
    return was_holding and analyzer.returncode == -signal.SIGKILL


class _Trial:
    def __init__(self, analyzers: list[_Analyzer]) -> None:
        self._analyzers = analyzers
        self.tally: Counter[str] = Counter()
        self.held: list[float] = []

    def attach(self, load: Load, pid: int) -> None:
        number, task = self.tally["attaches"], procfs.task(pid)
        analyzer = self._analyzers[number % len(self._analyzers)]
        time.sleep(random.uniform(0, 0.02))
        if number % _KILLED_ONE_IN == 0:
            was_holding = _kill_midway(analyzer.start(pid))
            load.check()
            self.tally["kills"] += was_holding
            self.tally["finished alone"] += was_holding and library.is_loaded(pid)
        process = analyzer.start(pid)
        said = process.communicate()[0]
        if process.returncode:
            raise TrialError(said)
        self.held += map(float, re.findall(r"held for ([\d.]+) ms", said))
        for rounds in count():
            load.check()
            if (header := period.header(pid)) and header.events:
                break
            if rounds == 1000:
                raise TrialError("it gave no sample")
        if not task or not task.is_alive():
            raise TrialError("it died")
        self.tally["attaches"] += 1

    def take_all(self, load: Load, root: int) -> None:
        """Attaches to the rest of a server too, and reads the report."""
        process = self._analyzers[0].start(root, "--children")
        said = process.communicate()[0]
        if process.returncode:
            raise TrialError(said)
        load.check()
        kinds = {spot["kind"] for spot in profile("snapshot", root, "--children")["blind_spots"]}
        if "late" not in kinds or "copied_free" in kinds:
            raise TrialError(f"its report has the blind spots {kinds}")

    def run(self, start: Starter, wanted: int) -> None:
        while self.tally["attaches"] < wanted:
            with ExitStack() as stack:
                load, pids, root = start(stack)
                load.check()
                for pid in pids[: wanted - self.tally["attaches"]]:
                    self.attach(load, pid)
                if self.tally["attaches"] == wanted:
                    self.take_all(load, root)
                self.tally["right answers"] += load.answers

    def __str__(self) -> str:
        counts = ", ".join(f"{number:,} {name}" for name, number in self.tally.items())
        held = self.held or [0.0]
        return f"{counts}; held for {median(held):.0f} ms, and {max(held):.0f} at worst"


def at_random_moments() -> Iterator[Check]:
    """ATTACHES is how many in all."""
    total, kills = int(os.environ.get("ATTACHES", "1000")), 0
    if os.geteuid():
        raise TrialError("this section needs root")
    with ExitStack() as folders:

        def folder() -> Path:
            return Path(folders.enter_context(tempfile.TemporaryDirectory(prefix="poireau-")))

        analyzers = [_Analyzer(folder(), is_root=is_root) for is_root in (True, False)]
        for name, (set_up, share) in _HOSTS.items():
            trial, yard, failure = _Trial(analyzers), Yard(folder()), ""
            try:
                with ExitStack() as shared:
                    trial.run(set_up(yard, shared), max(total * share // 1000, 2))
            except TrialError as error:
                failure = f"; then {error} {yard.log.read_text()[-300:]}"
            failure += "".join(f"; {line}" for line in _CRASH.findall(yard.log.read_text()))
            kills += trial.tally["kills"]
            yield Check(name, not failure, f"{trial}{failure}")
    yield Check("the analyzer was killed while it held a thread", kills > 0, f"{kills} times")
