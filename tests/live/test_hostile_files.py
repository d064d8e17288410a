"""Root is neither stalled nor misled by files that another user, or a container, controls."""

import contextlib
import ctypes
import fcntl
import os
import shutil
import signal
import time

import pytest

from poireau.messages import PoireauError
from poireau.system import files
from poireau.target import pages, rights
from tests.support import build, need_root, poireau, preloaded, profile, run, sites_of

OTHER = 65534


@contextlib.contextmanager
def leased(path):
    """A lease that is never given up."""
    before = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with open(path, "r+b") as file:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield
    signal.signal(signal.SIGIO, before)


@contextlib.contextmanager
def watched(path):
    """Yields a function that says whether anyone has opened the file since it was last called."""
    libc, opened = ctypes.CDLL(None), 0x20
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(path), opened) > 0
        yield lambda: bool(events.read(4096))


def link_of(owner, link, target):
    link.symlink_to(target)
    os.lchown(link, owner, owner)
    return link


@pytest.fixture
def dead(tmp_path):
    """The program and the ledger of a process that was killed."""
    (ledgers := tmp_path / "ledgers").mkdir()
    program = tmp_path / "puppet"
    shutil.copy(build("programs/puppet.c", "-O0"), program)
    run([program], -9, input="a 2\nkill\n", env=preloaded(LEDGER_DIR=ledgers))
    return program, next(ledgers.iterdir())


@pytest.fixture
def secret(tmp_path):
    need_root()
    (path := tmp_path / "secret").write_text("kept")
    path.chmod(0o600)
    return path


def test_a_lease_holds_up_no_report(dead):
    """The kernel would make each of these wait for 45 seconds, and then succeed."""
    program, ledger = dead
    with leased(ledger):
        for path in (ledger, ledger.parent):
            assert "holds a lease" in poireau("report", path, status=None).stderr
    with leased(program):
        report = profile("report", ledger)
    assert (report["samples"], sites_of(report, "leak_a")) == (2, [])


def test_a_lease_holds_up_no_output(tmp_path):
    (path := tmp_path / "reports").touch()
    with leased(path), pytest.raises(OSError, match="lease"):
        files.append(str(path), b"more")


def test_locks_on_many_ledgers_share_one_wait(tmp_path, monkeypatch):
    (path := tmp_path / "ledger").write_bytes(b"x")
    pauses, clock = [], time.monotonic()
    monkeypatch.setattr(pages, "_waiting", pages._Waiting())
    monkeypatch.setattr(time, "sleep", pauses.append)
    monkeypatch.setattr(time, "monotonic", lambda: clock + sum(pauses))
    with open(path, "rb") as theirs, open(path, "rb") as ours:
        fcntl.lockf(theirs, fcntl.LOCK_SH)
        for _ in range(50):
            pages.is_first_page_mapped(ours.fileno())
    assert 1 <= sum(pauses) < 1.1


def test_the_kernels_own_files_are_not_opened():
    """Reading some of them blocks, or takes away what another reader is waiting for."""
    with pytest.raises(OSError, match="Not a regular file"):
        files.open_regular("/proc/self/status")


@pytest.mark.parametrize("command", ["report", "trace"])
def test_output_follows_no_planted_link(command, dead, scratch, secret):
    link = link_of(OTHER, scratch / "out", secret)
    rest = [dead[1]] if command == "report" else ["--", "true"]
    assert "another user's symbolic link" in poireau(command, "-o", link, *rest, status=2).stderr
    assert secret.read_text() == "kept"


@pytest.mark.parametrize("write", [files.replace, files.append])
def test_each_write_checks_its_path_again(write, scratch, secret):
    (theirs := scratch / "home").mkdir()
    os.chown(theirs, OTHER, OTHER)
    os.mkfifo(fifo := scratch / "fifo")
    os.chown(fifo, OTHER, OTHER)
    for path in (
        link_of(OTHER, scratch / "file", secret),
        link_of(OTHER, scratch / "folder", secret.parent) / secret.name,
        link_of(0, scratch / "ours", scratch / "file"),
        link_of(OTHER, theirs / "file", secret),
        link_of(OTHER, theirs / "new", secret.parent / "new"),
        fifo,
    ):
        with pytest.raises(PermissionError, match="another user's"):
            write(str(path), b"lost")
    assert (os.listdir(secret.parent), secret.read_text()) == ([secret.name], "kept")
    write(str(link_of(OTHER, theirs / "latest", "own")), b"written")
    assert (theirs / "own").read_text() == "written"


def test_our_own_links_and_descriptors_are_followed(scratch):
    (file := scratch / "file").touch(0o640)
    (link := scratch / "link").symlink_to("../" + scratch.name + "/file")
    files.replace(files.check_writable(str(link)), b"one ")
    files.append(str(link), b"two")
    assert (link.is_symlink(), file.read_text(), file.stat().st_mode) == (True, "one two", 0o100640)
    with open(file) as stream:
        files.replace(f"/dev/fd/{stream.fileno()}", b"three")
        assert stream.read() == "three"
    (scratch / "loop").symlink_to("loop")
    with pytest.raises(PoireauError, match="symbolic links"):
        files.check_writable(str(scratch / "loop"))


def test_a_ledger_of_root_leads_to_no_private_file_but_code(dead, secret):
    """Once it is dead, a container's root cannot be told from the host's."""
    program, ledger = dead
    assert sites_of(profile("report", ledger), "leak_a")
    program.unlink()
    program.symlink_to(secret)
    with watched(secret) as was_opened:
        assert profile("report", ledger)["samples"] == 2
        assert not was_opened()
        secret.read_text()
        assert was_opened()


def test_a_running_container_leads_to_no_file_of_the_host(puppet, scratch):
    need_root()
    program = build("programs/puppet.c", "-O0")
    (inside := scratch / "inside").mkdir()
    shutil.copy(program, hosts := inside / "puppet")
    script = f'mount -t tmpfs none {inside}; cp "$0" {inside}; exec {hosts}'
    host = puppet(before=["unshare", "--mount", "sh", "-ec", script])
    host.tell("a", 1)
    root = f"/proc/{host.pid}/root"
    os.unlink(f"{root}{hosts}")
    os.symlink(hosts, f"{root}{inside}/link")
    os.symlink(f"/proc/{os.getpid()}/root{hosts}", f"{root}{inside}/through")
    with watched(hosts) as was_opened:
        assert sites_of(profile("snapshot", host.pid), "leak_a")
        for path in (f"{inside}/link", f"{inside}/through", f"/../../..{hosts}"):
            with pytest.raises(FileNotFoundError):
                rights.open_code(root + path, (0, 0))
        assert not was_opened()
