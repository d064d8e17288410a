"""Go programs that others built, against their own pprof endpoints; and two public leaks."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from math import expm1
from pathlib import Path
from typing import NamedTuple

from field import releases
from field.harness import CACHE, Check, repeating
from field.reports import Json, profile
from poireau.runtimes.go.versions import version_of
from poireau.target.elf import Elf
from tools.support import ROOT, TrialError, wait_for

_ET_DYN = 3
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_Stack = tuple[tuple[str, int], ...]  # each frame's function and line


class Subject(NamedTuple):
    program: Callable[[], Path]
    arguments: str  # {0} and {1} are free ports
    load: str  # a path that it serves, on the first


def _debian(package: str) -> Path:
    place = CACHE / f"debian-{package}"
    if not place.exists():
        with tempfile.TemporaryDirectory() as folder:
            _run(["apt-get", "download", package], Path(folder))
            _run(["dpkg", "-x", *Path(folder).glob("*.deb"), place], CACHE)
    return place / "usr/bin" / package


def _conda(package: str, version: str) -> Callable[[], Path]:
    return lambda: releases.conda(package, version) / "bin" / package


def _run(command: list[str | Path], folder: Path, **settings: str) -> None:
    environment = os.environ | settings
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False)
    if done.returncode:
        raise TrialError(f"{command[0]} failed: {done.stderr.decode()[-300:]}")


def _built(name: str, module: str, target: str, *flags: str, toolchain: str = "local") -> Path:
    """`target` is a package of the module, or else one of our drivers."""
    place = CACHE / f"go-{name}-{module.rpartition('@')[2]}"
    if not (place / name).exists():
        shutil.rmtree(place, ignore_errors=True)
        place.mkdir(parents=True)
        (place / "go.mod").write_text(
            f"module trial\ngo 1.21\nrequire {module.replace('@', ' ')}\n"
        )
        if target.endswith(".go"):
            shutil.copy(ROOT / "field/drivers" / target, place)
        command: list[str | Path] = ["go", "build", "-mod=mod", "-o", name, *flags, target]
        _run(command, place, CGO_ENABLED="0", GOTOOLCHAIN=toolchain)
    return place / name


_RCLONE = "rcd --rc-addr=127.0.0.1:{0} --rc-no-auth --rc-serve --config=none"
_TRAEFIK = (
    "--entryPoints.traefik.address=127.0.0.1:{0} --api.insecure --api.debug "
    "--global.checkNewVersion=false --global.sendAnonymousUsage=false"
)
_NATS = "github.com/nats-io/nats-server/v2"
_SUBJECTS = {
    "node_exporter": Subject(
        lambda: _debian("prometheus-node-exporter"),
        "--web.listen-address=127.0.0.1:{0} --collector.disable-defaults --collector.meminfo",
        "/metrics",
    ),
    "Prometheus": Subject(
        lambda: _debian("prometheus"),
        "--web.listen-address=127.0.0.1:{0} --config.file=/dev/null --storage.tsdb.path=data",
        "/metrics",
    ),
    "rclone 1.63": Subject(_conda("rclone", "1.63.1"), _RCLONE, "/debug/pprof/"),
    "rclone 1.69": Subject(_conda("rclone", "1.69.1"), _RCLONE, "/debug/pprof/"),
    "Traefik 3.0": Subject(_conda("traefik", "3.0.0"), _TRAEFIK, "/api/rawdata"),
    "Traefik 3.7": Subject(_conda("traefik", "3.7.1"), _TRAEFIK, "/api/rawdata"),
    "NATS": Subject(
        lambda: _built(
            "nats-server",
            f"{_NATS}@v2.10.22",
            _NATS,
            *("-buildmode=pie", "-ldflags=-s -w"),
            toolchain="go1.27.0",
        ),
        "--addr 127.0.0.1 --port {1} --profile {0}",
        "/debug/pprof/",
    ),
}


def _get(port: int, path: str) -> str:
    with _OPENER.open(f"http://127.0.0.1:{port}{path}", timeout=60) as reply:
        return str(reply.read().decode(errors="replace"))


def _answers(port: int) -> bool:
    with suppress(OSError):
        return bool(_get(port, "/debug/pprof/"))
    return False


def _free_ports() -> list[int]:
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return [a.getsockname()[1], b.getsockname()[1]]


@contextmanager
def _running(command: list[str | Path]) -> Iterator[int]:
    with tempfile.TemporaryDirectory() as folder:
        quiet = subprocess.DEVNULL
        host = subprocess.Popen(command, cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet)
        try:
            yield host.pid
        finally:
            host.kill()
            host.wait()


def _by_pprof(text: str) -> tuple[Counter[_Stack], Counter[_Stack]]:
    """Live and allocated bytes, from the text of /debug/pprof/heap?debug=1."""
    head, *records = re.split(r"\n(?=\d+: )", text.partition("\n# runtime.MemStats")[0])
    period = int(head.rpartition("heap/")[2]) / 2
    live: Counter[_Stack] = Counter()
    allocated: Counter[_Stack] = Counter()
    for record in records:
        _, held, count, size = map(int, re.findall(r"\d+", record)[:4])
        frames = re.findall(r"^#\t\w+\t+(.*)\+0x\w+\t+.*:(\d+)$", record, re.MULTILINE)
        stack = tuple((function, int(line)) for function, line in frames)
        if size:
            scale = 1 / -expm1(-size / count / period)
            live[stack] += round(held * scale)
            allocated[stack] += round(size * scale)
    return +live, allocated


def _go_heap(report: Json) -> Json:
    return dict(next(heap for heap in report["heaps"] if heap["kind"] == "go"))


def _frames_agreed(theirs: Counter[_Stack], heap: Json) -> tuple[int, int]:
    """A stack counts only if all of pprof's frames are ours. Where it is cut, we may have more."""
    ours = [
        tuple((frame["function"], frame["line"]) for frame in site["frames"])
        for site in heap["sites"]
    ]
    starts = {stack[:length] for stack in ours for length in range(len(stack) + 1)}
    return sum(len(stack) for stack in theirs if stack in starts), sum(map(len, theirs))


def _describe(program: Path) -> str:
    with program.open("rb") as file:
        elf = Elf(file.fileno())
        facts = [version_of(elf), f"{program.stat().st_size / 1e6:.0f} MB"]
        facts += ["stripped"] * (".symtab" not in elf.sections)
        return ", ".join(map(str, facts + ["PIE"] * (file.read(18)[16] == _ET_DYN)))


def _compare(name: str, port: int, pid: int) -> Iterator[Check]:
    """Asking for its profile can start a collection, so we read first. One may yet intervene."""
    views = ("live", "allocated")
    for _ in range(3):
        live, allocated = (_go_heap(profile("snapshot", pid, "--view", view)) for view in views)
        text = _get(port, "/debug/pprof/heap?debug=1")
        if int(re.findall(r"\d+", text)[3]) == allocated["sampled_bytes"]:
            break
    pprof = _by_pprof(text)
    for view, theirs, ours in zip(views, pprof, (live, allocated), strict=True):
        wanted = sum(theirs.values())
        is_equal = wanted > 0 and abs(ours["bytes"] - wanted) <= wanted / 10_000
        yield Check(
            f"{name}: {view} bytes are pprof's", is_equal, f"{ours['bytes']:,} of {wanted:,}"
        )
    agreed, frames = _frames_agreed(pprof[1], allocated)
    is_named = frames > 0 and agreed >= 0.99 * frames
    yield Check(f"{name}: frames have pprof's name and line", is_named, f"{agreed:,} of {frames:,}")


def _growing(report: Json) -> list[str]:
    leads = ((each["kind"], each["lead"]) for each in report["findings"] if each["growing"])
    return [
        f"{kind} at {os.path.basename(lead['file'] or '')}:{lead['line']}" for kind, lead in leads
    ]


def _unjudged(report: Json) -> list[str]:
    return [spot["kind"] for spot in report["blind_spots"]]


def _judged(pid: int) -> Json:
    report = profile("snapshot", pid, "--for=30s")
    is_short = "few_collections" in _unjudged(report)
    return profile("snapshot", pid, "--for=3m") if is_short else report


def _healthy(name: str, subject: Subject) -> Iterator[Check]:
    program, ports = subject.program(), _free_ports()
    with _running([program, *subject.arguments.format(*ports).split()]) as pid:
        wait_for(lambda: _answers(ports[0]), name, 120)
        with repeating(0.002, lambda _: _get(ports[0], subject.load)):
            report = _judged(pid)
        seen = f"{_describe(program)}; growing {_growing(report)}; blind spots {_unjudged(report)}"
        yield Check(
            f"{name} is judged under load, and quiet",
            not (_growing(report) or _unjudged(report)),
            seen,
        )
        yield from _compare(name, ports[0], pid)
        parts = profile("memory", pid)["memory"]
        share = parts["unknown"] / sum(size or 0 for size in parts.values())
        yield Check(f"{name}: under a tenth of RSS is unknown", share < 0.1, f"{share:.1%}")


def _leak(name: str, module: str, versions: tuple[str, str], culprit: str) -> Iterator[Check]:
    programs = [_built(name, f"{module}@{version}", f"{name}.go") for version in versions]
    with ExitStack() as stack:
        pids = [stack.enter_context(_running([program])) for program in programs]
        leaky, fixed = (_judged(pid) for pid in pids)
    found = _growing(leaky)
    yield Check(f"{name} {versions[0]} grows in {culprit}", culprit in found, ", ".join(found))
    said = _growing(fixed) + _unjudged(fixed)
    yield Check(f"{name} {versions[1]} is judged, and quiet", not said, ", ".join(said))


def go() -> Iterator[Check]:
    for name, subject in _SUBJECTS.items():
        yield from _healthy(name, subject)
    # Issue 110 of pond: the queue keeps the tasks that it has handed out.
    yield from _leak("pond", "github.com/alitto/pond/v2", ("v2.3.2", "v2.3.3"), "go at pond.go:19")
    # Pull request 30 of backoff: a cancelled controller stays blocked on its channel.
    module, culprit = "github.com/lestrrat-go/backoff/v2", "goroutine at controller.go:46"
    yield from _leak("backoff", module, ("v2.0.7", "v2.0.8"), culprit)
