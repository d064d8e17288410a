"""Hosts under load, without the library. Each load prints one line again and again, a line for each
round of work that every part of the host has shared in."""

import os
import select
import shutil
import signal
import socket
import subprocess
from collections.abc import Callable
from contextlib import ExitStack, suppress
from glob import glob
from pathlib import Path
from typing import Any, NamedTuple

from field import debian
from field.sandbox import SHARED, only_child, sandbox
from tools.support import ROOT, TrialError, wait_for

NOBODY: dict[str, Any] = {"user": 65534, "group": 65534, "extra_groups": []}
_SOURCES = ROOT / "field/busy"
_HUNG_SECONDS = 60
_WORKERS = 5
_NGINX = """daemon off; pid nginx.pid; error_log stderr; worker_processes {workers}; events {{}}
    http {{
        access_log off; gzip on; gzip_http_version 1.0; add_header X-Worker $pid;
        client_body_temp_path spool; proxy_temp_path spool; fastcgi_temp_path spool;
        uwsgi_temp_path spool; scgi_temp_path spool;
        server {{ listen 127.0.0.1:{port} reuseport; root {folder}; }}
    }}
"""
_LUA = """redis.call('del', 'rows')
    for n = 1, 200 do redis.call('hset', 'rows', n, string.rep(n, n * 5)) end
    local rows = redis.call('hvals', 'rows') table.sort(rows)
    return redis.sha1hex(table.concat(rows))"""
_SQL = """SELECT pg_backend_pid();
    SELECT md5(string_agg(repeat(n::text, 40), '' ORDER BY md5(n::text)))
    FROM generate_series(1, 2000) n \\watch 0.001
"""


class Load:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout
        self.pid, self._output = process.pid, process.stdout.fileno()
        self._rest, self._right = b"", b""
        self.answers = 0

    def _lines(self, seconds: float) -> list[bytes] | None:
        if not select.select([self._output], [], [], seconds)[0]:
            return None
        if not (data := os.read(self._output, 1 << 20)):
            raise TrialError("it ended")
        *lines, self._rest = (self._rest + data).split(b"\n")
        return lines

    def line(self) -> bytes:
        """For a greeting, which must come first."""
        with open(self._output, "rb", buffering=0, closefd=False) as output:
            return output.readline()

    def _judge(self, lines: list[bytes]) -> None:
        for line in filter(None, lines):
            self._right = self._right or line
            self.answers += 1
            if line != self._right:
                raise TrialError(f"it answered {line[:200]!r}, and not {self._right[:200]!r}")

    def check(self) -> None:
        """Waits for a whole round that begins after this call."""
        self._judge(self._lines(0) or [])
        wanted = self.answers + 2
        while self.answers < wanted:
            if (lines := self._lines(_HUNG_SECONDS)) is None:
                raise TrialError("it hung")
            self._judge(lines)


class Busy(NamedTuple):
    load: Load
    pids: list[int]  # to attach to
    root: int  # of the process tree


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return int(taken.getsockname()[1])


def _wait_for_port(port: int) -> None:
    def is_open() -> bool:
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    wait_for(is_open, "it to listen")


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


class Yard:
    """A folder of nobody's. Each host is started inside an ExitStack, which ends it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        shutil.copytree(_SOURCES, folder, dirs_exist_ok=True)
        os.chown(folder, NOBODY["user"], NOBODY["group"])
        (folder / "page.html").write_text("".join(f"<p>Item {n}</p>\n" for n in range(900)))
        self.log = folder / "log"

    def start(self, stack: ExitStack, *words: object, **options: Any) -> subprocess.Popen[bytes]:
        path = (
            f"{os.environ['PATH']}:/usr/sbin:{max(glob('/usr/lib/postgresql/*/bin'), default='')}"
        )
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **NOBODY, **options}
        with open(self.log, "ab") as log:
            process = subprocess.Popen(
                list(map(str, words)),
                env={"PATH": path, "HOME": str(self.folder)},
                cwd=self.folder,
                stderr=log,
                start_new_session=True,
                **options,
            )
        stack.enter_context(process)
        stack.callback(_end, process)
        return process

    def prepare(self, *words: str) -> None:
        with ExitStack() as stack:
            if self.start(stack, *words, stdout=subprocess.DEVNULL).wait():
                raise TrialError(f"{words[0]} failed: {self.log.read_text()[-300:]}")


# Each sets up what its hosts share, and gives a function that starts a fresh one.
Starter = Callable[[ExitStack], Busy]


def _program(yard: Yard, *words: str) -> Starter:
    def start(stack: ExitStack) -> Busy:
        load = Load(yard.start(stack, *words))
        return Busy(load, [load.pid], load.pid)

    return start


def cxx(yard: Yard, shared: ExitStack) -> Starter:
    yard.prepare("c++", "-O1", "-pthread", "busy.cc", "-o", "busy", "-ldl")
    return _program(yard, "./busy")


def python(yard: Yard, shared: ExitStack) -> Starter:
    return _program(yard, "/usr/bin/python3", "-S", "busy.py")


def contained_python(release: str, yard: Yard, shared: ExitStack) -> Starter:
    """On another glibc, with a read-only root and namespaces of its own."""
    box = shared.enter_context(sandbox(debian.system(release)))
    shutil.copy(_SOURCES / "busy.py", box.shared)
    command = box.command(["python3", "-S", f"{SHARED}/busy.py"])

    def start(stack: ExitStack) -> Busy:
        load = Load(yard.start(stack, *command, user=None, group=None))
        load.check()
        pid = only_child(load.pid)
        # The child goes first, or nobody would be left to reap it.
        stack.callback(wait_for, lambda: not os.path.exists(f"/proc/{pid}"), "it to end")
        stack.enter_context(suppress(ProcessLookupError))
        stack.callback(os.kill, pid, signal.SIGKILL)
        return Busy(load, [pid], pid)

    return start


def node(yard: Yard, shared: ExitStack) -> Starter:
    return _program(yard, "node", "busy.js")


def java(yard: Yard, shared: ExitStack) -> Starter:
    yard.prepare("javac", "Busy.java")
    return _program(yard, "java", "-Xmx64m", "-XX:-UsePerfData", "Busy")


def redis(yard: Yard, shared: ExitStack) -> Starter:
    def start(stack: ExitStack) -> Busy:
        port = _free_port()
        server = yard.start(stack, "redis-server", "--bind", "127.0.0.1", "--port", port)
        _wait_for_port(port)
        client = ["redis-cli", "-h", "127.0.0.1", "-p", port, "-r", -1, "eval", _LUA, 0]
        return Busy(Load(yard.start(stack, *client)), [server.pid], server.pid)

    return start


def nginx(yard: Yard, shared: ExitStack) -> Starter:
    def start(stack: ExitStack) -> Busy:
        port, folder = _free_port(), yard.folder
        (folder / "nginx.conf").write_text(
            _NGINX.format(workers=_WORKERS, port=port, folder=folder)
        )
        master = yard.start(stack, "nginx", "-p", folder, "-e", "stderr", "-c", "nginx.conf").pid
        _wait_for_port(port)
        load = Load(yard.start(stack, "/usr/bin/python3", "-S", "fetch.py", port, _WORKERS))
        load.check()
        workers = Path(f"/proc/{master}/task/{master}/children").read_text()
        return Busy(load, list(map(int, workers.split())), master)

    return start


def postgres(yard: Yard, shared: ExitStack) -> Starter:
    """The hosts are backends of one server."""
    port = _free_port()
    yard.prepare("initdb", "-N", "-A", "trust", "-U", "shop", "data")
    address = ["-h", "127.0.0.1", "-p", port]
    server = yard.start(shared, "postgres", "-D", "data", "-F", "-k", yard.folder, *address)
    shared.callback(server.wait, _HUNG_SECONDS)
    shared.callback(server.send_signal, signal.SIGINT)
    wait_for(lambda: "ready to accept" in yard.log.read_text(), "PostgreSQL to start")
    (yard.folder / "load.sql").write_text(_SQL)

    def start(stack: ExitStack) -> Busy:
        psql = ["psql", *address, "-XAtq", "-U", "shop", "-f", "load.sql", "postgres"]
        load = Load(yard.start(stack, *psql))
        return Busy(load, [int(load.line())], server.pid)

    return start
