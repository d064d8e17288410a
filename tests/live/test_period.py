"""`poireau period`, `--period auto` and `poireau env`."""

import gzip
import os
import shutil
import struct
import subprocess
import sys
import time

import pytest

from poireau.units import KIB, MIB
from tests.live.watching import Watch
from tests.support import (
    LIBRARY,
    TESTS,
    build,
    need,
    need_root,
    poireau,
    preloaded,
    profile,
    run,
    sites_of,
)
from tools.support import wait_for

PID_OFFSET, REQUEST = 24, slice(216, 224)


def period_of(host):
    return poireau("period", host.pid).stdout.partition(": ")[2].strip()


@pytest.mark.parametrize("in_file", [False, True])
def test_a_request_waits_for_the_next_allocation(puppet, scratch, in_file):
    host = puppet("32M", **{"LEDGER_DIR": scratch} if in_file else {})
    assert period_of(host) == "32 MiB"
    done = poireau("period", host.pid, "64K")
    assert done.stdout == (
        f"puppet (pid {host.pid}): 32 MiB; 64 KiB once a thread has allocated up to 1 MiB more\n"
    )
    host.tell("churn", 1, MIB)
    assert period_of(host) == "64 KiB"
    assert profile("snapshot", host.pid)["period_bytes"] == 64 * KIB
    poireau("period", host.pid, "AUTO")
    host.tell("churn", 1, MIB)
    assert period_of(host).startswith("auto, now ")


def test_a_busy_process_is_seen_to_change(puppet):
    host = puppet("32M")
    host.send("churn", 10**12, 4096)
    wait_for(lambda: ": 4.0 MiB; was " in poireau("period", host.pid, "4M").stdout)


def test_children_are_changed_on_request_and_later_forks_inherit(puppet):
    host = puppet("32M")
    early = host.tell("child")
    assert "leaves out 1 child process" in poireau("period", host.pid, "1M").stderr
    late = host.tell("child", 1, 100)
    assert poireau("period", early).stdout.endswith(": 32 MiB\n")
    assert poireau("period", late).stdout.endswith(": 1.0 MiB\n")
    lines = poireau("period", host.pid, "2M", "--children").stdout.splitlines()
    assert len(lines) == 3
    assert all("2.0 MiB once" in line for line in lines)


def test_a_child_that_has_not_allocated_has_a_period_but_not_its_parents_samples(spawn):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    parent = spawn([build("programs/idle_child.c", "-O0")], env=preloaded("4K"), **pipes)
    child = int(parent.stdout.readline())
    alone = profile("snapshot", child)
    assert (alone["bytes"], alone["period_bytes"]) == (0, 4 * KIB)
    assert "2.0 MiB once" in poireau("period", child, "2M").stdout
    assert poireau("period", parent.pid).stdout.endswith(": 4.0 KiB\n")


def test_one_word_is_written_and_no_other(puppet, scratch):
    host = puppet("32M", LEDGER_DIR=scratch)  # for the smallest file
    [path] = scratch.glob("*.ledger")
    expected = bytearray(path.read_bytes())
    poireau("period", host.pid, "12345")
    expected[REQUEST] = struct.pack("<Q", 12345)
    assert path.read_bytes() == expected


def test_the_owner_needs_only_the_file(puppet, scratch, checkout, ordinary):
    """A filter stands in for Yama, which refuses /proc/PID/mem but leaves the rest of /proc."""
    options, (python, script) = ordinary
    host = puppet(library=checkout / LIBRARY.name, options=options, LEDGER_DIR=scratch)
    refusing = (
        "import runpy, sys\n"
        "def refuse(event, words):\n"
        "    if event == 'open' and str(words[0]).endswith('/mem'): raise PermissionError\n"
        f"sys.addaudithook(refuse); sys.path[0] = '{script.parent}'\n"
        "runpy.run_module('poireau', run_name='__main__')"
    )
    poireau("period", host.pid, "1M", cli=[python, "-c", refusing], **options)
    host.tell("churn", 1, MIB)
    assert period_of(host) == "1.0 MiB"


def test_another_users_process_is_refused(puppet, ordinary):
    need_root()
    options, cli = ordinary
    host = puppet()
    assert "another user" in poireau("period", host.pid, "1M", status=2, cli=cli, **options).stderr
    assert period_of(host) == "16 KiB"


def mapping_a_copy(spawn, path, content):
    path.write_bytes(content)
    command = [build("programs/ledger_copy.c"), path]
    host = spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert host.stdout.readline()
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), struct.pack("<I", host.pid), PID_OFFSET)
    return host, path.read_bytes()


def test_a_file_that_the_process_may_only_read_is_left_alone(puppet, spawn, scratch):
    puppet(LEDGER_DIR=scratch)
    with next(scratch.glob("*.ledger")).open("rb") as real:
        host, before = mapping_a_copy(spawn, scratch / "copy", real.read(MIB))
    assert "cannot be written" in poireau("period", host.pid, "1M", status=2).stderr
    assert (scratch / "copy").read_bytes() == before


def test_the_first_format_shows_its_period_and_explains_why_it_stays(spawn, scratch):
    old = gzip.decompress((TESTS / "data/formats/ledger-1.gz").read_bytes())
    host, before = mapping_a_copy(spawn, scratch / "old", old)
    assert period_of(host) == "16 KiB"
    assert "older libpoireau.so" in poireau("period", host.pid, "1M", status=2).stderr
    assert (scratch / "old").read_bytes() == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([os.getpid()], "has not loaded libpoireau.so"),
        ([999_999_999, "1M"], "there is no process"),
        ([1, "0"], "from 1 byte to 1 TiB"),
        ([1, "often"], "or auto"),
    ],
    ids=["unprofiled", "gone", "zero", "word"],
)
def test_mistakes_are_explained(words, message):
    assert message in poireau("period", *words, status=2).stderr


@pytest.fixture(
    params=["ledger", pytest.param("perf", marks=pytest.mark.xdist_group("perf"))],
)
def observed(request, puppet, spawn):
    """Starts a host, and gives a function that reports on it."""

    def start(period):
        if request.param == "ledger":
            host = puppet(period)
            return host, lambda: profile("snapshot", host.pid)
        host = puppet(period, library=request.getfixturevalue("library"))
        return host, Watch(spawn, host.pid, "--no-ledger").ask

    return start


def assert_unbiased(report, function, truth, least_periods):
    [site] = sites_of(report, function)
    assert report["lost_events"] == 0
    assert len({period for _, period, *_ in site["blocks"]}) >= least_periods
    deviation = (site["bytes_high"] - site["bytes_low"]) / 4
    assert abs(site["bytes"] - truth) < 5 * deviation < truth


def test_estimates_stay_unbiased_when_the_period_is_changed(observed):
    host, report = observed("64K")
    for period, count in (("512K", 1000), ("16K", 6000), ("128K", 500)):
        host.tell("a", count, 8000)
        poireau("period", host.pid, period)
    host.tell("a", 2500, 8000)
    host.tell("free", 2750)  # of two periods
    assert_unbiased(report(), "leak_a", 7250 * 8000, 3)


def test_estimates_stay_unbiased_while_auto_moves(observed):
    host, report = observed("auto")
    for _ in range(12):  # up in each burst, and down in each pause
        host.tell("a", 200, 20_000)
        time.sleep(0.15)
    host.tell("b", 1, 1024 * MIB)  # and up with the heap, whatever the machine's speed
    host.tell("a", 200, 20_000)
    assert_unbiased(report(), "leak_a", 2600 * 20_000, 2)


@pytest.mark.parametrize(("words", "variable"), [(["--period", "auto"], None), ([], "auto")])
def test_run_passes_auto_on(words, variable):
    environment = preloaded(variable, library="")
    done = poireau("run", *words, "--", "printenv", "POIREAU_SAMPLE_PERIOD_BYTES", env=environment)
    assert done.stdout == "auto\n"
    assert "ignoring" not in done.stderr


def settings_for(*runtime):
    return dict(line.split("=", 1) for line in poireau("env", *runtime).stdout.splitlines())


def test_env_gives_the_library_and_auto():
    expected = {"LD_PRELOAD": str(LIBRARY), "POIREAU_SAMPLE_PERIOD_BYTES": "auto"}
    assert settings_for() == expected | {"POIREAU_DIVERT": "guard"}


def test_env_python_shows_small_objects(spawn):
    script = "kept = [bytes(167) for _ in range(200_000)]; print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    repeatable = {"POIREAU_SAMPLE_PERIOD_BYTES": "256K", "POIREAU_SEED": "1"}
    host = spawn([sys.executable, "-c", script], env=settings_for("python") | repeatable, **pipes)
    host.stdout.readline()
    assert profile("snapshot", host.pid)["bytes"] == pytest.approx(200_000 * 208, rel=0.3)
    assert "more CPU" in poireau("env", "python").stderr
    assert poireau("run", "--runtime", "php", "printenv", "USE_ZEND_ALLOC").stdout == "0\n"


def test_env_php_keeps_the_memory_limit():
    need("php")
    command = ["php", "-d", "memory_limit=20M", "-r", "$text = str_repeat('x', 50 << 20);"]
    done = run(command, 255, env=os.environ | settings_for("php"))
    assert "Allowed memory size" in done.stdout + done.stderr


def test_env_refuses_a_path_that_cannot_be_preloaded(checkout):
    place = checkout / "my tools"
    shutil.copytree(checkout / "scripts", place / "scripts")
    shutil.copy(LIBRARY, place)
    done = poireau("env", status=2, cli=[sys.executable, place / "scripts/poireau.py"])
    assert (done.stdout, "cannot hold a path with a space" in done.stderr) == ("", True)
