"""Other people's programs on musl."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from field import debian, musl_builds
from field.harness import CACHE, Check
from field.linked import leak_is_named
from field.releases import fetched
from tools.support import LIBRARY, wait_for

_PYTHON_TESTS = "test_gc test_dict test_list test_json test_struct test_mmap test_fork1 test_thread"
_REDIS_TESTS = ("unit/type/incr", "unit/type/string", "unit/keyspace", "unit/type/hash")
_LEAKY_PYTHON = """
import sys
kept = []
def remember():
    kept.append(b"x" * (4000 + len(kept) % 2))
for line in sys.stdin:
    temporaries = [b"x" * (4000 + n % 2) for n in range(12)]
    remember()
    print(flush=True)
"""
_STYLES = "@for $n from 1 through 300 { .a#{$n} { width: $n * 2px; } }"


def _under(period: str, **more: str) -> dict[str, str]:
    return os.environ | {"LD_PRELOAD": str(LIBRARY), "POIREAU_SAMPLE_PERIOD_BYTES": period} | more


def _passes(claim: str, command: Sequence[str | Path], place: Path) -> Check:
    done = subprocess.run(command, cwd=place, env=_under("4K"), capture_output=True, check=False)
    last = done.stdout.decode(errors="replace").strip().rpartition("\n")[2]
    return Check(claim, done.returncode == 0, last)


def cpython() -> Iterator[Check]:
    python = musl_builds.cpython() / "python"
    tests = [str(python), "-m", "test", *_PYTHON_TESTS.split()]
    yield _passes("CPython passes some of its own tests", tests, python.parent)
    with tempfile.TemporaryDirectory() as ledgers:
        process = subprocess.Popen(
            [python, "-c", _LEAKY_PYTHON],
            env=_under("64K", POIREAU_LEDGER_DIR=ledgers),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

        def step() -> None:
            assert process.stdin and process.stdout
            print(file=process.stdin, flush=True)
            process.stdout.readline()

        yield from leak_is_named("CPython", process, ledgers, step, "remember")


def redis() -> Iterator[Check]:
    place = musl_builds.redis()
    units = (word for unit in _REDIS_TESTS for word in ("--single", unit))
    tests = ["tclsh", "tests/test_helper.tcl", "--clients", "1", "--tags", "-slow", *units]
    yield _passes("Redis passes some of its own tests", tests, place)
    with tempfile.TemporaryDirectory() as ledgers, socket.socket(socket.AF_UNIX) as client:
        path = f"{ledgers}/socket"
        process = subprocess.Popen(
            [place / "src/redis-server", "--port", "0", "--unixsocket", path, "--save", ""],
            env=_under("64K", POIREAU_LEDGER_DIR=ledgers),
            stdout=subprocess.DEVNULL,
            text=True,
        )
        wait_for(lambda: client.connect_ex(path) == 0, "Redis")
        stream, numbers = client.makefile("rw"), iter(range(10**6))

        def step() -> None:
            value = f"{next(numbers):04000}"
            print(f"SET key {value}\nSADD members {value}", file=stream, flush=True)
            stream.readline(), stream.readline()

        yield from leak_is_named("Redis", process, ledgers, step, "setTypeAdd")


def _wheel(package: str, version: str) -> Path:
    platforms = [f"--platform=musllinux_1_{minor}_{os.uname().machine}" for minor in (1, 2)]
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", *platforms]
    return fetched(
        f"musl-{package}-{version}",
        lambda place: [*install, "--no-compile", f"--target={place}", f"{package}=={version}"],
    )


def _sass() -> list[str | Path]:
    package = "sass-embedded-linux-musl-x64"
    place = fetched(
        package, lambda place: ["npm", "install", "--force", f"--prefix={place}", f"{package}@1.89"]
    )
    dart = place / "node_modules" / package / "dart-sass/src"
    return [dart / "dart", dart / "sass.snapshot", "--stdin"]


def makers_builds() -> Iterator[Check]:
    """Under Debian 13's musl, since their libraries need a newer one than Debian 12's."""
    (loader,) = debian.unpacked("13", "musl").glob("usr/lib/*-linux-musl/libc.so")
    cmake = _wheel("cmake", "4.1.0") / "cmake/data/bin/cmake"
    programs: dict[str, list[str | Path]] = {
        "CMake": [cmake, "--help-full"],
        "Ninja": [_wheel("ninja", "1.13.0") / "bin/ninja", "-f", "/dev/null", "-t", "rules"],
        "Dart Sass": _sass(),
    }
    for name, command in programs.items():
        with tempfile.TemporaryDirectory() as ledgers:
            kept = {"POIREAU_LEDGER_DIR": ledgers, "POIREAU_LEDGER_KEEP": "1"}
            setups = [None, _under("1", **kept), _under("auto"), _under("1K", POIREAU_GUARD="1")]
            runs = [
                subprocess.run(
                    [loader, *command],
                    cwd=CACHE,
                    env=setup,
                    input=_STYLES.encode(),
                    capture_output=True,
                    check=False,
                )
                for setup in setups
            ]
            results = {(run.returncode, run.stdout, run.stderr) for run in runs}
            is_same = len(results) == 1 and runs[0].returncode == 0 and bool(os.listdir(ledgers))
        yield Check(f"{name} behaves the same", is_same, f"{len(runs[0].stdout):,} bytes of output")


def programs() -> Iterator[Check]:
    yield from makers_builds()
    yield from redis()
    yield from cpython()
