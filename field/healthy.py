"""Healthy services under a steady load, and how often a look at one calls anything growing."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from glob import glob
from pathlib import Path
from statistics import median
from string import Template
from typing import Any, NamedTuple

from field import looks
from field.harness import Check
from field.looks import DRIVERS, MIB, Json
from tools.support import ROOT, TrialError, wait_for

_REQUESTS_A_SECOND = 40
_WARM_UP_SECONDS = 60
_LOOKS, _SECONDS_BETWEEN_LOOKS = 20, 8
# These go on alone, since their runtimes warm up for longest.
_LONG_LIVED, _LONG_SECONDS, _SECONDS_BETWEEN_LATE_LOOKS = ("gunicorn", "node", "tomcat"), 1800, 60
_MOST_FALSE_ALARMS = 0.02
_NOBODY = 65534


class Service(NamedTuple):
    """In the commands and in field/services, $NAME is that service's port, and $here the folder."""

    command: str
    load: str
    runtime: str | None = None


_LOAD = f"$python $load {_REQUESTS_A_SECOND}"
SERVICES = {
    "redis": Service("redis-server redis.conf", f"{_LOAD} redis $redis"),
    "memcached": Service("memcached -l 127.0.0.1 -p $memcached", f"{_LOAD} memcached $memcached"),
    "postgres": Service(
        "$pg/postgres -D data -h 127.0.0.1 -p $postgres -k $here -c fsync=off",
        f"$pg/pgbench -h 127.0.0.1 -p $postgres -U shop -c 4 -R {_REQUESTS_A_SECOND} -T 3600",
    ),
    "php": Service("$fpm -F -p $here -y php-fpm.conf", f"{_LOAD} http $php_front", "php"),
    "nginx": Service("nginx -p $here -e stderr -c nginx.conf", f"{_LOAD} http $nginx"),
    "lighttpd": Service("lighttpd -D -f lighttpd.conf", f"{_LOAD} http $lighttpd"),
    "haproxy": Service("haproxy -db -f haproxy.cfg", f"{_LOAD} http $haproxy"),
    "gunicorn": Service(
        "/usr/bin/gunicorn -w 2 -b 127.0.0.1:$gunicorn shop:app",
        f"{_LOAD} http $gunicorn",
        "python",
    ),
    "node": Service("node shop.js $node", f"{_LOAD} http $node", "node"),
    "tomcat": Service(
        "java -Xmx128m -cp /usr/share/java/tomcat10-embed-core.jar:"
        "/usr/share/java/tomcat10-annotations-api.jar Shop.java $tomcat",
        f"{_LOAD} http $tomcat",
        "java",
    ),
}


def _installed(pattern: str) -> str:
    if found := sorted(glob(pattern)):
        return found[-1]
    raise TrialError(f"there is no {pattern}; ./make.sh setup field installs it")


def _free_ports(names: list[str]) -> dict[str, str]:
    with ExitStack() as stack:
        taken = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        return {name: str(each.getsockname()[1]) for name, each in zip(names, taken, strict=True)}


class _Site:
    """The services' folder, and the processes that run in it."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="poireau-")))
        self._values = _free_ports([*SERVICES, "php_front"]) | {
            "here": str(self.folder),
            "pg": _installed("/usr/lib/postgresql/*/bin"),
            "fpm": _installed("/usr/sbin/php-fpm*"),
            "python": sys.executable,
            "load": str(DRIVERS / "load.py"),
        }
        for path in (ROOT / "field/services").glob("*.*"):
            text = Template(path.read_text()).safe_substitute(self._values)
            (self.folder / path.name).write_text(text)
        (self.folder / "page.html").write_text("".join(f"<p>Item {n}</p>\n" for n in range(900)))
        for built in ROOT.glob("libpoireau*.so"):
            shutil.copy(built, self.folder)  # where the services' user can read it
        self._user: dict[str, Any] = {}
        if os.geteuid() == 0:
            self._user = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
            os.chown(self.folder, _NOBODY, _NOBODY)

    def _start(
        self, name: str, command: str, settings: dict[str, str], **options: Any
    ) -> subprocess.Popen[bytes]:
        words = [Template(word).substitute(self._values) for word in command.split()]
        settings = settings | {"PATH": f"{os.environ['PATH']}:/usr/sbin", "HOME": str(self.folder)}
        with open(self.folder / f"{name}.log", "ab") as log:
            options |= {"cwd": self.folder, "stdout": log, "stderr": log}
            return self._stack.enter_context(looks.running(words, settings, **options))

    def failure(self, name: str) -> TrialError:
        return TrialError(f"{name} failed: {(self.folder / f'{name}.log').read_text()[-600:]}")

    def prepare(self, name: str, command: str) -> None:
        if self._start(name, command, {}, **self._user).wait():
            raise self.failure(name)

    def ledgers(self, name: str) -> Path:
        return self.folder / f"{name}-ledgers"

    def serve(self, name: str) -> subprocess.Popen[bytes]:
        service = SERVICES[name]
        settings = looks.recommended(service.runtime)
        settings["LD_PRELOAD"] = settings["LD_PRELOAD"].replace(str(ROOT), str(self.folder))
        self.ledgers(name).mkdir()
        os.chown(self.ledgers(name), self._user.get("user", -1), -1)
        settings["POIREAU_LEDGER_DIR"] = str(self.ledgers(name))
        server = self._start(name, service.command, settings, **self._user)

        def listens() -> bool:
            if server.poll() is not None:
                raise self.failure(name)
            with socket.socket() as probe:
                return not probe.connect_ex(("127.0.0.1", int(self._values[name])))

        wait_for(listens, name)
        return server

    def load(self, name: str) -> subprocess.Popen[bytes]:
        return self._start(name, SERVICES[name].load, {"PGDATABASE": "postgres"})


def _summary(name: str, profiles: list[Json], rss_growth: int) -> Check:
    """Silence counts only from looks that saw the service's heap."""
    alarms = [found for profile in profiles if (found := looks.growing(profile))]
    bounds = [bound for p in profiles if (bound := p["growth_bytes_per_second_high"]) is not None]
    seen = (
        f"{len(alarms)} of {len(profiles)} looks call something growing; "
        f"{median(p['bytes'] for p in profiles) / MIB:.1f} MiB in "
        f"{median(p['samples'] for p in profiles):,.0f} samples; RSS {rss_growth / MIB:+.1f} MiB"
    )
    if bounds:
        seen += f"; {len(bounds)} give a bound, typically {median(bounds) / 1024:,.0f} KiB/s"
    for lead, times in Counter(
        looks.label(each["lead"]) for found in alarms for each in found
    ).items():
        seen += f"\n          {times} times {lead}"
    is_seen = all(p["processes"] for p in profiles) and any(p["samples"] for p in profiles)
    return Check(f"the heap of {name} is seen", is_seen, seen)


def healthy_services() -> Iterator[Check]:
    profiles: dict[str, list[Json]] = {name: [] for name in SERVICES}
    with ExitStack() as stack:
        site = _Site(stack)
        site.prepare("postgres", "$pg/initdb --no-sync --auth trust -U shop data")
        servers = {name: site.serve(name) for name in SERVICES}
        site.prepare("postgres", "$pg/pgbench -i -h 127.0.0.1 -p $postgres -U shop postgres")
        loads = {name: site.load(name) for name in SERVICES}
        end = time.monotonic() + _LONG_SECONDS
        time.sleep(_WARM_UP_SECONDS)
        before = {name: looks.anonymous_bytes(server.pid) for name, server in servers.items()}
        after = {}

        def look_at(names: Iterable[str], seconds: float) -> None:
            due = time.monotonic() + seconds
            for name in names:
                if servers[name].poll() is not None or loads[name].poll() is not None:
                    raise site.failure(name)
                profiles[name].append(profile := looks.look(servers[name].pid))
                after[name] = looks.anonymous_bytes(servers[name].pid)
                if looks.growing(profile):
                    looks.keep(f"{name}-{len(profiles[name])}", profile, site.ledgers(name))
            time.sleep(max(0, due - time.monotonic()))

        for _ in range(_LOOKS):
            look_at(SERVICES, _SECONDS_BETWEEN_LOOKS)
        for name in SERVICES.keys() - _LONG_LIVED:
            loads[name].terminate()
        while (left := end - time.monotonic()) > 0:
            look_at(_LONG_LIVED, min(left, _SECONDS_BETWEEN_LATE_LOOKS))
        look_at(_LONG_LIVED, 0)
    for name in SERVICES:
        yield _summary(name, profiles[name], after[name] - before[name])
    alarms = [bool(looks.growing(profile)) for each in profiles.values() for profile in each]
    yield Check(
        f"at most {_MOST_FALSE_ALARMS:.0%} of looks call anything growing",
        sum(alarms) <= _MOST_FALSE_ALARMS * len(alarms),
        f"{sum(alarms)} of {len(alarms)}" + f", kept in {looks.KEPT}" * any(alarms),
    )
