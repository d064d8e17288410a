"""Real daemons start under the library, serve load, answer the analyzer and stop cleanly."""

import contextlib
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from typing import NamedTuple

from field import debian
from field.harness import Check
from field.reports import Json, profile, sites_under
from field.sandbox import PRELOAD, SHARED, Sandbox, only_child, sandbox
from tools.support import ROOT, TrialError, wait_for

_SECONDS = 6
_NGINX = """daemon off; pid /tmp/nginx.pid; error_log stderr; worker_processes 2; events {}
    http {
        access_log off; gzip on; gzip_types *; gzip_min_length 1;
        client_body_temp_path /tmp/1; proxy_temp_path /tmp/2; fastcgi_temp_path /tmp/3;
        uwsgi_temp_path /tmp/4; scgi_temp_path /tmp/5;
        server { listen 127.0.0.1:8080; location / { default_type text/plain; return 200 "hi"; } }
    }
"""
_SERVICE = """import flask
app = flask.Flask(__name__)
app.get("/")(lambda: {"rows": [str(number) * 50 for number in range(300)]})
"""
_FETCH = "curl -fsS http://127.0.0.1:8080/"
_WRK = f"wrk -t1 -c8 -d{_SECONDS} --timeout 30 -H Accept-Encoding:gzip http://127.0.0.1:8080/"
_CRASH = re.compile(r"(?:by|on) signal \d|was sent SIG(?:SEGV|ABRT|BUS)|crashed|poireau:", re.I)


class Daemon(NamedTuple):
    """All but `start` are scripts for sh."""

    start: str
    is_ready: str
    load: str
    served: str  # finds a count in the load's output
    processes: int  # at the least
    period: str
    prepare: str = "true"
    stop: signal.Signals = signal.SIGTERM


_POSTGRES = Daemon(
    start="/tmp/bin/postgres -D /tmp/data -k /tmp -h 127.0.0.1 -F",
    is_ready="pg_isready -h 127.0.0.1",
    load=f"pgbench -h 127.0.0.1 -iq postgres; pgbench -h 127.0.0.1 -c4 -T{_SECONDS} postgres",
    served=r"actually processed: (\d+)",
    processes=5,
    period="64K",
    prepare="ln -s /usr/lib/postgresql/*/bin /tmp/bin; /tmp/bin/initdb -N -A trust /tmp/data",
    stop=signal.SIGINT,
)
_DAEMONS = {
    "PostgreSQL": _POSTGRES,
    "nginx": Daemon(
        start=f"nginx -e stderr -c {SHARED}/nginx.conf",
        is_ready=_FETCH,
        load=_WRK,
        served=r"(\d+) requests in",
        processes=3,
        period="16K",
        stop=signal.SIGQUIT,
    ),
    "Redis": Daemon(
        start="redis-server --bind 127.0.0.1 --dir /tmp",
        is_ready="redis-cli ping",
        load="redis-benchmark -n 30000 -r 100000 -d 200 -t set,lpush,get; redis-cli bgsave",
        served=r"(\d+) requests completed",
        processes=1,
        period="64K",
    ),
    "gunicorn": Daemon(
        start=f"gunicorn --workers 2 --bind 127.0.0.1:8080 --pythonpath {SHARED} service:app",
        is_ready=_FETCH,
        load=_WRK,
        served=r"(\d+) requests in",
        processes=3,
        period="64K",
    ),
}


class _Running(NamedTuple):
    outer: subprocess.Popen[bytes]  # ends as the daemon does
    pid: int


@contextlib.contextmanager
def _started(box: Sandbox, daemon: Daemon) -> Iterator[_Running]:
    """The end of the sandbox ends the daemon, if nothing else has."""
    (box.shared / "nginx.conf").write_text(_NGINX)
    (box.shared / "service.py").write_text(_SERVICE)
    box.output("sh", "-ec", daemon.prepare)
    settings = {"LD_PRELOAD": PRELOAD, "POIREAU_SAMPLE_PERIOD_BYTES": daemon.period}
    with open(box.shared / "log", "w") as log:
        outer = subprocess.Popen(
            box.command(daemon.start.split(), settings),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    wait_for(
        lambda: outer.poll() is not None or box.run(daemon.is_ready.split(), seconds=5).status == 0,
        "it to start",
        30,
    )
    if outer.poll() is not None:
        raise TrialError(f"it did not start: {(box.shared / 'log').read_text()[-300:]}")
    yield _Running(outer, only_child(outer.pid))


def _watched(box: Sandbox, daemon: Daemon, pid: int) -> tuple[int, Json]:
    """Puts the load on while poireau.sh follows through perf. Gives the count served."""
    watch = [str(ROOT / "scripts/poireau.sh"), str(pid), "--source", "perf", "--format", "json"]
    with tempfile.TemporaryFile("w+") as output, open(box.shared / "said", "w") as errors:
        watcher = subprocess.Popen(watch, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        try:
            wait_for((box.shared / "said").read_text, "poireau.sh to attach")
            said = box.output("sh", "-ec", daemon.load)
        finally:
            watcher.send_signal(signal.SIGINT)
            watcher.wait(120)
        output.seek(0)
        reports = output.readlines()
    if watcher.returncode or not reports:
        raise TrialError(f"poireau.sh failed: {(box.shared / 'said').read_text()}")
    if re.search(r"Socket errors|Non-2xx|failed transactions: [1-9]", said):
        raise TrialError(f"some requests failed: {said}")
    return sum(map(int, re.findall(daemon.served, said))), json.loads(reports[-1])


def _has_names(report: Json) -> bool:
    return any(frame["function"] for site in report["sites"] for frame in site["frames"])


def _serves(box: Sandbox, daemon: Daemon) -> tuple[bool, str]:
    with _started(box, daemon) as running:
        served, watched = _watched(box, daemon, running.pid)
        snapshot = profile("snapshot", "--children", running.pid)
        os.kill(running.pid, daemon.stop)
        wait_for(lambda: running.outer.poll() is not None, "it to stop")
    crashes = _CRASH.findall((box.shared / "log").read_text())
    held = (
        served > 0
        and len(snapshot["processes"]) >= daemon.processes
        and all(_has_names(report) for report in (snapshot, watched))
        and not watched["unparsed_lines"]
        and (running.outer.returncode, crashes) == (0, [])
    )
    return held, (
        f"served {served:,}; snapshot has {len(snapshot['processes'])} processes and "
        f"{snapshot['samples']} samples, poireau.sh {watched['samples']}; "
        f"status {running.outer.returncode} {' '.join(crashes)}"
    )


def _prepared_statements(box: Sandbox) -> tuple[bool, str]:
    query = "SELECT * FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid WHERE relname = $1"
    psql = box.command(["psql", "-qh", "127.0.0.1", "-v", "ON_ERROR_STOP=1", "postgres"])
    with (
        _started(box, _POSTGRES) as running,
        subprocess.Popen(psql, stdin=subprocess.PIPE, text=True, bufsize=1) as client,
    ):
        for number in range(1500):
            print(f"PREPARE statement{number} AS {query};", file=client.stdin)
            time.sleep(0.02)
        report = profile("snapshot", "--children", running.pid)
    growing = [site for site in report["sites"] if site["verdict"] == "growing"]
    blamed = [site for site in growing if site in sites_under(report, "PrepareQuery")]
    share = sum(site["bytes"] for site in blamed) / (sum(site["bytes"] for site in growing) or 1)
    seen = f"{len(growing)} sites grow, with {share:.0%} of their bytes under PrepareQuery"
    return share > 0.9 and client.returncode == 0, seen


def under_load() -> Iterator[Check]:
    for release in ("12", "13"):
        for name, daemon in [*_DAEMONS.items(), ("PostgreSQL's prepared statements", None)]:
            try:
                with sandbox(debian.system(release)) as box:
                    held, seen = _serves(box, daemon) if daemon else _prepared_statements(box)
            except TrialError as error:
                held, seen = False, str(error)
            yield Check(f"{name} on Debian {release}", held, seen)
