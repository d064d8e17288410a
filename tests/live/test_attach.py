"""What an attached process reports. test_attach_safety.py has what it must survive."""

import os
import platform
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tests.support import (
    ROOT,
    allocator,
    build,
    names,
    need,
    need_root,
    poireau,
    profile,
    samples_in,
    sites_of,
)
from tools.support import wait_for

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="attach refuses others")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def attach(pid, *words, **options):
    return poireau("attach", pid, "--period", "16K", *words, **options).stdout


def kinds(report):
    return {spot["kind"] for spot in report["blind_spots"]}


def growing(report):
    return {finding["lead"]["function"] for finding in report["findings"] if finding["growing"]}


@pytest.mark.parametrize(
    ("flags", "beneath"),
    [
        (["-Wl,-z,lazy"], None),
        (["-fno-pie", "-no-pie"], None),
        (["-fno-plt", "-Wl,-z,now,-z,relro,--hash-style=sysv"], None),
        ([], "jemalloc"),
        ([], "tcmalloc"),
    ],
)
def test_what_is_allocated_afterwards_is_sampled(puppet, flags, beneath):
    program = build("programs/puppet.c", "-O0", *flags)
    host = puppet(program=program, library=allocator(beneath) if beneath else "")
    host.tell("a", 4)
    host.tell("free", 1)
    areas = Path(f"/proc/{host.pid}/maps")
    writable = [line for line in areas.read_text().splitlines() if " rw" in line and "/" in line]
    assert "attached; one thread was held for" in attach(host.pid)
    assert writable == [
        line
        for line in areas.read_text().splitlines()
        if " rw" in line and "/" in line and "libpoireau" not in line
    ]
    for words in (("free", 1), ("a", 3), ("b", 4), ("free", 1), ("resize", 1, 2_000_000)):
        host.tell(*words)
    report = profile("snapshot", host.pid)
    assert [samples_in(report, name) for name in ("leak_a", "leak_b", "resize")] == [3, 2, 1]
    assert "late" in kinds(report)
    assert "copied_free" not in kinds(report)
    assert not report["processes"][0]["complete"]
    assert host.end() == 0


def test_a_later_plugin_and_a_later_child_are_sampled(puppet):
    host = puppet(library="")
    attach(host.pid)
    host.tell(build("programs/plugin.c", "-shared", "-fPIC"))
    child = host.tell("child", 2)
    report = profile("snapshot", host.pid, "--children")
    assert (samples_in(report, "enter"), samples_in(report, "leak_in_child")) == (1, 2)
    assert {process["pid"] for process in report["processes"]} == {host.pid, child}


def test_children_are_attached_on_request(puppet):
    host = puppet(library="")
    child = host.tell("child")
    assert "--children adds them" in poireau("attach", host.pid).stderr
    first, second = attach(host.pid, "--children").splitlines()
    assert "attached already; the period is 16 KiB" in first
    assert f"(pid {child}): attached;" in second


def test_detaching_stops_new_samples_and_attaching_resumes(puppet):
    host = puppet(library="")
    assert "is not attached" in poireau("detach", host.pid).stdout
    attach(host.pid)
    host.tell("a", 3)
    poireau("detach", host.pid)
    host.tell("free", 1)
    host.tell("b", 5)
    child = host.tell("child", 5)
    report = profile("snapshot", host.pid, "--children", "--fail-on-growth", status=2)
    counts = [samples_in(report, name) for name in ("leak_a", "leak_b", "leak_in_child")]
    assert (counts, report["period_bytes"]) == ([2, 0, 0], 16384)
    assert "detached" in kinds(report)
    assert "detached" in poireau("period", child).stdout
    assert "attached again" in attach(host.pid)
    host.tell("churn", 2)
    host.tell("b", 3)
    report = profile("snapshot", host.pid)
    assert samples_in(report, "leak_b") == 3
    assert kinds(report) & {"gap", "detached"} == {"gap"}


def test_a_child_that_has_not_allocated_yet_is_detached_too(puppet):
    host = puppet(library="")
    attach(host.pid)
    child = host.tell("child")
    assert f"(pid {child}): detached" in poireau("detach", host.pid, "--children").stdout
    assert "attached again" in attach(child)


def test_a_preloaded_process_is_left_as_it_is(puppet):
    host = puppet()
    assert "started with the library; nothing changed" in poireau("attach", host.pid).stdout
    assert "cannot be detached" in poireau("detach", host.pid, status=2).stderr
    assert "attach" not in Path(f"/proc/{host.pid}/maps").read_text().replace(str(ROOT), "")


def test_snapshot_offers_and_does_not_attach(puppet):
    host = puppet(library="")
    said = poireau("snapshot", host.pid, status=2).stderr
    assert f"`poireau memory {host.pid}`" in said
    assert f"`poireau attach {host.pid}`" in said
    assert "libpoireau" not in Path(f"/proc/{host.pid}/maps").read_text()


def test_a_process_that_cannot_see_the_file_gets_a_copy_in_memory(puppet):
    need_root()
    need("unshare")
    hide = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs none "{ROOT}" && exec "$0"']
    host = puppet(library="", before=hide)
    descriptors = os.listdir(f"/proc/{host.pid}/fd")
    attach(host.pid)
    host.tell("a", 2)
    assert samples_in(profile("snapshot", host.pid), "leak_a") == 2
    assert "/memfd:libpoireau-attach.so" in Path(f"/proc/{host.pid}/maps").read_text()
    assert os.listdir(f"/proc/{host.pid}/fd") == descriptors


def test_an_ordinary_user_attaches_to_their_own_process_alone(puppet, ordinary, checkout):
    need_root()
    options, cli = ordinary
    shutil.copy(ROOT / "libpoireau-attach.so", checkout)
    own, others = puppet(library="", options=options), puppet(library="")
    attach(own.pid, cli=cli, **options)
    own.tell("a", 2)
    assert samples_in(profile("snapshot", own.pid, cli=cli, **options), "leak_a") == 2
    said = poireau("attach", others.pid, status=2, cli=cli, **options).stderr
    assert "belongs to another user (uid 0). To sample it, run this with sudo" in said


def test_python_gives_lines_and_cxx_gives_operator_new(spawn):
    script = (
        "import ctypes, sys\nkept = []\ndef keep():\n    kept.append(bytes(10**6))\n"
        "    new = ctypes.CDLL('libstdc++.so.6')._Znwm\n    new(ctypes.c_size_t(3 * 10**6))\n"
        "while print(flush=True) or sys.stdin.readline():\n    keep()"
    )
    host = spawn(["/usr/bin/python3", "-c", script], **PIPES)
    host.stdout.readline()
    attach(host.pid)
    print(file=host.stdin, flush=True)
    host.stdout.readline()
    large = [s for s in sites_of(profile("snapshot", host.pid), "keep") if s["bytes"] >= 10**6]
    lines = [f["line"] for site in large for f in site["frames"] if f["function"] == "keep"]
    assert lines == [6, 4]
    assert "operator new" in names(large[0]["frames"])[0]


def test_a_copied_free_never_shows_as_a_leak(spawn):
    host = spawn([build("programs/borrowed.c"), "copies"], **PIPES)
    host.stdout.readline()
    attach(host.pid)

    def look():
        time.sleep(1)
        report = profile("snapshot", host.pid)
        assert growing(report) <= {"leaked"}
        return growing(report) and report

    report = wait_for(look)
    assert "copied_free" in kinds(report)
    assert samples_in(report, "freed_by_variable") <= 1
    assert samples_in(report, "freed_by_heap") > 0


def test_a_leak_through_a_copied_malloc_gets_no_all_clear(spawn):
    host = spawn([build("programs/borrowed.c"), "malloc"], **PIPES)
    host.stdout.readline()
    attach(host.pid)
    wait_for(lambda: "unsampled" in kinds(profile("snapshot", host.pid)))
    report = profile("snapshot", host.pid, "--fail-on-growth", status=2)
    assert report["growth_bytes_per_second_high"] is None


def test_a_full_cache_that_turns_over_is_no_leak(spawn):
    host = spawn([build("programs/borrowed.c"), "cache"], **PIPES)
    host.stdout.readline()
    attach(host.pid)
    time.sleep(2)
    report = profile("snapshot", host.pid)
    assert samples_in(report, "cached") > 200
    assert not growing(report)
    assert "turnover" in kinds(report)
