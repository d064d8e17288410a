"""usage: guest.py TRIAL... Runs in a virtual machine or sandbox, and prints results as JSON."""

import contextlib
import ctypes
import itertools
import json
import os
import platform
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
CLI = [sys.executable, str(ROOT / "scripts/poireau.py")]
PRELOAD = {"LD_PRELOAD": str(ROOT / "libpoireau.so"), "POIREAU_SAMPLE_PERIOD_BYTES": "64K"}
NOBODY: dict[str, Any] = {"user": 65534, "group": 65534, "extra_groups": []}
MIB = 2**20
LEAK_PY = """import os, sys, time
kept = []
print("ready", flush=True)
for _ in range(int(sys.argv[1])):
    kept.append(b"x" * 200000)
    time.sleep(0.01)
os._exit(0)
"""
LEAK_RB = """kept = []
100.times { kept << "x" * 1_000_000 }
puts "ready"; $stdout.flush; sleep
"""
LEAK_JS = """const kept = [];
function keep() { kept.push(Buffer.alloc(1e6, 1)); }
for (let count = 0; count < 100; count++) keep();
console.log("ready"); setInterval(() => kept.length, 1e6);
"""
Results = Iterator[tuple[str, object, object]]  # a claim, whether it held, and what was seen
Json = dict[str, Any]


def poireau(*words: object, **options: Any) -> subprocess.CompletedProcess[str]:
    command = [*CLI, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def profile(command: str, *words: object) -> Json:
    done = poireau(command, "--format", "json", "-o", "-", *words)
    if done.returncode:
        raise RuntimeError(f"{command}: {done.stderr.strip()[-400:]}")
    return dict(json.loads(done.stdout.splitlines()[-1]))


def settings(runtime: str) -> dict[str, str]:
    lines = poireau("env", runtime).stdout.splitlines()
    found = dict(line.split("=", 1) for line in lines)
    return found | {"POIREAU_SAMPLE_PERIOD_BYTES": "64K"}


@contextlib.contextmanager
def started(
    command: Sequence[object], variables: dict[str, str] | None = None, **options: Any
) -> Iterator[subprocess.Popen[str]]:
    """Once it has printed a line."""
    options |= {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | (variables or {})
    with subprocess.Popen(list(map(str, command)), env=environment, text=True, **options) as host:
        try:
            if not host.stdout or not host.stdout.readline():
                raise RuntimeError(f"{command[0]} never got ready")
            yield host
        finally:
            host.kill()


def bytes_at(report: Json, file: str, line: int) -> int:
    def is_there(frame: Json) -> bool:
        return (frame.get("file") or "").endswith(file) and frame["line"] == line

    sites = (site for heap in (report, *report.get("heaps", ())) for site in heap["sites"])
    return sum(site["bytes"] for site in sites if any(map(is_there, site["frames"])))


def sites_under(report: Json, function: str) -> list[Json]:
    return [s for s in report["sites"] if any(f["function"] == function for f in s["frames"])]


def blames(claim: str, report: Json, file: str, line: int, truth: float) -> Results:
    found = bytes_at(report, file, line)
    yield claim, 0.6 < found / truth < 1.4, f"{found / MIB:.0f} MiB of {truth / MIB:.0f}"


def system() -> str:
    libc = "-".join(platform.libc_ver())
    return f"{platform.release()}, {libc}, pages of {os.sysconf('SC_PAGE_SIZE') // 1024} KiB"


def strict_kernel() -> Results:
    code = ctypes.cast(ctypes.CDLL(None).abs, ctypes.c_void_p).value or 0
    is_refused = True
    with open("/proc/self/mem", "r+b", buffering=0) as memory, contextlib.suppress(OSError):
        os.pwrite(memory.fileno(), os.pread(memory.fileno(), 1, code), code)
        is_refused = False
    yield "the kernel lets only a tracer write to code", is_refused, system()
    with started([ROOT / "borrowed", "idle"], PRELOAD, **NOBODY) as willing:
        said = poireau("attach", willing.pid, **NOBODY)
        yield "Yama lets a user in where the process invites it", not said.returncode, said.stderr
    with started([sys.executable, "leak.py", 10**4], **NOBODY) as host:
        for command in ("memory", "attach"):
            said = poireau(command, host.pid, **NOBODY)
            yield f"{command} names Yama when it refuses", "Yama forbids" in said.stderr, ""


def hardened_processor() -> Results:
    features = Path("/proc/cpuinfo").read_text().split()
    is_guarded = " bt" in Path("/proc/self/smaps").read_text()
    has_all = is_guarded and {"paca", "bti", "sve"} <= set(features)
    yield "BTI, pointer authentication and SVE are on", has_all, system()


def python() -> Results:
    report = profile("run", "--period", "64K", "--", sys.executable, "leak.py", 500)
    found = bytes_at({"sites": [site for site in report["sites"] if site["growing"]]}, "leak.py", 5)
    yield "run finds Python's leaking line", found > 6e7, f"{found / MIB:.0f} MiB growing"


def ruby() -> Results:
    with started(["ruby", "leak.rb"], settings("ruby")) as host:
        yield from blames("Ruby's line", profile("snapshot", host.pid), "leak.rb", 2, 1e8)


def java() -> Results:
    program = next(Path("/usr/lib/jvm").glob("*/bin/java"))
    with started([program, "-cp", ROOT, "Leak"], settings("java")) as host:
        yield from blames("Java's line", profile("snapshot", host.pid), "Leak.java", 8, 100 * MIB)


def node() -> Results:
    with started(["node", "leak.js"], settings("node")) as host:
        yield from blames("Node's function", profile("snapshot", host.pid), "leak.js", 2, 1e8)


def go() -> Results:
    with started([ROOT / "leak-go"]) as host:
        yield from blames("Go's line", profile("snapshot", host.pid), "leak.go", 15, 100 * MIB)


@contextlib.contextmanager
def redis_server(variables: dict[str, str]) -> Iterator[int]:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--port", 0, "--unixsocket", f"{folder}/socket", "--save", ""]
        with started(["redis-server", *options], variables | {"LC_ALL": "C"}, cwd=folder) as host:
            while not os.path.exists(f"{folder}/socket"):
                if host.poll() is not None:
                    raise RuntimeError(f"Redis ended: {host.communicate()[0][-300:]}")
                time.sleep(0.1)
            yield host.pid


def fill_redis(pid: int) -> None:
    """With 50 MB."""
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(f"{os.readlink(f'/proc/{pid}/cwd')}/socket")
        for number in range(500):
            client.sendall(b"SETRANGE key%d 99999 x\r\n" % number)
            if client.recv(100) != b":100000\r\n":
                raise RuntimeError("Redis gave a wrong answer")


def is_about_50_mb(estimate: int) -> bool:
    """Its standard deviation is 1.2 MB, and Redis holds about 1 MB of its own."""
    return 4.6e7 < estimate < 5.6e7


def redis() -> Results:
    with redis_server(PRELOAD) as pid:
        fill_redis(pid)
        report = profile("why", pid, "--pause")
    yield (
        "Redis's heap is sampled",
        is_about_50_mb(report["bytes"]),
        f"{report['bytes']:,.0f} bytes",
    )
    lost = sum(site["holding"]["lost"] for site in report["sites"])
    yield "why calls none of it lost", not lost, f"{lost} samples"
    with started([sys.executable, "leak.py", 10**4]) as host:
        time.sleep(3)
        parts = profile("memory", host.pid)["memory"]
    share = parts["unknown"] / (sum(parts.values()) - (parts["returnable"] or 0))
    yield "memory names 95% of Python's RSS", share < 0.05, f"{share:.1%} unknown"


def threads() -> Results:
    with started([ROOT / "stacks", "own"], PRELOAD) as host:
        report = profile("why", host.pid, "--pause")
    unjoined = report["processes"][0]["memory_details"]["unjoined_threads"]
    yield "memory counts threads that were not joined", 75 <= unjoined <= 100, unjoined
    for name in ("first", "second", "third"):
        reach = json.dumps(sites_under(report, f"for_{name}")[0]["holding"])
        yield f"why names the {name} thread", f"thread {name} (tid" in reach, ""


def ps() -> Results:
    Path("/sys/fs/cgroup/cgroup.subtree_control").write_text("+memory")
    (group := Path("/sys/fs/cgroup/service")).mkdir()
    (group / "memory.max").write_text(str(1024 * MIB))
    with started([sys.executable, "leak.py", 10**4]) as host:
        (group / "cgroup.procs").write_text(str(host.pid))
        report = profile("ps", "--for", "3s")
    first = report["processes"][0]
    is_right = first["pid"] == host.pid and first["cgroup"] == "/service"
    yield "ps puts the growing process first", is_right and first["growth_bytes_per_second"], first
    limits = json.dumps(report["cgroups"])
    yield "ps knows its limit, under cgroup v2", str(1024 * MIB) in limits, limits


def attach() -> Results:
    with redis_server({}) as pid:
        said = poireau("attach", pid, "--period", "64K")
        fill_redis(pid)
        found = profile("snapshot", pid)["bytes"]
        yield "attach to Redis", is_about_50_mb(found), said.stdout.strip() or said.stderr
    with started([sys.executable, "leak.py", 10**4]) as host:
        said = poireau("attach", host.pid, "--period", "64K")
        time.sleep(1)
        found = bytes_at(profile("snapshot", host.pid), "leak.py", 5)
        yield "attach to Python", found, said.stdout.strip() or said.stderr
    with started([ROOT / "stacks", "own"]) as host:
        said = poireau("attach", host.pid)
        yield "attach by a thread that is not the first", not said.returncode, said.stdout.strip()
    with started([ROOT / "borrowed", "handler"]) as host:
        said = poireau("attach", host.pid, "--timeout", "0.1s")
        yield "attach keeps out of a signal handler", "in a signal handler" in said.stderr, ""
    with started([ROOT / "borrowed", "sleep"]) as host:
        time.sleep(3)
        said = poireau("attach", host.pid)
        yield (
            "a long sleep ends on time",
            not said.returncode and not host.wait(),
            said.stderr[-200:] * bool(said.returncode),
        )


def _load_until_killed(pid: int, fatal: int, *, in_memory: bool) -> int:
    """The status of an analyzer that is killed before that ptrace request."""
    sys.path.insert(0, str(ROOT / "scripts"))
    from poireau.attach import loading
    from poireau.target import ptrace

    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    numbers, ask = itertools.count(), ptrace.Thread._ask

    def counted(*arguments: Any) -> None:
        if next(numbers) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        ask(*arguments)

    try:
        ptrace.Thread._ask = counted  # type: ignore[assignment,method-assign]
        if in_memory:
            loading._path_for = lambda pid: None
        os._exit(bool(loading.load(pid, loading.Options(20, allows_seccomp=False)).problem))
    finally:
        os._exit(2)


def killed_attach() -> Results:
    for mode in ("registers", "poll"):
        statuses, loads, outcome = [], 0, -signal.SIGKILL.value
        while outcome == -signal.SIGKILL:
            with started([ROOT / "borrowed", mode]) as host:
                outcome = _load_until_killed(host.pid, len(statuses), in_memory=mode == "poll")
                while (
                    "SigBlk:\t0000000000000000" not in Path(f"/proc/{host.pid}/status").read_text()
                ):
                    time.sleep(0.01)
                loads += "libpoireau" in Path(f"/proc/{host.pid}/maps").read_text()
                if mode == "registers":
                    host.send_signal(signal.SIGUSR1)
                else:
                    print(file=host.stdin, flush=True)
                statuses.append(host.wait(30))
        claim = f"a host ({mode}) notices no attach, killed before any request or not"
        seen = f"{len(statuses)} tries, {loads} loaded, statuses {set(statuses)}"
        yield claim, not outcome and loads and not any(statuses), seen


def sandboxed() -> Results:
    os.mkdir("ledgers")
    variables = settings("python") | {"POIREAU_LEDGER_DIR": os.path.abspath("ledgers")}
    with started([sys.executable, "leak.py", 10**4], variables) as host:
        time.sleep(2)
        yield "snapshot gives the line", bytes_at(profile("snapshot", host.pid), "leak.py", 5), ""
        state = profile("report", "ledgers")["processes"][0]["state"]
        yield "report knows that it runs", state == "running", state
        said = poireau("period", host.pid, "128K")
        yield "period changes", not said.returncode, said.stdout.strip() or said.stderr
        for command in ("memory", "why"):
            said = poireau(command, host.pid)
            yield (
                f"{command} says why it cannot",
                said.returncode == 2 and "pagemap" in said.stderr,
                "",
            )
    report = profile("report", "ledgers")
    state = report["processes"][0]["state"]
    yield "report reads a killed one", state == "killed" and bytes_at(report, "leak.py", 5), state
    with started([sys.executable, "leak.py", 10**4]) as host:
        said = poireau("attach", host.pid)
        yield "attach says why it cannot", "needs Linux 5.1" in said.stderr, ""
        yield "and leaves the process running", host.poll() is None, ""


def main() -> None:
    os.chdir(folder := tempfile.mkdtemp())
    os.chmod(folder, 0o777)
    for name, text in {"leak.py": LEAK_PY, "leak.rb": LEAK_RB, "leak.js": LEAK_JS}.items():
        Path(name).write_text(text)
    for trial in sys.argv[1:]:
        try:
            for claim, held, seen in globals()[trial]():
                print("\nresult", json.dumps([claim, bool(held), str(seen)]), flush=True)
        except Exception as error:
            print("\nresult", json.dumps([trial, False, repr(error)]), flush=True)
    print("result end", flush=True)


main()
