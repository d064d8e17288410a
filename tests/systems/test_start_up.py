"""The quick part of `./make.sh field`: this system's programs, and those of older ones."""

import os
import platform
import shutil

import pytest

from field import conda, debian
from field.sandbox import outcome_of, with_settings
from field.sweep import at_both_periods, compare
from tests.support import LIBRARY, ROOT, SURE, build, need, poireau, profile, run, samples_in

pytestmark = pytest.mark.xdist_group("systems")
RECORDER = ROOT / "libpoireau-trace.so"


def assert_all_start(programs, directory, loader=()):
    def runner(command, settings, _seconds):
        return outcome_of(with_settings([*map(str, loader), *command], settings), 60)

    recording = {"LD_PRELOAD": RECORDER, "POIREAU_TRACE": directory / "t", "POIREAU_TRACE_PID": 0}
    trials = at_both_periods(str(LIBRARY)) | {"recording": recording}
    tally = compare(runner, list(map(str, programs)), {}, trials)
    assert len(tally.same) == len(programs), str(tally)
    assert len(list(directory.glob("t.*"))) >= len(programs)


def test_programs_that_allocate_under_a_lock_start(tmp_path):
    names = ["curl", "wget", "gpg", "psql", "gdb", "git", "perl", "php", "ls"]
    need(*names)
    assert_all_start([shutil.which(name) for name in names], tmp_path)


def test_debian_11s_programs_start(debian_11, tmp_path):
    loader = debian.loader(debian_11)
    names = ("bin/ls", "bin/tar", "usr/bin/id", "usr/bin/perl", "usr/bin/sort")
    assert "/libc-2.31.so" in run([*loader, debian_11 / "bin/cat", "/proc/self/maps"]).stdout
    assert_all_start([debian_11 / name for name in names], tmp_path, loader)


@pytest.fixture(scope="module")
def oldest():
    """CentOS 7's glibc, as conda-forge packs it, and the command that runs a program on it."""
    target = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}[platform.machine()]
    place = conda.installed("glibc-2.17", f"sysroot_{target}=2.17")
    (root,) = place.glob("*-conda-linux-gnu/sysroot")
    return root, [root / "lib64/ld-2.17.so", "--library-path", root / "lib64"]


def test_glibc_2_17s_programs_start(oldest, tmp_path):
    root, loader = oldest
    programs = [root / "usr/bin" / name for name in ("getconf", "getent", "iconv", "locale")]
    assert run([*loader, programs[0], "GNU_LIBC_VERSION"]).stdout == "glibc 2.17\n"
    assert_all_start(programs, tmp_path, loader)


@pytest.fixture
def old_puppet(oldest):
    root, (loader, _, folder) = oldest
    flags = [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", f"-L{folder}"]
    flags.append(f"-Wl,--dynamic-linker={loader},--disable-new-dtags,-rpath,{folder}")
    return build("programs/puppet.c", "-O0", *flags)


def test_a_leak_is_named_on_glibc_2_17(old_puppet):
    report = profile("run", "--period", "16K", "--", old_puppet, input="a 3\n")
    assert samples_in(report, "leak_a") == 3


def test_a_process_on_glibc_2_17_is_attached_to(old_puppet, puppet):
    host = puppet(program=old_puppet, library="")
    poireau("attach", host.pid, "--period", "16K")
    host.tell("a", 3)
    host.tell("free", 1)
    assert samples_in(profile("snapshot", host.pid), "leak_a") == 2


def test_a_trace_is_recorded_and_replayed_on_glibc_2_17(oldest, old_puppet, tmp_path):
    trace, replay = tmp_path / "trace", [*oldest[1], ROOT / "poireau-replay"]
    poireau("trace", "-o", trace, "--", old_puppet, input="a 3\n")
    script = run([*replay, "convert", trace], text=False, errors=None).stdout
    played = run([*replay, "play", 1000], input=script, text=False, errors=None).stdout.decode()
    figures = dict(line.split(" ", 1) for line in played.splitlines())
    assert figures["allocator"].startswith(str(oldest[0]))
    assert int(figures["final_rss_bytes"]) > 3 * SURE


def test_the_recorder_starts_beside_a_preload_that_wraps_libc(tmp_path):
    settings = os.environ | {"LD_PRELOAD": str(build("systems/wrapper.c", "-shared", "-fPIC"))}
    job = ["--", build("programs/puppet.c", "-O0")]
    poireau("trace", "-o", tmp_path / "trace", *job, input="a 3\n", env=settings, timeout=60)
    assert "glibc" in poireau("replay", tmp_path / "trace", "--allocator", "glibc").stdout
