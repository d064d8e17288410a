import platform
import re

import pytest

from tests.support import assert_otel_arguments, build, build_library, need, preloaded, run


@pytest.fixture(scope="module", params=["gcc", "clang"])
def library(request, tmp_path_factory):
    need(request.param)
    return build_library(tmp_path_factory.mktemp(request.param), CC=request.param, CFLAGS="-Werror")


def first_instructions(library, function):
    """Up to the tail call."""
    listing = run(["objdump", f"--disassemble={function}", "--no-show-raw-insn", library]).stdout
    opcodes = [
        op for op in re.findall(r"^ +[0-9a-f]+:\t(\w+)", listing, re.MULTILINE) if op != "endbr64"
    ]
    return opcodes[: opcodes.index("jmp") + 1]


@pytest.mark.xdist_group("builds")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the counts are x86-64's")
@pytest.mark.parametrize(
    ("function", "most"), [("malloc", 4), ("free", 7), ("calloc", 10), ("realloc", 11)]
)
def test_an_unsampled_call_is_a_few_instructions_and_a_jump(library, function, most):
    opcodes = first_instructions(library, function)
    assert len(opcodes) <= most, opcodes
    assert not {"push", "call", "lock", "ret", "syscall"} & set(opcodes)


@pytest.mark.xdist_group("builds")
def test_otel_memory_has_its_arguments_where_a_call_would(library):
    assert_otel_arguments(library, platform.machine())


@pytest.mark.parametrize(("period", "size"), [("1T", 128), (1, 128), (1, 16384), (1, 2**20)])
def test_unsampled_and_warm_sampled_calls_make_no_system_call(period, size, scratch):
    need("strace")
    settings = preloaded(period, LEDGER_DIR=scratch, LEDGER_KEEP=1)
    strace = ["strace", "-o", scratch / "log", "-E", f"LD_PRELOAD={settings.pop('LD_PRELOAD')}"]
    run([*strace, build("programs/calls.c", "-O0"), "warm", 5000, size], env=settings)
    log = (scratch / "log").read_text()
    second_round = log[log.rindex('"begin"') : log.index('"end"')]
    assert second_round.count("\n") == 1, second_round[:1000]


def test_a_child_that_never_allocates_maps_nothing(scratch):
    need("strace")
    settings = preloaded("auto")
    strace = [
        "strace",
        "-f",
        "-o",
        scratch / "log",
        "-E",
        f"LD_PRELOAD={settings.pop('LD_PRELOAD')}",
    ]
    run([*strace, build("programs/idle_child.c", "-O0")], input="", env=settings)
    calls = re.findall(r"^(\d+) +(\w+)\(", (scratch / "log").read_text(), re.MULTILINE)
    by_child = {name for pid, name in calls if pid != calls[0][0]}
    assert by_child - {"set_robust_list"} == {"read", "getpid", "exit_group"}
