"""snapshot, report and run, on real processes and with no perf."""

import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from poireau.model.store import Store
from poireau.session.collect.ledgers import Ledgers
from tests.support import (
    CLI,
    SURE,
    build,
    lacks,
    names,
    need_root,
    poireau,
    profile,
    run,
    samples_in,
    sites_of,
)
from tools.support import wait_for


def puppet_program():
    return build("programs/puppet.c", "-O0")


def test_an_ordinary_user_takes_a_snapshot_with_true_ages(puppet, ordinary, checkout):
    options, cli = ordinary
    host = puppet(library=checkout / "libpoireau.so", options=options)
    host.tell("a", 5)
    time.sleep(0.5)
    for order in (("b", 4), ("free", 1), ("thread", 2)):
        host.tell(*order)
    report = profile("snapshot", host.pid, cli=cli, **options)
    assert [samples_in(report, name) for name in ("leak_a", "leak_b", "leak_in_thread")] == [
        7,
        3,
        2,
    ]
    assert (
        report["sites"][0]["oldest_seconds"] > 0.5 + sites_of(report, "leak_b")[0]["oldest_seconds"]
    )
    assert report["rss_bytes"] > 0
    assert len(os.listdir(f"/proc/{host.pid}/fd")) == 3


def test_a_refusal_says_why_and_a_file_gets_round_it(puppet, ordinary, checkout):
    options, cli = ordinary
    host = puppet(library=checkout / "libpoireau.so", options=options, LEDGER_DIR=checkout)
    host.tell("a", 3)
    host.tell("private")
    complaint = poireau("snapshot", host.pid, cli=cli, status=2, **options).stderr
    assert "not dumpable" in complaint
    assert "POIREAU_LEDGER_DIR" in complaint
    (ledger,) = checkout.glob("*.ledger")
    assert ledger.stat().st_mode & 0o777 == 0o600
    report = profile("report", checkout, cli=cli, **options)
    assert (samples_in(report, "leak_a"), report["processes"][0]["state"]) == (3, "running")


@pytest.mark.parametrize("command", ["snapshot", "watch", "top", "serve"])
def test_a_process_without_the_library_is_an_error(puppet, command):
    done = poireau(command, puppet(library="").pid, status=2)
    assert "has not loaded libpoireau.so" in done.stderr
    assert done.stdout == ""


def test_each_process_has_its_own_books_and_file(puppet, scratch):
    host = puppet(LEDGER_DIR=scratch)
    host.tell("a", 4)
    child = host.tell("child", 2)
    host.tell("brief", 50)
    assert profile("snapshot", host.pid)["samples"] >= 4
    assert samples_in(profile("snapshot", child), "leak_a") == 2
    assert samples_in(profile("snapshot", host.pid, "--children"), "leak_a") == 6
    assert len(list(scratch.iterdir())) == 2
    host.send("exec")
    wait_for(lambda: not samples_in(profile("snapshot", host.pid), "leak_a"))
    host.end()
    assert [path.name.split("-")[1] for path in scratch.iterdir()] == [str(child)]


def test_the_ledger_outlives_a_kill_at_a_memory_limit(puppet, scratch):
    need_root()
    first, second = Path("/sys/fs/cgroup/memory"), Path("/sys/fs/cgroup")
    group = (first if first.exists() else second) / f"heap-test-{os.getpid()}"
    try:
        group.mkdir()
    except OSError:
        lacks("a writable memory cgroup")
    try:
        (group / ("memory.limit_in_bytes" if first.exists() else "memory.max")).write_text("60M")
        host = puppet(LEDGER_DIR=scratch)
        (group / "cgroup.procs").write_text(str(host.pid))
        host.tell("churn", 2)
        host.send("fill", 2000)
        assert host.process.wait(60) == -signal.SIGKILL
    finally:
        group.rmdir()
    text = poireau("report", scratch).stdout
    assert "killed" in text
    assert text.index("> fill_memory") < text.index("Recent frees") < text.index("> churn")
    assert samples_in(profile("report", scratch), "fill_memory") > 40


def test_200_kills_at_random_moments_each_leave_a_readable_ledger(puppet, scratch):
    generator = random.Random(1)
    for _ in range(200):
        host = puppet(1, LEDGER_DIR=scratch)
        host.tell("a", 3)
        host.tell("storm", 2)
        time.sleep(generator.uniform(0, 0.004))
        host.process.kill()
        host.process.communicate()
        heap = Store()
        ledgers = Ledgers(heap)
        ledgers.look_in(str(scratch))
        ledgers.remove_closed()
        (process,) = heap.processes.values()
        sizes = [sample.size for sample in process.malloc.live.values() if sample.size >= 1000]
        assert process.state == "killed"
        assert process.source.damaged <= 2
        assert sizes.count(SURE) == 3
        assert all(size == SURE or (size < 9000 and size % 8 == 0) for size in sizes)


def test_a_reader_of_a_busy_host_sees_whole_records(puppet):
    host = puppet(1)
    host.tell("storm", 2)
    heap = Store()
    ledgers = Ledgers(heap)
    ledgers.require(host.pid)
    for _ in range(30):
        ledgers.reload()
        (process,) = heap.processes.values()
        assert len(process.malloc.live) < 2 * 256 * 1.2
        assert all(
            sample.size < 9000 and sample.stack.frames for sample in process.malloc.live.values()
        )


@pytest.mark.parametrize("trouble", ["missing", "file", "read-only", "full", "limit"])
def test_a_bad_directory_never_harms_the_host(puppet, scratch, trouble):
    (scratch / "file").touch()
    directory = {"missing": scratch / "none", "file": scratch / "file", "read-only": "/proc"}.get(
        trouble, scratch
    )
    before = ["prlimit", "--fsize=1000"] if trouble == "limit" else []
    if trouble == "full":
        need_root()
        before = [
            "unshare",
            "-m",
            "sh",
            "-c",
            f'mount -t tmpfs -o size=400k none {scratch}; exec "$0"',
        ]
    host = puppet(1, before=before, LEDGER_DIR=directory, QUIET=1)
    host.tell("a", 20_000, 100)
    report = profile("snapshot", host.pid)
    assert samples_in(report, "leak_a") + report["declined_samples"] == 20_000
    assert report["notes"]
    assert host.end() == 0


def test_a_ledger_of_a_later_version_costs_no_descriptor(puppet, scratch):
    host = puppet(LEDGER_DIR=scratch)
    host.tell("a", 1)
    with next(scratch.iterdir()).open("r+b") as file:
        file.seek(16)
        file.write(b"\x63")
    ledgers, before = Ledgers(Store()), len(os.listdir("/proc/self/fd"))
    ledgers.look_at([host.pid] * 5)
    assert len(os.listdir("/proc/self/fd")) <= before
    assert "upgrade the analyzer" in poireau("snapshot", host.pid, status=2).stderr


def test_a_planted_symlink_is_not_followed(puppet, scratch):
    (victim := scratch / "victim").write_text("precious")
    (scratch / "poireau-1-1.ledger").symlink_to(victim)
    puppet(LEDGER_DIR=scratch).tell("a", 1)
    assert "skipping a ledger" in poireau("report", scratch).stderr
    assert victim.read_text() == "precious"


def test_stacks_survive_a_big_frame_and_say_when_they_are_cut(puppet):
    host = puppet()
    host.tell("frame", 1)
    host.tell("deep", 1)
    report = profile("snapshot", host.pid)
    assert names(sites_of(report, "big_frame")[0]["frames"])[:4] == [
        "leak_a",
        "big_frame",
        "obey",
        "main",
    ]
    (deep,) = sites_of(report, "recurse")
    assert (len(deep["frames"]), deep["cut"]) == (128, True)


def test_a_report_says_when_malloc_does_not_explain_the_rss(puppet):
    host = puppet()
    host.tell("fill", 60)
    assert profile("snapshot", host.pid)["notes"] == []
    host.tell("mmap", 1, 200 * SURE)
    said = poireau("snapshot", host.pid, "--top", 20).stdout
    assert "malloc does not explain the RSS" in said
    assert "is in mappings made without malloc" in said


def test_run_says_when_malloc_does_not_explain_the_growth(seeded):
    orders = "steady 150 100000\nmmap 1 300000000\nsteady 200 100000\n"
    report = profile("run", "--period", "16K", "--", puppet_program(), input=orders)
    assert "malloc does not explain the growth" in report["notes"][0]
    assert report["history"][-1]["bytes"] > report["history"][0]["bytes"]


def test_a_forked_childs_shared_pages_are_not_taken_for_growth(puppet):
    host, heap = puppet(), Store()
    ledgers = Ledgers(heap)
    host.tell("fill", 100)
    ledgers.require(host.pid)
    ledgers.require(host.tell("child", 1))
    ledgers.reload()
    assert heap.history[-1].anonymous < 1.1 * heap.history[0].anonymous


def test_run_passes_streams_and_status_through(ordinary):
    options, cli = ordinary
    done = poireau(
        "run", "--", puppet_program(), input="a 3\nexit 7\n", status=7, cli=cli, **options
    )
    assert done.stdout.strip().isdigit()
    assert "> leak_a" in done.stderr
    assert "too few samples to rely on" in done.stderr
    assert "was not found" in poireau("run", "--", "no-such-program", status=127).stderr
    probe = ["sh", "-c", "ulimit -n; ls /proc/$$/fd; exec grep Sig[BI] /proc/self/status"]
    assert poireau("run", "--", *probe).stdout == run(probe).stdout


@pytest.mark.parametrize(("view", "samples"), [("live", 2), ("peak", 10), ("allocated", 5010)])
def test_run_offers_the_three_views(view, samples):
    orders = "a 10\nfree 8\nchurn 5000\n"
    words = ["--period", "16K", "--view", view, "--min-age", "0" if view == "live" else "1h"]
    report = profile("run", *words, "--", puppet_program(), input=orders)
    assert report["min_age_seconds"] == 0
    assert (report["sampled_bytes"] // SURE, report["lost_events"]) == (samples, 0)


def test_run_follows_children_and_forgets_what_exec_replaced():
    script = f"echo a 2 | {puppet_program()}; echo b 3 | {puppet_program()}"
    report = profile("run", "--period", "16K", "--", "sh", "-c", script)
    assert (samples_in(report, "leak_a"), samples_in(report, "leak_b")) == (2, 3)
    peak = profile("run", "--period", "16K", "--view", "peak", "--", "sh", "-c", script)
    assert peak["sampled_bytes"] // SURE == 3
    assert not sites_of(
        profile("run", "--period", "16K", "--", puppet_program(), input="a 4\nexec\n"), "leak_a"
    )


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_run_reports_when_the_job_is_killed(spawn, number, tmp_path):
    command = [*CLI, "run", "--period", "16K", "-o", tmp_path / "heap.json", "--", puppet_program()]
    job = spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    job.stdin.write("a 3\n")
    job.stdin.flush()
    pid = int(job.stdout.readline())
    os.kill(pid if number == signal.SIGKILL else job.pid, number)
    assert job.wait(30) == 128 + number
    assert samples_in(json.loads((tmp_path / "heap.json").read_text()), "leak_a") == 3


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_the_job_gets_each_signal_once(spawn, send):
    script = "import signal as s; s.pthread_sigmask(s.SIG_BLOCK, {15}); print(flush=True)"
    script += "; s.sigwait({15}); exit(bool(s.sigtimedwait({15}, 1)) + 5)"
    job = spawn(
        [*CLI, "run", "-o", "/dev/full", "--", CLI[0], "-c", script], stdout=subprocess.PIPE
    )
    job.stdout.readline()
    send(job.pid, signal.SIGTERM)
    assert job.wait(30) == 5


def test_run_can_be_stopped_once_its_job_is_over(spawn, tmp_path):
    os.mkfifo(tmp_path / "unread")
    job = spawn([*CLI, "run", "-o", tmp_path / "unread", "--", "true"], stderr=subprocess.PIPE)
    assert "too few samples" in job.stderr.readline()
    wait_for(lambda: job.terminate() or job.poll() is not None)
    assert job.returncode == 128 + signal.SIGTERM


def test_run_warns_of_what_it_cannot_see(scratch):
    assert (
        "statically linked"
        in poireau("run", "--", build("programs/calls.c", "-static"), "m", 1, 1).stderr
    )
    assert "own allocator" in poireau("run", "--", build("hazards/own_malloc.cc")).stderr
    need_root()
    run(["install", "-m", "4755", "-o", "nobody", "/bin/true", scratch])
    assert "setuid" in poireau("run", "--", scratch / "true").stderr


def test_estimates_match_known_truth_on_200_real_sites(scratch, seeded):
    generator, truth, functions = random.Random(5), {}, []
    calls = ["malloc(%d)", "calloc(1, %d)", "realloc(malloc(1), %d)", "memalign(64, %d)"]
    for number in range(240):
        size = int(2 ** generator.uniform(4, 19))
        count = max(int(2 ** generator.uniform(18, 22)) // size, 1)
        truth[f"site{number}"] = size * count
        functions.append(
            f"void site{number}(void) "
            f"{{ for (int i = 0; i < {count}; i++) {calls[number % 4] % size}; }}"
        )
    main = "int main(void) {" + "".join(f"{name}();" for name in truth) + "}"
    (source := scratch / "sites.c").write_text("\n".join(["#include <malloc.h>", *functions, main]))
    report = profile("run", "--period", "32K", "--", build(source, "-O0"))
    found = {site["frames"][0]["function"]: site for site in report["sites"]}
    ratios = [found[name]["bytes"] / size if name in found else 0 for name, size in truth.items()]
    covered = sum(
        name in found and found[name]["bytes_low"] <= size <= found[name]["bytes_high"]
        for name, size in truth.items()
    )
    print(f"mean {sum(ratios) / len(ratios):.4f}, covered {covered} of {len(truth)}")
    assert sum(ratios) / len(ratios) == pytest.approx(1, abs=0.03)
    assert covered >= 0.9 * len(truth)
    assert report["bytes_low"] <= sum(truth.values()) <= report["bytes_high"]


def test_top_shows_the_sites_and_quits(puppet, spawn):
    host = puppet()
    host.tell("a", 9)
    host.tell("b", 3)
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "30"}
    top = spawn([*CLI, "top", host.pid], stdin=theirs, stdout=theirs, env=environment)
    screen = b""
    while b"leak_b (puppet.c" not in screen:
        screen += os.read(ours, 65536)
    assert screen.index(b"leak_a") < screen.index(b"leak_b")
    os.write(ours, b"q")
    os.set_blocking(ours, False)
    with open(ours, "rb", buffering=0) as terminal:
        wait_for(lambda: terminal.read(65536) is None and top.poll() is not None)
    assert top.returncode == 0
