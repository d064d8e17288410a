"""Runs each small host of tests/hazards. A host passes by exiting 0 in silence.

Its leading comments may say: also-over or also-under ALLOCATORS, only-over ALLOCATOR, plugin or
linked-plugin FILE, link FLAGS, smallest-period N, and group: limits for what diverting breaks.
"""

import platform
import re
import signal
import tempfile

import pytest

from poireau.sources.ledger import access as ledger_access
from poireau.sources.ledger import versions
from tests.support import (
    LIBRARY,
    TESTS,
    allocator,
    assert_otel_arguments,
    build,
    build_library,
    lacks,
    names,
    need,
    preloaded,
    profile,
    run,
)

HOSTS = {path.stem: path for path in sorted(TESTS.glob("hazards/*.c*"))}
CANNOT_RUN_HERE = 77
# These allocate little or nothing through us, or leave no way to keep a ledger in a file.
UNRECORDED = {"overcommit", "own_malloc", "rlimit_fsize"}
CORE = (
    "aligned",
    "cross_thread",
    "errno_kept",
    "realloc_walk",
    "shadow",
    "usable_size",
    "zero_size",
)


def directives(name):
    return dict(re.findall(r"^// ([a-z-]+): (.*)$", HOSTS[name].read_text(), re.MULTILINE))


def cases():
    for name in HOSTS:
        wants = directives(name)
        yield name, wants.get("only-over", ""), ""
        yield from ((name, over, "") for over in wants.get("also-over", "").split())
        yield from ((name, "", under) for under in wants.get("also-under", "").split())


def command_for(name, compiler=None):
    wants = directives(name)
    flags, arguments = ["-fPIC", "-Wl,-z,now", *wants.get("link", "").split()], []
    if plugin := wants.get("plugin") or wants.get("linked-plugin"):
        built = build(f"hazards/plugins/{plugin}", "-shared", "-fPIC")
        (arguments if "plugin" in wants else flags).append(built)
    if "only-over" in wants:
        flags.append(allocator(wants["only-over"]))
    return [build(HOSTS[name], *flags, compiler=compiler), *arguments]


def check(command, environment, directory):
    done = run(command, None, env=environment, cwd=tempfile.mkdtemp(dir=directory))
    if done.returncode == CANNOT_RUN_HERE:
        lacks(f"a machine that can run the host: {done.stderr}")
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def events_in(directory):
    count = 0
    for path in directory.glob("*.ledger"):
        access = ledger_access.in_file(str(path))
        count += versions.header(access.read, str(path)).events
        access.close()
    return count


@pytest.mark.parametrize(("name", "over", "under"), list(cases()))
def test_the_host_is_unharmed_and_sampled(name, over, under, scratch):
    wants, command = directives(name), command_for(name)
    order = " ".join(
        filter(None, [under and allocator(under), str(LIBRARY), over and allocator(over)])
    )
    settings = {"DIVERT": 0, "STACKS": 0} if wants.get("group") == "limits" else {}
    shortest = int(wants.get("smallest-period", 1))
    for period in {shortest, max(shortest, 4096), 524288, None}:
        check(command, preloaded(period, order, **settings), scratch)
    check(
        command,
        preloaded(shortest, order, LEDGER_DIR=scratch, LEDGER_KEEP=1, QUIET=1, **settings),
        scratch,
    )
    if not under and name not in UNRECORDED:
        assert events_in(scratch) > 0


@pytest.mark.parametrize("settings", [{"DIVERT": 0}, {"GUARD": 1}], ids=str)
@pytest.mark.parametrize(
    "name", [*CORE, "fork_threads", "other_forks", "other_stacks", "new_delete", "vfork_handlers"]
)
def test_the_other_modes_are_harmless_too(name, settings, scratch):
    for period in (1, 4096):
        check(
            command_for(name),
            preloaded(period, LEDGER_DIR=scratch, LEDGER_KEEP=1, **settings),
            scratch,
        )
    assert events_in(scratch) > 0


@pytest.mark.parametrize(
    "variables",
    [
        {"CC": "clang", "CFLAGS": "-DPOIREAU_CHECKED"},
        {"CFLAGS": "-DPOIREAU_CHECKED -DPOIREAU_BEFORE_GLIBC_2_35"},
    ],
    ids=["clang", "old-glibc"],
)
def test_other_builds_hold(variables, scratch):
    need(variables.get("CC", "cc"))
    library = build_library(scratch, **variables)
    for name in (
        *CORE,
        "dlopen_race",
        "fork_threads",
        "jit_frames",
        "other_stacks",
        "register_frame",
    ):
        check(command_for(name), preloaded(64, library), scratch)
    script = {
        "input": "a 3\n",
        "env": preloaded(library=library, LEDGER_DIR=scratch, LEDGER_KEEP=1),
    }
    run([build("programs/puppet.c", "-O0")], **script)
    assert (
        "leak_a (puppet.c" in run([TESTS.parent / "scripts/poireau.py", "report", scratch]).stdout
    )


def test_the_core_hosts_hold_on_aarch64(scratch):
    compiler = "aarch64-linux-gnu-gcc"
    need(compiler, "qemu-aarch64")
    if platform.machine() != "x86_64":
        lacks("an x86-64 machine to cross-build on")
    library = build_library(scratch, CC=compiler)
    assert_otel_arguments(library, "aarch64")
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_PRELOAD={library}"]
    for name in CORE:
        environment = preloaded(512, "", LEDGER_DIR=scratch, LEDGER_KEEP=1)
        before = events_in(scratch)
        check([*qemu, *command_for(name, compiler)], environment, scratch)
        assert events_in(scratch) > before
    environment = preloaded(library="", LEDGER_DIR=scratch, LEDGER_KEEP=1)
    run(
        [*qemu, build("programs/puppet.c", "-O0", compiler=compiler)],
        input="a 3\n",
        env=environment,
    )
    report = run(
        [TESTS.parent / "scripts/poireau.py", "report", scratch, "--format", "folded"]
    ).stdout
    assert "main;obey;leak_a 3000000" in report
    misuse = [*qemu, build("programs/misuse.c", "-O0", compiler=compiler), "write-freed"]
    (books := scratch / "guarded").mkdir()
    run(misuse, -signal.SIGSEGV, env=preloaded(1, "", GUARD=1, LEDGER_DIR=books))
    (fault,) = profile("report", books)["faults"]
    assert names(fault["accessed"])[:2] == ["misbehave", "main"]
