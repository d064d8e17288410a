"""`poireau why` on a host whose every site has a known fate."""

import contextlib
import os
import signal
import subprocess
import sys
from collections import Counter

import pytest

from poireau import allocators
from poireau.target import pause, procfs
from poireau.target.memory import ProcessMemory
from tests.support import ROOT, allocator, build, names, poireau, preloaded, profile, sites_of
from tools.support import wait_for

LOST = ["lost_alone", "lost_in_lists", "lost_in_rings", "lost_by_a_free"]
HELD = {
    "in_a_list": "list",
    "by_the_middle": "middles",
    "by_the_slack": "slack",
    "in_a_table": "table",
    "in_a_split_block": "split",
    "in_main_locals": "the main thread's thread-locals",
    "in_thread_locals": "the stack or thread-locals of thread keeper",
    "on_a_stack": "the stack or thread-locals of thread keeper",
    "in_a_mapping": "an anonymous mapping",
    "in_shared": "shared memory",
    "in_epoll": "an epoll set",
}


@pytest.fixture
def host(spawn):
    def start(kind, env=None):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        env = env or preloaded(4096, SEED=3)
        process = spawn([build("programs/holders.c"), kind], env=env, **pipes)
        process.own_pid = int(process.stdout.readline().split()[0])
        return process

    return start


def fates(report, function):
    """Counts of samples, by "lost", a root's name or a reason."""
    found = Counter()
    for holding in (site["holding"] for site in sites_of(report, function)):
        found["lost"] += holding["lost"]
        for each in holding["roots"] + holding["reasons"]:
            found[each.get("name") or each["reason"]] += each["samples"]
    assert found.total() == sum(site["samples"] for site in sites_of(report, function)) > 10
    return +found


def share(report, function, words):
    found = fates(report, function)
    return sum(count for fate, count in found.items() if words in fate) / found.total()


def lost_functions(report):
    return {names(site["frames"])[0] for site in report["sites"] if site["holding"]["lost"]}


def rollup(pid):
    with open(f"/proc/{pid}/smaps_rollup") as file:
        return {line.split(":")[0]: int(line.split()[1]) for line in list(file)[1:]}


def states(pid):
    return {procfs.status(thread)["State"][0] for thread in procfs.threads(pid)}


@pytest.mark.parametrize(("flags", "guard"), [([], 0), (["--pause"], 0), (["--pause"], 1)])
def test_each_site_meets_its_fate(host, flags, guard):
    pid = host("still", preloaded(4096, SEED=3, GUARD=guard)).pid
    report = profile("why", pid, *flags)
    (keeper,) = (thread for thread in procfs.threads(pid) if procfs.name(thread) == "keeper")
    assert share(report, "on_a_stack", f"keeper (tid {keeper})") > 0.9
    for function in [*LOST, "lost_in_a_thread"]:
        assert share(report, function, "lost") > 0.9, fates(report, function)
    assert lost_functions(report) - {"behind_a_dangler"} == {*LOST, "lost_in_a_thread"}
    for function, root in HELD.items():
        assert share(report, function, root) > 0.9, fates(report, function)
    for function in ("by_a_tag", "by_a_packed_field"):
        assert share(report, function, "tagged or unaligned") > 0.9, fates(report, function)
    assert 0.3 < share(report, "behind_a_dangler", "danglers") < 0.8
    assert share(report, "in_a_register", "a register of" if flags else "a register may") == 1
    (root,) = sites_of(report, "in_a_table")[0]["holding"]["roots"]
    assert [names(each["frames"])[0] for each in root["through"]] == ["make_table"]


@pytest.mark.parametrize("flags", [[], ["--pause"]])
def test_pointers_that_keep_moving_are_never_lost(host, flags):
    report = profile("why", host("busy").pid, *flags)
    assert lost_functions(report) == set(LOST)
    assert share(report, "being_added", "list") > 0.9
    for function, root in {"being_shuffled": "deck", "being_relinked": "chain"}.items():
        assert share(report, function, root) > 0.9 or not flags


def test_a_forked_child_keeps_its_shared_pages_and_what_it_inherited(host):
    pid = host("fork").own_pid
    profile("snapshot", pid)  # which may map pages of the ledger
    before, report, after = rollup(pid), profile("why", pid), rollup(pid)
    assert share(report, "in_an_inherited_block", "parents") == 1
    assert before["Shared_Dirty"] > 16000
    assert (after["Rss"], after["Pss_Anon"]) == (before["Rss"], before["Pss_Anon"])


_SHARING = """import ctypes, mmap, sys
malloc = ctypes.CDLL(None).malloc
malloc.restype = ctypes.c_void_p
file = open(sys.argv[1], "w+b") if sys.argv[1:] else None
if file: file.truncate(1 << 22)
table = mmap.mmap(file.fileno() if file else -1, 1 << 21, offset=1 << 20 if file else 0)
def in_absent_pages():
    for n in range(300): memoryview(table).cast("Q")[200000 + n] = malloc(3000)
in_absent_pages()
table.madvise(mmap.MADV_DONTNEED)
print(flush=True); input()"""


@pytest.mark.parametrize("is_file", [False, True])
def test_absent_shared_pages_are_read_or_owned_up_to(spawn, scratch, is_file):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", _SHARING, *[scratch / "table"] * is_file]
    process = spawn(command, env=preloaded(16384, SEED=3), **pipes)
    assert process.stdout.readline()
    text = " ".join(poireau("why", process.pid, "--pause", "--top", 20).stdout.split())
    is_read = "Held by shared memory" in text or "Held by a mapping of table" in text
    assert is_read != ("Lost, unless held from 2.0 MiB of shared memory" in text)
    assert is_read or is_file or os.geteuid()


def test_a_pointer_to_the_start_wins_and_a_rival_is_named(host):
    report = profile("why", host("still").pid, "--pause")

    def roots(function):
        found = (site["holding"]["roots"][0] for site in sites_of(report, function))
        return {(root["name"], root["rival"]) for root in found}

    assert roots("held_twice") == {("owner", "strays")}
    assert roots("in_a_table") == {("table", None)}


def test_python_s_objects_rival_a_global(spawn):
    code = """import ctypes
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
def shared_out(): return ctypes.c_void_p(libc.malloc(1 << 20))
kept = bytes(shared_out())  # a pointer among the objects, which is no reference of theirs
ctypes.c_void_p.in_dll(libc, "optarg").value = int.from_bytes(kept, "little")
print(flush=True); input()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = spawn([sys.executable, "-c", code], env=preloaded(16384, SEED=3), **pipes)
    assert process.stdout.readline()
    text = " ".join(poireau("why", process.pid, "--pause").stdout.split())
    assert "one of several roots, such as Python's own objects or optarg" in text


def test_what_another_allocator_may_hold_is_unknown(host):
    env = preloaded(4096, SEED=3)
    env["LD_PRELOAD"] += f" {allocator('jemalloc')}"
    report = profile("why", host("still", env).pid, "--pause")
    assert lost_functions(report) <= {*LOST, "lost_in_a_thread", "behind_a_dangler"}
    assert share(report, "lost_alone", "lost") > 0.5  # its caches keep stale pointers
    assert share(report, "by_the_middle", "middles") == 1
    assert share(report, "in_a_list", "jemalloc's blocks") > 0.9


def test_the_text_has_the_answers_and_none_of_the_memory(host):
    done = poireau("why", host("still").pid, "--top", "0", "--pause", "--longest-pause", "1ms")
    assert "went on after" in done.stderr
    assert "Held by table (a global of holders), through a block of 78" in done.stdout
    assert "Lost, since nothing reaches" in done.stdout
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize(("mishap", "seconds"), [(signal.SIGKILL, 200), (signal.SIGSTOP, 1)])
def test_a_pause_ends_whatever_befalls_the_analyzer(host, spawn, mishap, seconds):
    pid = host("still").pid
    code = f"with pause.paused({pid}, {seconds}) as it: print(it.has_lasted(), flush=True); input()"
    analyzer = spawn(
        [sys.executable, "-c", f"from poireau.target import pause\n{code}"],
        cwd=ROOT / "scripts",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    assert analyzer.stdout.readline() == "True\n"
    assert states(pid) == {"t"}
    os.killpg(analyzer.pid, mishap)
    wait_for(lambda: not states(pid) & {"t", "T"})
    analyzer.kill()


def test_a_pause_swallows_no_signal_and_refuses_a_traced_process(host):
    process = host("still")
    with pause.paused(process.pid, 100):
        for _ in range(5):
            process.send_signal(signal.SIGRTMIN)
        assert "Detach any debugger" in poireau("why", process.pid, "--pause", status=2).stderr

    def signals():
        print(file=process.stdin, flush=True)
        return int(process.stdout.readline().split()[1])

    wait_for(lambda: signals() == 5)


def test_mistakes_get_a_message(scratch):
    (scratch / "numpy.py").write_text("raise ModuleNotFoundError(name='numpy')")
    env = os.environ | {"PYTHONPATH": str(scratch)}
    assert "pip install numpy" in poireau("why", 1, status=2, env=env).stderr
    assert "EINTR" in poireau("why", "--help", env=env).stdout
    assert "Leave --view out" in poireau("why", 1, "--view", "peak", status=2).stderr
    assert "needs --pause" in poireau("why", 1, "--longest-pause", "1s", status=2).stderr
    assert "no process" in poireau("why", 999999999, status=2).stderr


_PYTHON = """import ctypes
malloc = ctypes.CDLL(None).malloc
malloc.restype = ctypes.c_void_p
def as_integers(): return [malloc(3000) for _ in range(300)]
def as_objects(): return [str(n) * 30 for n in range(9000)]
def dropped():
    for _ in range(300): malloc(3000)
kept = as_integers(), as_objects(), dropped()
print(flush=True); input()"""


def test_python_holds_its_objects_and_the_addresses_in_its_integers(spawn):
    env = preloaded(16384, SEED=3, PYTHON_OBJECTS=1)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = spawn([sys.executable, "-c", _PYTHON], env=env, **pipes)
    assert process.stdout.readline()
    report = profile("why", process.pid, "--pause")
    assert share(report, "dropped", "lost") > 0.8
    assert share(report, "as_integers", "lost") == share(report, "as_objects", "lost") == 0


def test_the_program_break_is_no_root(host):
    """As the heap grows during a scan, the break that was read first comes to lie in a block."""
    with contextlib.closing(ProcessMemory(host("still", dict(os.environ)).pid)) as memory:
        end = max(region.end for region in memory.regions if region.path == "[heap]")
        ignored = allocators.of_libc(memory).layout(memory).lists
        assert end in [memory.words(start, 1)[0] for start, _ in ignored]
