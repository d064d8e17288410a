"""Serve live profiles over HTTP: / (HTML), /metrics (Prometheus) and /debug/pprof/heap.

There is no authentication, so keep it on loopback or a private network.

examples:
  poireau serve 1234
  poireau serve --ledger-dir /var/lib/poireau --listen 0.0.0.0:9732
"""

import argparse
import asyncio
import os
import re
from collections.abc import Callable
from http import HTTPStatus

from poireau.commands import options
from poireau.commands.census import Census
from poireau.commands.reporter import Profiler
from poireau.messages import PoireauError, say
from poireau.model.profile import Profile
from poireau.render import html_profile, json_profile, pprof
from poireau.system.http import Reply, Server, refusal

_LOOPBACK, _PORT = "127.0.0.1", 9732
_Pages = dict[str, tuple[Callable[[Profile], bytes], str]]


def _address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:(?:\[(.*)\]|([^:]*)):)?(\d{1,5})", text)
    if not match or int(match[3]) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 127.0.0.1:{_PORT} or [::1]:{_PORT}")
    return match[1] or match[2] or _LOOPBACK, int(match[3])


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("pids", nargs="*", type=options.pid, metavar="PID", help="with their descendants")
    add("--ledger-dir", metavar="DIR", help="every running process that keeps its ledger there")
    add(
        "--listen",
        type=_address,
        default=(_LOOPBACK, _PORT),
        metavar="HOST:PORT",
        help=f"default: {_LOOPBACK}:{_PORT}",
    )
    add(
        "--cache",
        type=options.duration,
        default=2.0,
        metavar="TIME",
        help="read the processes at most this often (2s)",
    )
    add("--top", type=options.count, default=20, metavar="N", help="sites in the metrics (20)")
    options.add_selection(parser)


class _Site:
    def __init__(self, census: Census, pages: _Pages, max_age: float) -> None:
        self._census = census
        self._pages = pages
        self._max_age = max_age
        self._rendered: dict[str, tuple[Profile, Reply]] = {}

    def answer(self, path: str) -> Reply:
        if path not in self._pages:
            return refusal(HTTPStatus.NOT_FOUND, f"Try one of: {' '.join(self._pages)}")
        try:
            profile = self._census.latest(self._max_age)
        except PoireauError as error:
            return refusal(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        if path not in self._rendered or self._rendered[path][0] is not profile:
            render, content_type = self._pages[path]
            self._rendered[path] = (profile, Reply(render(profile), content_type))
        return self._rendered[path][1]


def _announce(host: str, port: int) -> None:
    say(f"serving on http://{f'[{host}]' if ':' in host else host}:{port}/")


def main(arguments: argparse.Namespace) -> int:
    from poireau.render import metrics

    if not arguments.pids and not arguments.ledger_dir:
        raise PoireauError("there is nothing to serve. Give a PID, or --ledger-dir DIR.")
    census = Census(Profiler(arguments), arguments.pids, arguments.ledger_dir)
    census.latest(0)
    pages: _Pages = {
        "/": (html_profile.render, "text/html; charset=utf-8"),
        "/metrics": (
            lambda p: metrics.render(p, arguments.top),
            "text/plain; version=0.0.4; charset=utf-8",
        ),
        "/debug/pprof/heap": (pprof.render, "application/octet-stream"),
        "/profile.json": (json_profile.render, "application/json"),
    }
    host, port = arguments.listen
    try:
        asyncio.run(Server(_Site(census, pages, arguments.cache).answer).run(host, port, _announce))
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None) or 0
        reason = os.strerror(code) if code > 0 else error
        raise PoireauError(f"cannot listen on {host}:{port}: {reason}. Change --listen.") from error
    return 0
