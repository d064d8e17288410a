import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from poireau.model.limits import Limit
from poireau.target import cgroup
from tests.support import CLI, TESTS, lacks, need_root, poireau, profile, run

MIB = 2**20


@pytest.fixture
def group():
    """A cgroup limited to 200 MiB, and the directory of one with no limit inside it."""
    need_root()
    hierarchy = cgroup.hierarchy() or lacks("memory cgroups")
    parent = cgroup.of(os.getpid()) if hierarchy.version == 1 else hierarchy.top
    name = os.path.join(parent, f"heap-test-{os.getpid()}")
    outer = hierarchy.directory(name)
    try:
        (outer / "inner").mkdir(parents=True)
    except OSError:
        lacks("a writable memory cgroup")
    try:
        limit = "memory.limit_in_bytes" if hierarchy.version == 1 else "memory.max"
        (outer / limit).write_text("200M")
        yield name, outer / "inner"
    finally:
        (outer / "inner").rmdir()
        outer.rmdir()


@pytest.fixture
def grower(spawn):
    def start(size=0, rate=0, workers=0, file=(), inside=None):
        command = [sys.executable, TESTS / "programs/grower.py", size, rate, workers, *file]
        if inside:  # before it starts, or its first pages would be charged elsewhere
            command = ["sh", "-c", 'echo $$ > "$0"; exec "$@"', inside / "cgroup.procs", *command]
        process = spawn(command, stdout=subprocess.PIPE)
        return [process.pid, *map(int, process.stdout.readline().split())]

    return start


def both(spawn, *words):
    """The JSON and the text, of the same seconds."""
    text = spawn([*CLI, "ps", *words], stdout=subprocess.PIPE)
    return profile("ps", *words), text.communicate()[0]


def test_the_growing_worker_comes_first_under_its_service(spawn, grower, puppet):
    (large,), (leader, _, worker), sampled = grower(80 * MIB), grower(0, 4 * MIB, 2), puppet()
    found, text = both(spawn, large, leader, sampled.pid, "--for", "2s")
    first, second, *rest = found["processes"]
    assert (first["pid"], first["leader"], second["pid"]) == (worker, leader, large)
    assert first["growth_bytes_per_second"] == pytest.approx(4 * MIB, rel=0.25)
    assert [each["growth_bytes_per_second"] for each in (second, *rest)] == [0] * 4
    assert [each["pid"] for each in found["processes"] if each["sampled"]] == [sampled.pid]
    assert f"(pid {worker}) is growing by" in text.splitlines()[0]
    assert " x3 " in text
    assert text.splitlines()[-1].startswith(f"Next: `poireau {worker}`")


def test_time_left_comes_from_an_ancestors_limit_without_its_page_cache(group, spawn, grower):
    name, inner = group
    (pid,) = grower(40 * MIB, 4 * MIB, inside=inner)
    # Well over what is checked, since some kernels reclaim cache that is not in use.
    script = f'echo $$ > {inner}/cgroup.procs; head -c 100M /dev/zero > "$0"'
    cached = Path(f"/var/tmp/heap-test-{os.getpid()}")
    try:
        run(["sh", "-c", script, cached])
        found, text = both(spawn, "--cgroup", inner, "--for", "2s")
    finally:
        cached.unlink()
    (process,) = found["processes"]
    (limit,) = [each for each in found["cgroups"] if each["cgroup"] == name]
    assert (process["pid"], process["cgroup"]) == (pid, f"{name}/inner")
    assert limit["page_cache_bytes"] > 55 * MIB
    assert limit["used_bytes"] == pytest.approx(process["private_bytes"], abs=8 * MIB)
    left = (200 * MIB - process["private_bytes"]) / (4 * MIB)
    assert limit["seconds_left"] == pytest.approx(left, rel=0.3)
    assert "of 200 MiB, and at this rate is full in" in " ".join(text.split())
    assert cgroup.tightest(pid).cgroup == name


def test_growth_in_tmpfs_is_not_laid_on_a_process(group, grower):
    file = Path(f"/dev/shm/heap-test-{os.getpid()}")
    try:
        grower(0, 4 * MIB, file=[file], inside=group[1])
        text = poireau("ps", "--cgroup", group[0], "--for", "2s").stdout
    finally:
        file.unlink()
    assert text.startswith("Files in tmpfs, or shared memory, are growing by")


def test_the_files_of_version_2_are_read(tmp_path):
    files = {
        "max": "1000",
        "current": "900",
        "stat": "anon 300\nfile 550\nshmem 150\nactive_file 100\ninactive_file 300\n"
        "slab_reclaimable 20",
        "events": "oom 3\noom_kill 2",
        "swap.max": "max",
    }
    for name, text in files.items():
        (tmp_path / f"memory.{name}").write_text(text + "\n")
    hierarchy, machine = cgroup.Hierarchy(2, "/pod", tmp_path), Limit(None, 9000, 1, swap_room=7)
    assert hierarchy.limit("/pod", machine) == Limit("/pod", 1000, 480, 150, 420, 7, 2)
    assert hierarchy.limit("/", machine) is None
    (tmp_path / "memory.max").write_text("max\n")
    assert hierarchy.limit("/pod", machine) is None


def test_a_killed_process_is_listed_with_its_ledger(puppet, scratch):
    killed, exited = puppet(LEDGER_DIR=scratch), puppet(LEDGER_DIR=scratch)
    killed.process.kill()
    killed.process.wait()
    exited.end()
    environment = os.environ | {"POIREAU_LEDGER_DIR": str(scratch)}
    deaths = profile("ps", "--for", "0", env=environment)["deaths"]
    assert [each["pid"] for each in deaths if str(scratch) in each["ledger"]] == [killed.pid]
    text = poireau("ps", killed.pid, env=environment).stdout
    assert f"Killed: puppet (pid {killed.pid})" in text
    assert f"Next: `poireau {killed.pid}`" in text
    assert "no process" in poireau("ps", exited.pid, env=environment, status=2).stderr


def test_an_ordinary_user_gets_one_screen_and_is_told_what_was_refused(ordinary, spawn):
    options, cli = ordinary
    for _ in range(50):
        spawn(["sleep", "60"])
    lines = poireau("ps", "--for", "0", cli=cli, **options).stdout.splitlines()
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 100
    assert "too short a watch" in lines[0]
    assert any(line.startswith("Not allowed to see whether the library") for line in lines)


def test_a_terminal_shows_progress_and_ctrl_c_gives_what_there_is(spawn, grower):
    (pid,) = grower(0, 4 * MIB)
    ours, theirs = pty.openpty()
    command = [*CLI, "ps", pid, "--for", "1h", "--format", "json"]
    watcher = spawn(command, stdout=subprocess.PIPE, stderr=theirs)
    os.close(theirs)
    assert b"watching 1 process" in os.read(ours, 1000)
    watcher.send_signal(signal.SIGINT)
    assert json.loads(watcher.communicate()[0])["processes"][0]["growth_bytes_per_second"] > 0
    os.close(ours)


def test_an_unknown_cgroup_is_refused():
    assert "cgroup" in poireau("ps", "--cgroup", "/no/such/group", status=2).stderr


def test_an_interpreter_is_shown_with_its_script_and_no_other_argument(spawn, tmp_path):
    (script := tmp_path / "thumbs.py").write_text("print(flush=True); input()")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    host = spawn([sys.executable, script, "--token", "hunter2"], **pipes)
    host.stdout.readline()
    text = poireau("ps", host.pid, "--for", "0.3s").stdout
    assert "thumbs.py" in text
    assert "hunter2" not in text
