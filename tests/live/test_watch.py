"""Following, through real perf and through the ledger."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from poireau.target import procfs
from tests.live.test_symbols import python_extension
from tests.live.watching import Watch, as_root, probes
from tests.support import (
    ROOT,
    SURE,
    allocator,
    build,
    get,
    names,
    need,
    need_root,
    poireau,
    preloaded,
    profile,
    run,
    samples_in,
    sites_of,
)
from tools.support import wait_for

# One at a time, since the kernel's list of probes is shared.
pytestmark = pytest.mark.xdist_group("perf")
SOURCES = {"perf": ["--no-ledger"], "ledger": ["--source", "ledger"], "both": ["--source", "perf"]}


@pytest.fixture(params=SOURCES)
def source(request):
    return SOURCES[request.param]


def test_each_signal_works_on_an_idle_target(puppet, spawn, library, source):
    host = puppet(library=library)
    watch = Watch(spawn, host.pid, *source, "--min-age", "2s")
    for order in (("a", 5), ("free", 1), ("resize", 1, 2 * SURE)):
        host.tell(*order)
    report = watch.ask()
    assert (samples_in(report, "leak_a"), samples_in(report, "resize")) == (3, 1)
    assert names(sites_of(report, "leak_a")[0]["frames"])[:3] == ["leak_a", "obey", "main"]
    frees = watch.ask(signal.SIGUSR2)["recent_frees"]
    story = [(f["kind"], f["allocated"][0]["function"], f["freed"][0]["function"]) for f in frees]
    assert story == [("realloc", "leak_a", "resize"), ("free", "leak_a", "release")]
    time.sleep(2)
    host.tell("b", 2)
    report = watch.ask(signal.SIGUSR1)
    assert (samples_in(report, "leak_a"), samples_in(report, "leak_b")) == (3, 0)
    assert samples_in(watch.ask(signal.SIGUSR1), "leak_a") == 0
    host.end()
    last = watch.next()
    assert (samples_in(last, "leak_a"), samples_in(last, "leak_b")) == (3, 2)
    assert ("last look" in " ".join(last["notes"])) == ("ledger" in source)
    watch.finish()
    assert probes(library) == []


def test_silence_is_not_reported_as_a_clean_heap(puppet, spawn, library):
    watch = Watch(spawn, puppet(library=library).pid, "--no-ledger")
    assert "says nothing about leaks" in watch.ask()["notes"][0]


def test_the_timer_and_the_peak(puppet, spawn, library, source):
    host = puppet(library=library)
    watch = Watch(
        spawn,
        host.pid,
        *source,
        "--every",
        "0.5s",
        "--min-age",
        "1s",
        "--track-high-water-mark",
        "20M",
    )
    host.tell("a", 2)
    host.tell("b", 40)
    host.tell("free", 40)
    assert samples_in(watch.next("old samples"), "leak_a") == 0
    wait_for(lambda: samples_in(watch.next("old samples"), "leak_a") == 2)
    peak = watch.passed_over[-1] if watch.passed_over else watch.next("high-water mark")
    assert (peak["occasion"], samples_in(peak, "leak_b")) == ("high-water mark", 40)


def test_threads_children_and_exec_after_attaching(puppet, spawn, library, source):
    host = puppet(library=library)
    watch = Watch(spawn, host.pid, *source)
    host.tell("thread", 3)
    child = host.tell("child", 2)
    report = watch.ask()
    assert (samples_in(report, "leak_in_thread"), samples_in(report, "leak_in_child")) == (3, 2)
    assert {process["pid"] for process in report["processes"]} == {host.pid, child}
    host.send("exec")
    time.sleep(1.5)
    host.tell("b", 4)
    report = watch.ask()
    assert (samples_in(report, "leak_in_thread"), samples_in(report, "main")) == (0, 6)


@pytest.mark.parametrize("source", ["perf", "both"])
def test_a_crash_gives_the_last_events_and_the_recent_frees(puppet, spawn, library, source):
    host = puppet(library=library)
    watch = Watch(spawn, host.pid, *SOURCES[source])
    host.send("a 3\nfree 1\ncrash")
    report = watch.next()
    assert (samples_in(report, "leak_a"), report["processes"][0]["state"]) == (2, "killed")
    assert names(report["recent_frees"][0]["freed"])[0] == "release"
    watch.finish()


def test_a_fault_is_explained_by_watch(spawn, library):
    script = 'read -r _; exec "$0" write-freed'
    environment = preloaded(1, library, GUARD=1)
    host = spawn(
        ["sh", "-c", script, build("programs/misuse.c", "-O0")],
        env=environment,
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    wait_for(lambda: "libpoireau" in Path(f"/proc/{host.pid}/maps").read_text())
    watch = Watch(spawn, host.pid)
    host.stdin.close()
    (fault,) = watch.next()["faults"]
    assert fault["kind"] == "use-after-free"
    assert [names(fault[key])[0] for key in ("allocated", "freed", "accessed")] == [
        "make_block",
        "drop_block",
        "misbehave",
    ]


def test_system_wide_keeps_processes_apart(puppet, spawn, library, scratch):
    programs = [
        shutil.copy(build("programs/puppet.c", "-O0"), scratch / name)
        for name in ("wide-a", "wide-b", "unwanted")
    ]
    first = puppet(program=programs[0], library=library)
    watch = Watch(spawn, "*", "--no-ledger", "--library", library, "--comm", "^wide-")
    second, third = (puppet(program=program, library=library) for program in programs[1:])
    for host in (first, second, third):
        host.tell("a", 3)
    second.tell("free", 2)
    report = watch.ask(signal.SIGINT)
    assert {p["name"]: p["sampled_bytes"] // SURE for p in report["processes"]} == {
        "wide-a": 3,
        "wide-b": 1,
    }
    watch.finish()


def test_earlier_allocations_appear_and_perf_agrees_with_the_ledger(puppet, spawn, library):
    host = puppet(library=library)
    host.tell("b", 2)
    time.sleep(1)
    both, alone = Watch(spawn, host.pid), Watch(spawn, host.pid, "--no-ledger")
    for order in (("a", 300, 20_000), ("resize", 100, 9_000), ("free", 50), ("thread", 9, 30_000)):
        host.tell(*order)

    def live_set(report):
        sites = [site for site in report["sites"] if "leak_b" not in names(site["frames"])]
        return sorted((names(s["frames"])[0], block[0]) for s in sites for block in s["blocks"])

    report = both.ask()
    assert sites_of(report, "leak_b")[0]["oldest_seconds"] > 1
    assert live_set(report) == live_set(alone.ask()) == live_set(profile("snapshot", host.pid))


@pytest.mark.parametrize("stacks", [0, 1])
def test_losses_are_repaired_and_reported(puppet, spawn, library, stacks):
    host = puppet(library=library, STACKS=stacks)
    # The kernel tells of a loss only with the next event on the same CPU.
    os.sched_setaffinity(host.pid, {min(os.sched_getaffinity(0))})
    watch = Watch(spawn, host.pid)
    host.tell("a", 10)
    assert samples_in(watch.ask(), "leak_a") == 10
    watch.process.send_signal(signal.SIGSTOP)
    host.tell("churn", 8000)
    host.tell("free", 7)
    watch.process.send_signal(signal.SIGCONT)
    time.sleep(1)
    host.tell("churn", 1)
    report = watch.ask()
    assert report["sampled_bytes"] // SURE == samples_in(report, "leak_a") == 3
    assert report["lost_events"] > 0


SERVER = """
import extension, http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        extension.render_page()
        self.send_response(204)
        self.end_headers()
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.mark.parametrize("source", ["perf", "both"])
def test_a_leak_in_a_threaded_python_server_is_found(spawn, library, source, seeded):
    environment = preloaded("512K", library, LEDGER_DIR=library.parent)
    server = spawn(
        [sys.executable, "-c", SERVER],
        env=environment,
        cwd=python_extension().parent,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    port = int(server.stdout.readline())
    watch = Watch(spawn, server.pid, *SOURCES[source])
    for _ in range(200):
        get(f"http://127.0.0.1:{port}/")
    assert "render_page" in names(watch.ask()["sites"][0]["frames"])


def test_a_target_in_other_namespaces_with_its_own_library(puppet, spawn, scratch, library):
    need_root()
    (inside := scratch / "inside").mkdir()
    (volume := scratch / "volume").mkdir()
    script = f"""mount -t tmpfs none {inside}; cp {library} "$0" {inside}
        LD_PRELOAD={inside}/libpoireau.so POIREAU_LEDGER_DIR=$1 exec {inside}/puppet"""
    for directory in ("", volume):
        contained = [
            "unshare",
            "--mount",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
            "sh",
            "-ec",
            script,
        ]
        host = puppet(
            library="",
            before=[*contained, build("programs/puppet.c", "-O0")],
            program=directory or " ",
            QUIET=1,
        )
        assert host.tell("a", 2) == 1
        pid = procfs.family([host.pid])[1]
        assert samples_in(profile("snapshot", pid), "leak_a") == 2
        watch = Watch(spawn, pid, "--source", "perf")
        host.tell("b", 3)
        report = watch.ask()
        host.end("exit 200")
        assert (samples_in(report, "leak_a"), samples_in(report, "leak_b")) == (2, 3)
    debug = ["--debug-dir", build("programs/puppet.c", "-O0").parent]
    assert samples_in(profile("report", volume, *debug), "leak_b") == 3


def test_bpftrace_sums_the_opentelemetry_weights_to_the_total(puppet, spawn, library):
    need("bpftrace")
    host = puppet(65536, library=library, SEED=3)
    third = {"x86_64": "dx", "aarch64": "r2"}[os.uname().machine]
    program = f"""usdt:{library}:otel_memory:alloc {{ @bytes = sum(arg2); @allocs = count(); }}
        usdt:{library}:otel_memory:free {{ @frees = count(); }}
        usdt:{library}:otel_memory:alloc {{ @by_register = sum(reg("{third}")); }}
        interval:ms:50 {{ printf("on\\n"); }}"""
    tracer = spawn(
        as_root("bpftrace", "-q", "-B", "line", "-p", host.pid, "-e", program),
        stdout=subprocess.PIPE,
    )
    assert tracer.stdout.readline() == "on\n"
    for order in (("churn", 400_000, 1000), ("a", 100), ("resize", 100, 2 * SURE), ("free", 100)):
        host.tell(*order)
    tracer.send_signal(signal.SIGINT)
    totals = dict(line.split(": ") for line in tracer.communicate()[0].splitlines() if "@" in line)
    assert int(totals["@bytes"]) == pytest.approx(700 * SURE, abs=4 * (400 * SURE * 65536) ** 0.5)
    assert totals["@allocs"] == totals["@frees"]
    assert totals["@by_register"] == totals["@bytes"]


def test_doctor_passes_a_good_process_and_explains_a_bad_one(puppet, library):
    assert "FAIL" not in poireau("doctor", puppet().pid).stdout
    second = puppet(library=f"{allocator('jemalloc')} {library}")
    assert (
        f"Fix: restart with LD_PRELOAD='{library} "
        in poireau("doctor", second.pid, status=1).stdout
    )
    assert "has not loaded" in poireau("doctor", puppet(library="").pid, status=1).stdout
    assert (
        "apt-get install linux-perf"
        in poireau("doctor", status=1, env=os.environ | {"PERF": "none"}).stdout
    )


@pytest.mark.parametrize("privileged", [True, False])
def test_the_demo_names_the_leak(privileged, ordinary, checkout, library, seeded):
    shutil.copytree(ROOT / "demo", checkout / "demo")
    bare = {"PATH": "/usr/bin:/bin", "PERF": "none", "POIREAU_SEED": os.environ["POIREAU_SEED"]}
    options = {} if privileged else ordinary[0] | {"env": bare}
    done = run([checkout / "demo/run.sh"], **options)
    followed, answer = done.stdout.split("$ poireau ")[1:]
    assert "1 site is growing: lose_reply (server.c:" in followed
    assert "growing by" in answer
    assert "> lose_reply (server.c:" in answer
    assert ("through perf" in done.stderr) == privileged
