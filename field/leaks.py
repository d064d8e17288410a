"""Leaks in public releases, each beside a release that has the fix.

The truth comes from the kernel: the same driver's RSS, with no profiler loaded.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

from field import looks, releases
from field.harness import Check
from field.looks import DRIVERS, MIB, Json
from poireau.units import counted
from tools.support import TrialError

_SETTLE_SECONDS, _SECONDS = 10, 20
_LEAST_GROWTH = MIB
_LEAST_FOUND = 5

_Host = tuple[list[str], dict[str, str]]


class Leak(NamedTuple):
    name: str
    leaky: str
    fixed: str
    runtime: str | None
    host: Callable[[str, str], _Host]
    culprit: str  # the function that the lost blocks come from; in a stripped library, its name


def _python(package: str, version: str) -> _Host:
    command = [sys.executable, str(DRIVERS / "packages.py"), package]
    return command, {"PYTHONPATH": str(releases.wheel(package, version))}


def _java(artifact: str, version: str) -> _Host:
    jar = releases.jar("com.github.luben", artifact, version)
    return ["java", "-Xmx64m", "-cp", str(jar), str(DRIVERS / "Dictionaries.java")], {}


def _node(package: str, version: str) -> _Host:
    node = str(releases.conda(package, version) / "bin/node")
    # A JavaScript heap that is still widening would raise the fixed release's RSS too.
    return [node, "--max-semi-space-size=1", "--expose-gc", str(DRIVERS / "certificates.js")], {}


def _redis(package: str, version: str) -> _Host:
    server = releases.conda(package, version) / "bin/redis-server"
    return [sys.executable, str(DRIVERS / "scripts.py"), str(server)], {}


LEAKS = (
    Leak("protobuf", "4.22.1", "4.25.3", "python", _python, "Message_ByteSize"),
    Leak("numpy", "2.4.0", "2.4.2", "python", _python, "iter_ass_subscript"),
    Leak("cryptography", "41.0.2", "41.0.3", "python", _python, "EVP_CipherInit_ex"),
    Leak("ujson", "5.12.0", "5.12.1", "python", _python, "objToJSON"),
    Leak("multidict", "6.6.3", "6.6.4", "python", _python, "cimultidict_tp_init"),
    Leak("zstd-jni", "1.5.6-2", "1.5.6-3", "java", _java, "libzstd-jni"),
    Leak("nodejs", "24.11.1", "24.13.0", "node", _node, "X509Name"),
    Leak("redis-server", "7.2.11", "7.4.7", None, _redis, "evalGenericCommand"),
)


class _Run(NamedTuple):
    plain_growth: int
    profile: Json


def _run(leak: Leak) -> list[_Run]:
    """Both releases, each with and without the library, side by side."""
    hosts = [leak.host(leak.name, version) for version in (leak.leaky, leak.fixed)]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:  # Node leaves a log

        def start(extra: dict[str, str]) -> list[subprocess.Popen[bytes]]:
            return [
                stack.enter_context(
                    looks.running(command, own | extra, stdout=subprocess.PIPE, cwd=folder)
                )
                for command, own in hosts
            ]

        plain, profiled = start({}), start(looks.recommended(leak.runtime))
        if not all(host.stdout and host.stdout.readline() for host in plain + profiled):
            raise TrialError(f"the driver of {leak.name} did not start")
        time.sleep(_SETTLE_SECONDS)
        before = [looks.anonymous_bytes(host.pid) for host in plain]
        time.sleep(_SECONDS)
        after = [looks.anonymous_bytes(host.pid) for host in plain]
        return [
            _Run(end - began, looks.look(host.pid))
            for began, end, host in zip(before, after, profiled, strict=True)
        ]


def _rate(bytes_a_second: float) -> str:
    return f"{bytes_a_second / 1024:,.0f} KiB/s"


def _fastest(profile: Json) -> Json | None:
    found = looks.growing(profile)
    return max(found, key=lambda each: each["growth_bytes_per_second"]) if found else None


def _blames(profile: Json, culprit: str) -> bool:
    """Whether nine tenths of the fastest finding's bytes were allocated through it."""
    if not (fastest := _fastest(profile)):
        return False
    sites = (profile["sites"][index] for index in fastest["sites"])
    guilty = (site for site in sites if any(culprit in looks.label(f) for f in site["frames"]))
    return bool(sum(site["bytes"] for site in guilty) >= 0.9 * fastest["bytes"])


def _verdict(name: str, claim: str, held: bool, profile: Json) -> Check:
    if fastest := _fastest(profile):
        rates = [each["growth_bytes_per_second"] for each in looks.growing(profile)]
        seen = f"{_rate(sum(rates))} in {counted(len(rates), 'finding')}"
        seen += f", led by {looks.label(fastest['lead'])}"
    else:
        bound = profile["growth_bytes_per_second_high"]
        seen = "no bound" if bound is None else f"at most {_rate(bound)}"
    kept = "" if held else f" ({looks.keep(name.replace(' ', '-'), profile)})"
    return Check(f"{name} {claim}", held, seen + kept)


def _checks(leak: Leak) -> list[Check]:
    try:
        leaky, fixed = _run(leak)
    except TrialError as error:
        return [Check(f"{leak.name} can be tried", False, str(error))]
    real = leaky.plain_growth > max(_LEAST_GROWTH, 4 * fixed.plain_growth)
    rates = " and ".join(_rate(run.plain_growth / _SECONDS) for run in (leaky, fixed))
    right = _blames(leaky.profile, leak.culprit)
    quiet = not looks.growing(fixed.profile)
    return [
        Check(f"unprofiled, {leak.name} {leak.leaky} grows and {leak.fixed} does not", real, rates),
        _verdict(f"{leak.name} {leak.leaky}", "grows, in the right code", right, leaky.profile),
        _verdict(f"{leak.name} {leak.fixed}", "has nothing growing", quiet, fixed.profile),
    ]


def real_leaks() -> Iterator[Check]:
    found = 0
    with ThreadPoolExecutor(3) as pool:
        for checks in pool.map(_checks, LEAKS):
            found += all(check.held for check in checks)
            yield from checks
    claim = f"at least {_LEAST_FOUND} leaks are found, and their fixes confirmed"
    yield Check(claim, found >= _LEAST_FOUND, f"{found} of {len(LEAKS)}")
