"""The Java and JavaScript heaps: public leaks beside their fixes, and healthy services."""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from field import looks, releases, reports, web_services
from field.harness import Check
from field.looks import DRIVERS, MIB, Json
from tools.support import TrialError

_LEAK_SECONDS, _LEAST_FOUND = 180, 5
_WARM_UP_SECONDS, _LOOKS, _SECONDS_BETWEEN_LOOKS = 60, 14, 60
_REQUESTS_A_SECOND = 40
_QUIET: dict[str, Any] = {"stderr": subprocess.DEVNULL}


class Leak(NamedTuple):
    package: str  # on npm, or group:artifact on Maven Central
    leaky: str
    fixed: str
    culprit: str  # part of a function, a file or a holder that the report names
    driver: str | None = None  # in Java


class _Looks(NamedTuple):
    plain: Json
    paused: Json  # and so after a full collection
    killed: Json


LEAKS = (
    Leak("io.netty:netty-codec-http", "4.1.51.Final", "4.1.53.Final", "tempFile", "Uploads"),
    # The same fix in 9.4.56 still leaks: it needs a servlet context, and adds a listener to that.
    Leak("org.eclipse.jetty:jetty-server", "12.0.8", "12.0.9", "ThreadLimitHandler", "Visitors"),
    Leak(
        "org.apache.tomcat.embed:tomcat-embed-websocket", "9.0.53", "9.0.54", "Upgrade", "Sockets"
    ),
    Leak("zod", "4.1.7", "4.1.8", "/zod/"),
    Leak("memory-cache", "0.1.4", "0.1.5", "/memory-cache/"),
    Leak("blocked-at", "1.0.3", "1.1.2", "/blocked-at/"),
)


def _host(leak: Leak, version: str) -> tuple[list[str], dict[str, str]]:
    if leak.driver:
        path = releases.compiled(DRIVERS / f"heaps/{leak.driver}.java", f"{leak.package}:{version}")
        return ["java", "-Xmx256m", "-cp", path, leak.driver], looks.recommended("java")
    modules = {"NODE_PATH": str(releases.npm(leak.package, version))}
    command = ["node", str(DRIVERS / "heaps/packages.js"), leak.package]
    return command, looks.recommended("node") | modules


def _try(leak: Leak, version: str, ledgers: Path) -> _Looks:
    command, settings = _host(leak, version)
    ledgers.mkdir()
    settings["POIREAU_LEDGER_DIR"] = str(ledgers)
    options = _QUIET | {"stdout": subprocess.PIPE, "cwd": ledgers.parent}
    with looks.running(command, settings, **options) as host:
        if not (host.stdout and host.stdout.readline()):
            raise TrialError(f"the driver of {leak.package} did not start")
        time.sleep(_LEAK_SECONDS)
        plain, paused = looks.look(host.pid), reports.profile("why", host.pid, "--pause")
        host.kill()
    return _Looks(plain, paused, reports.profile("report", ledgers))


def _frames(profile: Json, finding: Json) -> list[Json]:
    """Of its largest stack."""
    heaps = {heap["kind"]: heap["sites"] for heap in profile.get("heaps", ())}
    sites = [heaps[finding["kind"]][n] for n in finding["stacks"] if finding["kind"] in heaps]
    return max(sites, key=lambda site: site["bytes"])["frames"] if sites else []


def _names(profile: Json, culprit: str) -> bool:
    first = looks.growing(profile)[:1]
    frames = [frame for finding in first for frame in _frames(profile, finding)]
    frames += [finding["inlined"] for finding in first if finding.get("inlined")]
    return any(culprit in f"{frame['function']} {frame['file']}" for frame in frames)


def _seen(profile: Json) -> str:
    found = [
        f"{each['growth_bytes_per_second'] / 1024:,.0f} KiB/s at {looks.label(each['lead'])}"
        + (f", through {looks.label(each['inlined'])}" if each.get("inlined") else "")
        + (f", held by {each['holder']['name']}" if "holder" in each else "")
        for each in looks.growing(profile)
    ]
    return "; ".join(found[:3]) or ("cannot tell yet" if _waits(profile) else "nothing grows")


def _waits(profile: Json) -> bool:
    return any(spot["kind"] == "unsettled" for spot in profile["blind_spots"])


def _checks(leak: Leak) -> list[Check]:
    name, versions = leak.package.rpartition(":")[2], (leak.leaky, leak.fixed)
    checks = []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        leaky, fixed = pool.map(lambda each: _try(leak, each, Path(folder, each)), versions)
        for version, profiles, claim, held in (
            (leak.leaky, leaky, "is named", _names(leaky.paused, leak.culprit)),
            (leak.leaky, leaky, "is named after SIGKILL", _names(leaky.killed, leak.culprit)),
            (leak.fixed, fixed, "is quiet", not any(map(looks.growing, fixed))),
        ):
            seen = "{}. With --pause: {}. Killed: {}".format(*map(_seen, profiles))
            for look, profile in zip(_Looks._fields, () if held else profiles, strict=False):
                ledgers = Path(folder, version) if look == "killed" else None
                looks.keep(f"{name}-{version}-{look}", profile, ledgers)
            checks.append(Check(f"{name} {version} {claim}", held, seen))
    return checks


def public_leaks() -> Iterator[Check]:
    with ThreadPoolExecutor(len(LEAKS)) as pool:
        named, killed, quiet = zip(*pool.map(_checks, LEAKS), strict=True)
    yield from quiet
    found = sum(each.held for each in named)
    seen = "".join(f"\n          {'' if n.held else 'not so: '}{n.claim}: {n.seen}" for n in named)
    yield Check(f"at least {_LEAST_FOUND} leaks are named", found >= _LEAST_FOUND, f"{found}{seen}")
    for alive, dead in zip(named, killed, strict=True):
        if alive.held:
            yield Check(dead.claim, dead.held)


def _serve(name: str) -> Check:
    service, port = web_services.SERVICES[name](), web_services.free_port()
    profiles = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "page.html").write_text("".join(f"<p>Item {n}</p>\n" for n in range(900)))
        (ledgers := folder / "ledgers").mkdir()
        settings = looks.recommended(service.runtime) | service.environment
        settings["POIREAU_LEDGER_DIR"] = str(ledgers)
        log = stack.enter_context(open(folder / "output", "w+"))
        options = {"cwd": folder, "stdout": log, "stderr": log}
        host = stack.enter_context(
            looks.running([*service.command, str(port)], settings, **options)
        )
        web_services.wait_until_listening(host.poll, port)
        words = [
            sys.executable,
            str(DRIVERS / "load.py"),
            str(_REQUESTS_A_SECOND),
            "http",
            str(port),
        ]
        load = stack.enter_context(looks.running(words, {}))
        began = time.monotonic()
        for number in range(_LOOKS + 1):
            due = began + _WARM_UP_SECONDS + number * _SECONDS_BETWEEN_LOOKS
            time.sleep(max(due - time.monotonic(), 0))
            if (status := host.poll()) is not None:
                log.seek(0)
                raise TrialError(f"{name} ended with status {status}: {log.read()[-2000:]}")
            if load.poll() is not None:
                raise TrialError(f"{name} gave a wrong reply")
            is_last = number == _LOOKS
            profiles.append(
                reports.profile("why", host.pid, "--pause") if is_last else looks.look(host.pid)
            )
            if looks.growing(profiles[-1]):
                looks.keep(f"{name.replace(' ', '-')}-{number}", profiles[-1], ledgers)
    alarms = Counter(_seen(each) for each in profiles if looks.growing(each))
    held = sum(heap["bytes"] for heap in profiles[-1]["heaps"])
    seen = (
        f"{alarms.total()} of {len(profiles)} looks call something growing, and "
        f"{sum(map(_waits, profiles))} cannot tell yet; after --pause it holds {held / MIB:.0f} MiB"
    )
    seen += "".join(f"\n          {times} times {text}" for text, times in alarms.items())
    return Check(f"{name} is quiet for 15 minutes", held > 0 and not alarms, seen)


def healthy_services() -> Iterator[Check]:
    with ThreadPoolExecutor(len(web_services.SERVICES)) as pool:
        yield from pool.map(_serve, web_services.SERVICES)
