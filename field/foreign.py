"""Each language's foreign-function layer frees strdup's blocks through libc's own handle."""

import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from field import conda, looks
from field.harness import CACHE, Check, building
from field.reports import Json, profile
from tools.support import LIBRARY, TrialError

_DRIVERS = looks.DRIVERS / "ffi"
_KOFFI = "koffi@2.9.0"
_BARE = {"LD_PRELOAD": str(LIBRARY), "POIREAU_SAMPLE_PERIOD_BYTES": "64K"}


def _koffi(node: Path) -> Path:
    place = CACHE / _KOFFI
    with building(_KOFFI):
        if not (place / "node_modules/koffi").exists():
            npm = node / "lib/node_modules/npm/bin/npm-cli.js"
            words = ["install", "--silent", "--ignore-scripts", "--prefix", str(place), _KOFFI]
            if subprocess.run([node / "bin/node", npm, *words], check=False).returncode:
                raise TrialError(f"npm could not install {_KOFFI}")
    return place / "node_modules/koffi"


def _copies(report: Json) -> int:
    """Samples of the drivers' strings, which have 4,001 bytes. The runtimes' own are short."""
    return sum(
        site["samples"]
        for site in report["sites"]
        if any("strdup" in (frame["function"] or "") for frame in site["frames"][:1])
        and site["sampled_bytes"] > 2000 * site["samples"]
    )


def _try(claim: str, command: Sequence[object], settings: Mapping[str, str]) -> Check:
    with tempfile.TemporaryDirectory() as folder:
        ledger = {"POIREAU_LEDGER_DIR": folder, "POIREAU_LEDGER_KEEP": "1"}
        options = {"cwd": folder, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with looks.running(list(map(str, command)), {**settings, **ledger}, **options) as host:
            output = host.communicate(timeout=120)[0].decode(errors="replace")
        Path(f"/tmp/perf-{host.pid}.map").unlink(missing_ok=True)
        if host.returncode or "done" not in output.split():
            return Check(claim, False, f"status {host.returncode}: {output[-300:]}")
        made, live = (
            _copies(profile("report", folder, "--view", view)) for view in ("allocated", "live")
        )
    return Check(claim, made > 0 and live == 0, f"{live} of {made:,} sampled copies are live")


def layers() -> Iterator[Check]:
    java = conda.installed("jdk-25", "openjdk 25.*") / "bin/java"
    node = conda.installed("node-24", "nodejs 24.*")
    commands: dict[tuple[str, str | None], Sequence[object]] = {
        ("ctypes", "python"): ["/usr/bin/python3", _DRIVERS / "by_ctypes.py"],
        ("cffi", "python"): ["/usr/bin/python3", _DRIVERS / "by_cffi.py"],
        ("JNA", "java"): ["java", "-cp", "/usr/share/java/jna.jar", _DRIVERS / "ByJna.java"],
        ("Java's Linker", "java"): [java, _DRIVERS / "ByLinker.java"],
        ("Fiddle", "ruby"): ["ruby", _DRIVERS / "by_fiddle.rb"],
        ("LuaJIT", None): ["luajit", _DRIVERS / "by_luajit.lua"],
        ("koffi", "node"): [node / "bin/node", _DRIVERS / "by_koffi.js", _koffi(node)],
    }
    for (name, runtime), command in commands.items():
        recommended = looks.recommended(runtime)
        for label, settings in ("recommended settings", recommended), ("bare preload", _BARE):
            yield _try(f"{name}, {label}: it ends well, with no false leak", command, settings)
