"""The memory of the commands that may run for weeks, on workers with ever-new stacks."""

import contextlib
import http.client
import os
import re
import subprocess
import threading
import time
from collections.abc import Iterator

from bench import analyzer
from bench.harness import Plan, table, target, targets
from poireau.target import procfs

_STACKS_A_WORKER, _LOOKS, _SECONDS_A_LOOK = 1000, 5, 10
_MOST_MIB = 128
_COMMANDS = {
    "watch": ["watch"],
    "top": ["top", "--every", "0.5s"],
    "serve": ["serve", "--listen", "127.0.0.1:0", "--cache", "0.5s"],
}


def _attend(terminal: int) -> None:
    """Reads what a command shows. If it says where it serves, scrapes that instead."""
    with contextlib.suppress(OSError, http.client.HTTPException), open(terminal, "rb") as lines:
        for line in lines:
            while found := re.search(rb"serving on http://127\.0\.0\.1:(\d+)/", line):
                connection = http.client.HTTPConnection("127.0.0.1", int(found[1]))
                with contextlib.closing(connection):
                    connection.request("GET", "/metrics")
                    connection.getresponse().read()
                time.sleep(0.5)


@contextlib.contextmanager
def _following(command: list[str]) -> Iterator[int]:
    ours, theirs = os.openpty()
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as follower:
        os.close(theirs)
        threading.Thread(target=_attend, args=[ours], daemon=True).start()
        try:
            yield follower.pid
            if follower.poll() is not None:
                raise SystemExit(f"{command} ended early, with status {follower.returncode}")
        finally:
            follower.terminate()


def _peak_mib(pid: int) -> float:
    return int(procfs.status(pid).get("VmHWM", ["0"])[0]) / 1024


def memory(plan: Plan) -> None:
    """More `--rounds` give more looks. All run at once, so each meets the same load."""
    with contextlib.ExitStack() as stack:
        pids = {}
        for name, root in analyzer.checkouts().items():
            host = stack.enter_context(analyzer.with_stacks(root, str(_STACKS_A_WORKER), "workers"))
            for title, words in _COMMANDS.items():
                command = [*analyzer.cli(root), *words, str(host)]
                pids[title, name] = stack.enter_context(_following(command))
        looks = []
        for _ in range(max(plan.rounds or 0, _LOOKS)):
            time.sleep(_SECONDS_A_LOOK)
            looks.append({key: _peak_mib(pid) for key, pid in pids.items()})
    times = [f"{_SECONDS_A_LOOK * (n + 1)} s" for n in range(len(looks))]
    rows = [[*key, *(f"{look[key]:.0f}" for look in looks)] for key in sorted(pids)]
    table("Peak MiB so far, with a thousand new stacks a second", ["", "", *times], rows)
    last = {title: [look[title, analyzer.OURS] for look in looks[-2:]] for title in _COMMANDS}
    targets([target(f"{title}, peak MiB", last[title], _MOST_MIB, 0) for title in _COMMANDS])
