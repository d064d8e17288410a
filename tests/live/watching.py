"""Runs `poireau.sh`, and reads its reports as they come."""

import json
import os
import queue
import signal
import subprocess
import threading

from poireau.target import procfs
from tests.support import ROOT, lacks, run


def as_root(*command):
    return [*(["sudo", "-n"] if os.geteuid() else []), *command]


def probes(library):
    """The names of those that are registered on this file."""
    lines = run(as_root("perf", "probe", "--list", "*poireau*:*")).stdout.splitlines()
    return [line.split()[0] for line in lines if str(library) in line]


def need_perf():
    try:
        works = run(as_root("perf", "probe", "--list"), None).returncode == 0
    except FileNotFoundError:
        works = False
    if not works:
        lacks("perf, as root or through sudo")


def perf_children(watch):
    return [pid for pid in procfs.family([watch.process.pid]) if procfs.name(pid) == "perf"]


class Watch:
    def __init__(self, spawn, *words, script=ROOT / "scripts/poireau.sh", before=(), **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = spawn([*before, script, *words, "--format", "json"], **pipes, **options)
        self.said = ""
        while "attached" not in self.said:
            line = self.process.stderr.readline()
            assert line, self.said
            self.said += line
        self._lines = queue.Queue()
        self.passed_over = []
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.stdout:
            self._lines.put(line)
        self._lines.put(None)

    def next(self, occasion=None):
        while line := self._lines.get(timeout=60):
            if occasion in (None, (report := json.loads(line))["occasion"]):
                return report
            self.passed_over.append(report)
        raise AssertionError(f"no report came: {self.process.stderr.read()}")

    def ask(self, number=signal.SIGHUP):
        self.process.send_signal(number)
        occasions = {signal.SIGHUP: "all live samples", signal.SIGUSR2: "recent frees"}
        return self.next(occasions.get(number))

    def finish(self):
        assert self.process.wait(30) == 0
        self.said += self.process.stderr.read()
        assert "Traceback" not in self.said
