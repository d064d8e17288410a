import os
import signal
from pathlib import Path

import pytest

from tests.support import build, names, poireau, preloaded, profile, run, samples_in

SEGV, ABRT = 128 + signal.SIGSEGV, 128 + signal.SIGABRT
BUGS = {
    "read-freed": ("use-after-free", 5),
    "write-freed": ("use-after-free", 5),
    "read-after": ("overflow", 1024),
    "write-after": ("overflow", 1024),
    "one-after": ("overflow", 1000),
    "read-before": ("underflow", -24),
    "one-before": ("underflow", -1),
    "free-twice": ("double-free", 0),
    "free-inside": ("invalid-free", 16),
}
GUARDED = ("--guard", "--period", "1", "--")


def misuse(language="c"):
    return build("programs/misuse.c", "-O0", compiler="cc" if language == "c" else "c++ -x c++")


@pytest.mark.parametrize("setting", ["c", "c++", "mprotect"])
@pytest.mark.parametrize("bug", BUGS)
def test_each_fault_is_explained(bug, setting):
    before = [build("programs/old_kernel.c")] * (setting == "mprotect")
    program = misuse("c++" if setting == "c++" else "c")
    report = profile("run", *GUARDED, *before, program, bug, status=None)
    (fault,) = report["faults"]
    assert (fault["kind"], fault["offset"], fault["size"]) == (*BUGS[bug], 1000)
    assert "make_block" in names(fault["allocated"])[:3]
    assert "misbehave" in names(fault["accessed"])[:2]
    assert fault["allocated_thread"] != fault["accessed_thread"] == fault["pid"]
    assert fault["allocated_seconds"] <= fault["accessed_seconds"]
    was_freed = fault["kind"] in ("use-after-free", "double-free")
    assert ("drop_block" in names(fault["freed"])) == was_freed


@pytest.mark.parametrize(("bug", "status"), [("write-freed", SEGV), ("free-twice", ABRT)])
def test_the_process_dies_with_a_note_and_a_report(bug, status):
    text = poireau("run", *GUARDED, misuse(), bug, status=status).stderr
    assert f"libpoireau: heap {BUGS[bug][0]}" in text
    story = text[text.index(f"Heap {BUGS[bug][0]} at offset") :]
    assert story.index("misbehave (") < story.index("drop_block (") < story.index("make_block (")


def test_the_ledger_explains_a_fault_afterwards(scratch):
    run([misuse(), "write-freed"], -signal.SIGSEGV, env=preloaded(1, GUARD=1, LEDGER_DIR=scratch))
    assert [fault["kind"] for fault in profile("report", scratch)["faults"]] == ["use-after-free"]


def test_the_hosts_own_handler_runs_after_ours():
    done = run([misuse(), "write-freed", "handler"], 42, env=preloaded(1, GUARD=1))
    assert "use-after-free" in done.stderr


@pytest.mark.parametrize(("words", "status"), [([], -signal.SIGSEGV), (["handler"], 42)])
def test_a_fault_that_is_not_ours_passes_in_silence(words, status):
    assert run([misuse(), "null", *words], status, env=preloaded(1, GUARD=1)).stderr == ""


def test_no_handler_is_installed_outside_guard_mode(puppet):
    assert "SigCgt:\t0000000000000000" in Path(f"/proc/{puppet(1).pid}/status").read_text()


@pytest.mark.parametrize("old_kernel", [False, True])
def test_guards_never_use_up_the_mappings(puppet, old_kernel):
    host = puppet(1, before=[build("programs/old_kernel.c")] * old_kernel, GUARD=1)
    host.tell("a", 40_000, 100)
    mappings = len(Path(f"/proc/{host.pid}/maps").read_text().splitlines())
    has_markers = tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 13)
    assert mappings < 200 if has_markers and not old_kernel else 1000 < mappings < 20_000
    assert samples_in(profile("snapshot", host.pid), "leak_a") == 40_000
