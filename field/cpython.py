"""Python frames and small objects, on every supported version of CPython."""

import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from field import conda, looks, reports
from field.harness import CACHE, Check
from field.looks import DRIVERS, Json
from poireau.target import procfs
from tools.support import LIBRARY, ROOT, wait_for

_DEBIAN = "/usr/bin/python3"
_VERSIONS = ("3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15")
_PROGRAMS = ROOT / "tests/programs"
_SUITE = "/usr/lib/python3.11/test"
_TOPICS = (
    "generators coroutines asyncgen exceptions frame code sys_settrace sys_setprofile gc weakref "
    "finalization descr functools thread threading_local threading fork1 zlib"
)
_MODULES = [f"test_{topic}" for topic in _TOPICS.split()]
_SECONDS_A_MODULE, _FEWEST_TESTS, _SHUTDOWNS = 0.25, 200, 3
_CRASHES = {-signal.SIGSEGV, -signal.SIGBUS, -signal.SIGABRT, -signal.SIGILL}
_EVERY_ALLOCATION = {
    "LD_PRELOAD": str(LIBRARY),
    "POIREAU_SAMPLE_PERIOD_BYTES": "1",
    "POIREAU_PYTHON_OBJECTS": "1",
}
_SERVICE = ROOT / "field/services/planted.py"
_SECONDS_OF_LOAD, _RATE = 25, "80/s"


def _lines(name: str, python: str) -> Check:
    with tempfile.TemporaryDirectory() as folder:
        settings = {"POIREAU_SAMPLE_PERIOD_BYTES": "16K", "POIREAU_LEDGER_KEEP": "1"}
        done = subprocess.run(
            [python, _PROGRAMS / "python_lines.py", "3"],
            env=os.environ | _EVERY_ALLOCATION | settings | {"POIREAU_LEDGER_DIR": folder},
            stdout=subprocess.PIPE,
            check=True,
        )
        report = reports.profile("report", folder)
    wanted = {tuple(map(tuple, stack)) for stack in json.loads(done.stdout)}
    found = {
        tuple(
            (frame["function"].rpartition(".")[2], frame["file"], frame["line"])
            for frame in site["frames"]
            if frame.get("language") == "python"
        )
        for site in report["sites"]
    }
    seen = f"{len(wanted & found)} of {len(wanted)} stacks"
    return Check(f"{name}: lines agree with traceback's", wanted <= found, seen)


def _own_tests(python: str, folder: str, seconds: float, settings: dict[str, str]) -> Json:
    command = [python, str(DRIVERS / "regressions.py"), _SUITE, str(seconds), *_MODULES]
    done = subprocess.run(
        command,
        env=os.environ
        | settings
        | {"PYTHONPYCACHEPREFIX": str(CACHE / "pyc"), "PYTHONDONTWRITEBYTECODE": ""},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    return {"driver": (done.returncode, 0)} if done.returncode else dict(json.loads(done.stdout))


def _walks(name: str, python: str) -> Iterator[Check]:
    with tempfile.TemporaryDirectory() as folder:
        _own_tests(python, folder, 0, {})  # compiles them
        for mode, guard in ("plain", "0"), ("guard mode", "1"):
            settings = _EVERY_ALLOCATION | {"POIREAU_GUARD": guard}
            results = _own_tests(python, folder, _SECONDS_A_MODULE, settings)
            crashed = [module for module, (status, _) in results.items() if status in _CRASHES]
            tests = sum(count for _, count in results.values())
            modules = sum(count > 0 for _, count in results.values())
            yield Check(
                f"{name}, {mode}: a walk at every allocation crashes none of its tests",
                not crashed and tests >= _FEWEST_TESTS,
                " ".join([f"{tests} tests of {modules} modules", *crashed]),
            )
            command = [python, "-W", "ignore", str(_PROGRAMS / "python_shutdown.py")]
            ends = [subprocess.call(command, env=os.environ | settings) for _ in range(_SHUTDOWNS)]
            yield Check(f"{name}, {mode}: it exits under daemon threads", not any(ends), str(ends))


def every_version() -> Iterator[Check]:
    pythons = {"Debian's": _DEBIAN} | {
        version: str(conda.installed(f"python-{version}", f"python {version}.*") / "bin/python")
        for version in _VERSIONS
    }
    for name, python in pythons.items():
        yield _lines(name, python)
        yield from _walks(name, python)


def _blames_the_four(when: str, profile: Json) -> Check:
    lines = _SERVICE.read_text().splitlines()
    wanted = {f"{_SERVICE}:{n}" for n, line in enumerate(lines, 1) if "# leak:" in line}
    growing = looks.growing(profile)
    found = {f"{each['lead']['file']}:{each['lead']['line']}" for each in growing}
    seen = "; ".join(
        f"{each['lead']['line']} via {looks.label(each['native'])}" for each in growing
    )
    kept = "" if found == wanted else f" ({looks.keep('planted', profile)})"
    return Check(f"{when}, the four lines grow and no other", found == wanted, seen + kept)


def planted_leaks() -> Iterator[Check]:
    with tempfile.TemporaryDirectory() as folder:
        socket, ledgers = Path(folder, "socket"), Path(folder, "ledgers")
        ledgers.mkdir()
        settings = looks.recommended("python") | {"POIREAU_LEDGER_DIR": str(ledgers)}
        command = [_DEBIAN, "-B", "-m", "gunicorn", "--log-level=error", "--workers=2"]
        command += ["--threads=2", f"--bind=unix:{socket}", f"--chdir={_SERVICE.parent}"]
        with looks.running([*command, "planted:app"], settings) as server:
            wait_for(socket.exists, "gunicorn")
            load = ["curl", "-s", "--unix-socket", str(socket), "--rate", _RATE]
            with looks.running([*load, "http://service/?[1-99999]"], {}, stdout=subprocess.DEVNULL):
                time.sleep(_SECONDS_OF_LOAD)
                yield _blames_the_four("live", looks.look(server.pid))
                for pid in procfs.family([server.pid]):
                    os.kill(pid, signal.SIGKILL)
        yield _blames_the_four("after SIGKILL", reports.profile("report", ledgers))
