"""Whether `why` names what holds Python's leaks: public ones, and ones planted in web services."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

from field import looks, releases
from field.harness import Check
from field.looks import DRIVERS, Json
from tools.support import ROOT, TrialError, wait_for

_SECONDS = 25
_LEAST_NAMED = 5


class Leak(NamedTuple):
    package: str
    version: str
    report: str  # on GitHub
    holder: str  # a part of the name of what the fix concerned


# Chosen by their reports, before any was tried.
LEAKS = (
    Leak("marshmallow", "2.16.1", "marshmallow-code/marshmallow#732", "class_registry._registry"),
    Leak("annotated-logger", "1.2.4", "github/annotated-logger#83", "loggerDict"),
    Leak("blinker", "1.3", "pallets-eco/blinker#12", "._by_sender"),
    Leak(
        "marshmallow-dataclass",
        "8.5.5",
        "lovasoa/marshmallow_dataclass#198",
        "_internal_class_schema (lru_cache)",
    ),
    Leak("flake8", "4.0.1", "PyCQA/flake8#1573", "style_guide_for (lru_cache)"),
    Leak("coredis", "6.4.0", "alisaifee/coredis#361", "CommandRequest.keys (lru_cache)"),
)


def _holders(profile: Json) -> list[str]:
    """Of what grows, the most urgent first."""
    return [each.get("holder", {}).get("name", "no holder") for each in looks.growing(profile)]


def _public(leak: Leak) -> Check:
    place = releases.source(leak.package, leak.version)
    command = [sys.executable, "-W", "ignore", str(DRIVERS / "kept.py"), leak.package]
    settings = looks.recommended("python") | {"PYTHONPATH": str(place)}
    with looks.running(
        command, settings, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as host:
        if not (host.stdout and host.stdout.readline()):
            raise TrialError(f"the driver of {leak.package} did not start")
        time.sleep(_SECONDS)
        found = _holders(profile := looks.why(host.pid))
    is_named = leak.holder in "".join(found[:1])
    kept = "" if is_named else f" ({looks.keep(leak.package, profile)})"
    claim = f"{leak.package} {leak.version} ({leak.report}): {leak.holder} is named first"
    return Check(claim, is_named, ("; ".join(found) or "nothing grows") + kept)


def public_leaks() -> Iterator[Check]:
    named = 0
    for check in map(_public, LEAKS):
        named += check.held
        yield check
    claim = f"at least {_LEAST_NAMED} holders in pure Python are named"
    yield Check(claim, named >= _LEAST_NAMED, f"{named} of {len(LEAKS)}")


class Service(NamedTuple):
    name: str
    packages: tuple[str, ...]
    command: str
    holders: tuple[str, ...]


_DJANGO = ("django", "5.2.7", "gunicorn==23.0.0")
_SERVICES = (
    Service(
        "Django, in two threaded workers that gunicorn forked after loading it",
        _DJANGO,
        "gunicorn --preload --workers 2 --threads 3 --bind 127.0.0.1:{} kept_django:application",
        ("kept_django.Audit.requests", "kept_django.PAGES"),
    ),
    Service(
        "FastAPI under uvicorn",
        ("fastapi", "0.118.0", "uvicorn==0.37.0"),
        "uvicorn --log-level warning --port {} kept_fastapi:app",
        ("kept_fastapi.WAITING", "kept_fastapi.app.state._state[...]"),
    ),
)


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        return not client.connect_ex(("127.0.0.1", port))


def _served(service: Service) -> Check:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    path = f"{releases.source(*service.packages)}:{ROOT / 'field/services'}"
    command = [sys.executable, "-B", "-m", *service.command.format(port).split()]
    with ExitStack() as stack:
        settings = looks.recommended("python") | {"PYTHONPATH": path}
        host = stack.enter_context(looks.running(command, settings, stderr=subprocess.DEVNULL))
        wait_for(lambda: _is_listening(port), service.name)
        load = [sys.executable, str(DRIVERS / "load.py"), "50", "http", str(port)]
        stack.enter_context(looks.running(load, {}, stdout=subprocess.DEVNULL))
        time.sleep(2 * _SECONDS)
        found = _holders(looks.why(host.pid))
    claim = f"{service.name}: the planted holders grow, and nothing else does"
    return Check(claim, sorted(found) == sorted(service.holders), "; ".join(found))


def web_services() -> Iterator[Check]:
    return map(_served, _SERVICES)
