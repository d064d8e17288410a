"""What it costs to read a Go program's own profile: the first time, and each time after."""

import os
import subprocess
import time
from contextlib import closing
from pathlib import Path

from bench import harness
from bench.harness import Plan, target, targets
from poireau.model.store import Store
from poireau.session.collect.own_profiles import OwnProfiles
from tools.support import CLI

_STACKS, _LINES, _DEPTH, _BALLAST = 5000, 10, 12, 100_000_000
_MAIN = """package main
import (_ "embed"; "fmt"; "runtime"; _ "runtime/pprof"; _ "net/http/pprof"; "time")
//go:embed ballast
var ballast string
var kept [%(stacks)d][]byte
//go:noinline
func descend(depth int, f func()) { if depth == 0 { f() } else { descend(depth-1, f) } }
func main() {
    runtime.MemProfileRate = 1
    for n := 0; n < 200; n++ { go time.Sleep(time.Hour) }
    for round := 0; ; round++ {
        for _, f := range functions { descend(%(depth)d, f) }
        runtime.GC()
        if round == 0 { fmt.Println(len(ballast), ballast[round:1]) }
        time.Sleep(100 * time.Millisecond)
    }
}
"""


def _program() -> str:
    """Every stack's counts change between two readings, and its ballast comes before its tables."""
    folder = Path(harness.scratch("go"))
    folder.mkdir(exist_ok=True)
    source = [_MAIN % {"stacks": _STACKS, "depth": _DEPTH}, "var functions = []func(){"]
    for first in range(0, _STACKS, _LINES):
        lines = (f"kept[{n}] = make([]byte, 64)" for n in range(first, first + _LINES))
        source += ["func() {", *lines, "},"]
    (folder / "main.go").write_text("\n".join([*source, "}\n"]))
    (folder / "ballast").write_bytes(b"x" * _BALLAST)
    command = ["go", "build", "-ldflags=-s -w", "-o", "stacks", "main.go"]
    subprocess.run(command, cwd=folder, env=os.environ | {"CGO_ENABLED": "0"}, check=True)
    return str(folder / "stacks")


def _later_reading(profiles: OwnProfiles) -> float:
    time.sleep(profiles.seconds_to_wait())
    began = time.process_time()
    profiles.poll()
    return 1000 * (time.process_time() - began)


def readings(plan: Plan) -> None:
    store, rounds = Store(), plan.rounds or 7
    with harness.start([_program()]) as host, closing(OwnProfiles(store)) as profiles:
        try:
            if not (host.stdout and host.stdout.readline()):
                raise SystemExit("the Go program did not start")
            ask = [*CLI, "snapshot", "--for=0", str(host.pid)]
            first = [harness.run(ask).cpu for _ in range(rounds)]
            profiles.add(host.pid)
            later = [_later_reading(profiles) for _ in range(rounds)]
        finally:
            host.kill()
    [process] = store.processes.values()
    if len(process.heaps["go"].sums) < _STACKS:
        raise SystemExit("the answer is wrong: some stacks are missing")
    what = f"{_STACKS:,} live stacks"
    targets(
        [
            target(f"a whole snapshot of a 100 MB program with {what}: CPU seconds", first, 2, 2),
            target(f"each later reading of {what}: CPU milliseconds", later, 50, 1),
        ]
    )
