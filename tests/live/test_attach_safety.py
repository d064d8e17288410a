"""A borrowed thread notices nothing, even if the analyzer dies; or else attach refuses."""

import itertools
import os
import platform
import re
import signal
import subprocess
from pathlib import Path

import pytest

from poireau.attach import injection, loading
from poireau.target import ptrace
from tests.support import build, poireau
from tools.support import wait_for

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="attach refuses others")


@pytest.fixture
def start(spawn):
    def start_host(mode, *flags):
        program = build("programs/borrowed.c", *flags)
        host = spawn([program, mode], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert host.stdout.readline() == "ready\n"
        if mode in ("poll", "epoll", "read", "pause"):
            wait_for(lambda: status(host, "State") == "S")
        return host

    return start_host


def status(host, field):
    return re.search(rf"{field}:\s+(\S+)", Path(f"/proc/{host.pid}/status").read_text())[1]


def is_loaded(host):
    return "libpoireau-attach.so" in Path(f"/proc/{host.pid}/maps").read_text()


def load_in_child(host, before_request, *, in_memory=False):
    """Its exit status. `before_request` is called with the number of each ptrace request."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        numbers, ask = itertools.count(), ptrace.Thread._ask

        def counted(*arguments):
            before_request(next(numbers), arguments[1])
            ask(*arguments)

        ptrace.Thread._ask = counted
        if in_memory:
            loading._path_for = lambda pid: None
        os._exit(bool(loading.load(host.pid, loading.Options(20, False)).problem))
    finally:
        os._exit(2)


def ends_well(host, mode):
    if mode == "registers":
        host.send_signal(signal.SIGUSR1)
    else:
        print(file=host.stdin, flush=True)
    return host.wait(30) == 0


@pytest.mark.parametrize("mode", ["registers", "poll", "epoll", "read"])
def test_the_thread_notices_nothing(start, mode):
    host = start(mode)
    poireau("attach", host.pid)
    assert is_loaded(host)
    assert (int(status(host, "SigBlk"), 16), status(host, "TracerPid")) == (0, "0")
    assert ends_well(host, mode)


def test_a_signal_that_comes_meanwhile_ends_the_wait(start):
    host = start("pause")

    def send_during_load(number, request):
        if request == ptrace._CONT:
            os.kill(host.pid, signal.SIGUSR1)

    assert load_in_child(host, send_during_load) == 0
    assert host.wait(30) == 0


@pytest.mark.parametrize(("mode", "in_memory"), [("registers", False), ("poll", True)])
def test_the_host_survives_a_kill_before_any_request(start, mode, in_memory):
    loaded = []
    for fatal in itertools.count():
        host = start(mode)
        descriptors = os.listdir(f"/proc/{host.pid}/fd")

        def die(number, request, fatal=fatal):
            if number == fatal:
                os.kill(os.getpid(), signal.SIGKILL)

        outcome = load_in_child(host, die, in_memory=in_memory)
        wait_for(lambda host=host: int(status(host, "SigBlk"), 16) == 0)
        loaded.append(is_loaded(host))
        wait_for(lambda host=host, old=descriptors: os.listdir(f"/proc/{host.pid}/fd") == old)
        assert ends_well(host, mode), fatal
        if outcome != -signal.SIGKILL:
            break
    assert (outcome, loaded[0], loaded[-4:]) == (0, False, [True] * 4)


@pytest.mark.parametrize(
    ("mode", "flags", "reason"),
    [
        ("handler", [], "safe point in 0.2 s; it was mostly in a signal handler"),
        ("loader", [], "mostly loading a library"),
        ("coroutine", [], "mostly on a stack of unknown size"),
        ("deep", [], "mostly too deep in its stack"),
        ("seccomp", [], "has a seccomp filter"),
        ("idle", ["-static"], "statically linked"),
        ("idle", ["-static-pie"], "statically linked"),
        ("idle", ["-DOWN_MALLOC"], "allocator is linked into the program"),
    ],
)
def test_a_refusal_has_a_reason_and_an_alternative(start, mode, flags, reason):
    host = start(mode, *flags)
    said = poireau("attach", host.pid, "--timeout", "0.2s", status=2).stderr
    assert reason in said
    assert "To sample it, " in said
    assert f"`poireau memory {host.pid}`" in said
    assert host.poll() is None
    assert not is_loaded(host)


def test_a_filter_that_the_user_vouches_for_is_accepted(start):
    host = start("seccomp")
    poireau("attach", host.pid, "--allow-seccomp")
    assert is_loaded(host)


def test_a_stopped_or_traced_process_is_refused(start):
    host = start("read")
    host.send_signal(signal.SIGSTOP)
    wait_for(lambda: status(host, "State") == "T")
    assert "it is stopped" in poireau("attach", host.pid, status=2).stderr
    host.send_signal(signal.SIGCONT)
    with loading._borrowed(host.pid):
        assert "is tracing it" in poireau("attach", host.pid, status=2).stderr
    assert ends_well(host, "read")


def test_only_an_empty_memory_file_of_ours_is_filled(tmp_path, monkeypatch):
    with (
        open(os.memfd_create("libpoireau-attach.so"), "wb", buffering=0) as ours,
        open(os.memfd_create("other"), "wb") as other,
        open(tmp_path / "plain", "wb") as plain,
    ):
        assert injection.is_our_memory_file(ours.fileno())
        assert not injection.is_our_memory_file(other.fileno())
        ours.write(b"x")
        assert not injection.is_our_memory_file(ours.fileno())
        name = os.readlink(f"/proc/self/fd/{ours.fileno()}")
        monkeypatch.setattr(os, "readlink", lambda path: name)
        assert not injection.is_our_memory_file(plain.fileno())


def test_another_architecture_is_refused(start, monkeypatch):
    host = start("idle")
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    with pytest.raises(loading.RefusalError, match="only on 64-bit x86"):
        loading.load(host.pid, loading.Options(1, False))
