"""Debian's C and C++ programs that stay up and answer requests, and a request for each."""

import http.client
import shutil
import socket
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from glob import glob
from pathlib import Path
from string import Template
from typing import NamedTuple

from field import looks
from tools.support import LIBRARY, TrialError, wait_for

Host = subprocess.Popen[bytes]
Request = Callable[[Host, int, int], None]  # takes the host, its port and the request's number


class Subject(NamedTuple):
    """In the command and in `configuration`, $port is a free port and $here a folder."""

    command: str
    request: Request
    requests: int  # enough for a leak to be sampled many times
    configuration: str = ""  # of the file $here/input.c
    slowest_timer: float = 0  # in seconds, of those that free something


def _typed(text: str, last: bytes) -> Request:
    def request(host: Host, _: int, number: int) -> None:
        if host.stdin and host.stdout:
            host.stdin.write(text.replace("@", str(number % 50 + 1)).encode() + b"\n")
            host.stdin.flush()
            if not any(last in line for line in host.stdout):
                raise TrialError(f"{host.args!r} ended")

    return request


def _web(_: Host, port: int, number: int) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    for path in ("/input.c", f"/missing?item={number % 50}"):
        connection.request("GET", path, headers={"Accept-Encoding": "gzip"})
        connection.getresponse().read()
    connection.close()


def _cache(_: Host, port: int, number: int) -> None:
    with socket.create_connection(("127.0.0.1", port), 60) as server:
        server.sendall(b"set k%d 0 0 5\r\nhello\r\nget k1\r\nstats\r\nquit\r\n" % number)
        while server.recv(65536):
            pass


_SQL = """create table if not exists t(k primary key, v);
replace into t select @ * 100 + value, printf('%.*c', value * 9, 'v') from generate_series(1, 40);
select count(distinct v), max(k) from (select * from t order by v limit 90); select 'over';"""
_SHELL = """declare -A seen; f@() { local w; for w in {a..k}@; do seen[$w]=${w^^}$1; done; }
f@ "$RANDOM"; list=("${!seen[@]}"); [[ ${list[*]:0:9} =~ ([a-z]+)([0-9]+) ]]; echo over"""
_QUERY = 'match functionDecl(hasName("f@"), hasDescendant(returnStmt().bind("r")))'
_SOURCE = "".join(f"int f{n}(int x) {{ return x * {n}; }}\n" for n in range(300))
_NGINX = """daemon off; master_process off; pid $here/pid; events {} http { access_log off;
client_body_temp_path $here; fastcgi_temp_path $here; proxy_temp_path $here; scgi_temp_path $here;
uwsgi_temp_path $here; server { listen 127.0.0.1:$port; root $here; gzip on; } }"""
_LIGHTTPD = 'server.bind = "127.0.0.1"\nserver.port = $port\nserver.document-root = "$here"\n'
_HAPROXY = """global\n maxconn 200\n nbthread 4\nfrontend shop\n mode http\n bind 127.0.0.1:$port
 timeout client 1m\n http-request set-var(txn.path) path
 http-request return status 200 content-type text/plain lf-string "%[var(txn.path)]"\n"""

SUBJECTS = {
    "sqlite3": Subject("sqlite3", _typed(_SQL, b"over"), 40),
    "bash": Subject("bash --norc", _typed(_SHELL, b"over"), 200),
    "nginx": Subject("nginx -p $here -e stderr -c input.c", _web, 200, _NGINX),
    "lighttpd": Subject("lighttpd -D -f input.c", _web, 200, _LIGHTTPD, 66),
    "haproxy": Subject("haproxy -db -f input.c", _web, 200, _HAPROXY),
    "memcached": Subject("memcached -u root -l 127.0.0.1 -p $port", _cache, 200),
    "llvm-symbolizer": Subject(
        f"llvm-symbolizer --verbose -e {LIBRARY}", _typed("0x4@0\n0x9@0\nover", b"over"), 200
    ),
    "clang-query": Subject("clang-query input.c --", _typed(_QUERY, b" match"), 60, _SOURCE),
}


def _installed(name: str) -> str:
    found = shutil.which(name) or max(
        glob(f"/usr/sbin/{name}") + glob(f"/usr/bin/{name}-[0-9]*"), default=""
    )
    if not found:
        raise TrialError(f"there is no {name}; ./make.sh setup field installs it")
    return found


def _answers(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def started(
    subject: Subject, folder: Path, settings: Mapping[str, str], wrapper: Sequence[str] = ()
) -> Iterator[tuple[int, Callable[[int], None]]]:
    """Its pid, and a function that makes the request with a given number."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    name, *words = Template(subject.command).substitute(port=port, here=folder).split()
    text = Template(subject.configuration).substitute(port=port, here=folder)
    (folder / "input.c").write_text(text)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with looks.running([*wrapper, _installed(name), *words], settings, cwd=folder, **pipes) as host:
        if "$port" in subject.command + subject.configuration:
            wait_for(lambda: _answers(port), name)
        yield host.pid, lambda number: subject.request(host, port, number)
        host.kill()
