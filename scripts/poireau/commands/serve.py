"""Serve live profiles over HTTP: / (HTML), /metrics (Prometheus) and /debug/pprof.

/debug/pprof/heap and /debug/pprof/allocs answer as a Go program does, and take ?seconds=N.
There is no authentication, so keep it on loopback or a private network.

examples:
  poireau serve 1234
  poireau serve --ledger-dir /var/lib/poireau --listen 0.0.0.0:9732
"""

import argparse
import re

from poireau.commands import options
from poireau.messages import PoireauError
from poireau.session.reporter import Profiler
from poireau.session.serve.profile_cache import ProfileCache

_LOOPBACK, _PORT = "127.0.0.1", 9732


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


def main(arguments: argparse.Namespace) -> int:
    from poireau.session.serve import serving  # which needs more than the standard library

    if not arguments.pids and not arguments.ledger_dir:
        raise PoireauError("there is nothing to serve. Give a PID, or --ledger-dir DIR.")
    profiler = Profiler(options.profile_config(arguments))
    cache = ProfileCache(profiler, arguments.pids, arguments.ledger_dir, counts_allocations=True)
    host, port = arguments.listen
    serving.serve(cache, host, port, arguments.cache, arguments.top)
    return 0
