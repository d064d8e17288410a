"""Naming frames is safe for root, whatever the process names."""

import os
import shutil

import pytest

from poireau.symbols import confined
from tests.support import NOBODY, build, need_root, preloaded, profile, run, sites_of


def test_the_tools_run_without_root():
    need_root()
    assert confined.run(["/bin/sh", "-c", "id -u; id -G"], []) == ["65534", "65534"]


def test_memory_output_and_time_are_limited():
    def allocates(size):
        script = f"import mmap; mmap.mmap(-1, {size}, mmap.MAP_PRIVATE); print('got it')"
        return confined.run(["/usr/bin/python3", "-c", script], []) == ["got it"]

    assert allocates(2**20)
    assert not allocates(confined.MOST_MEMORY)
    flood = confined.run([shutil.which("yes"), "y" * 1023], [])
    assert 0 < len(flood) * 1024 <= confined.MOST_OUTPUT
    assert confined.run([shutil.which("sleep"), "1000"], [], seconds=0.1) == []


def test_a_private_program_still_gets_its_lines(puppet, tmp_path):
    program = shutil.copy(build("programs/puppet.c", "-O0"), tmp_path)
    os.chmod(program, 0o700)
    host = puppet(program=program)
    host.tell("a", 1)
    assert sites_of(profile("snapshot", host.pid), "leak_a")[0]["frames"][0]["line"]


@pytest.mark.parametrize("is_secret", [False, True])
def test_root_opens_no_file_that_the_ledgers_owner_could_not(is_secret, checkout):
    need_root()
    (folder := checkout / "folder").mkdir()
    program = shutil.copy(build("programs/puppet.c", "-O0"), folder)
    settings = preloaded(library=checkout / "libpoireau.so", LEDGER_DIR=checkout)
    run([program], -9, input="a 2\nkill\n", env=settings, **NOBODY)
    folder.chmod(0o700 if is_secret else 0o755)
    report = profile("report", checkout)
    assert (report["samples"], bool(sites_of(report, "leak_a"))) == (2, not is_secret)
    assert sites_of(profile("report", checkout, "--debug-dir", folder), "leak_a")
