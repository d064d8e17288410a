import os
import subprocess
from pathlib import Path

import pytest

from poireau.model.process import Process
from poireau.runtimes.node import perf_map
from tests.support import (
    LIBRARY,
    ROOT,
    TESTS,
    names,
    need,
    need_root,
    poireau,
    preloaded,
    profile,
    run,
    sites_of,
)

SCRIPT = TESTS / "programs/callers.js"
OLD_SETTINGS = {
    "LD_PRELOAD": f"{LIBRARY}:{ROOT}/libpoireau-node.so",
    "NODE_OPTIONS": "--perf-basic-prof-only-functions --interpreted-frames-native-stack "
    f"--require={ROOT}/scripts/poireau/session/node.cjs",
}


@pytest.fixture
def node(spawn, tmp_path):
    """With the settings that older releases printed."""
    need("node")
    maps = []

    def start(*before):
        host = spawn(
            [*before, "node", "--allow-natives-syntax", SCRIPT],
            env=preloaded(LEDGER_DIR=tmp_path) | OLD_SETTINGS,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        maps.append(Path(f"/tmp/perf-{host.pid}.map"))
        assert host.stdout.readline() == "ready\n"
        return host, maps[-1]

    yield start
    for path in maps:
        path.unlink(missing_ok=True)


def check(report):
    largest = max(report["findings"], key=lambda finding: finding["bytes"])
    lead = largest["lead"]
    assert (lead["function"], lead["file"], lead["line"]) == ("keep", str(SCRIPT), 3)
    assert largest["bytes"] >= 40_000_000
    for site in sites_of(report, "keep"):
        own = [frame for frame in site["frames"] if frame["file"] == str(SCRIPT)]
        assert names(own) == ["keep", "serve", "(anonymous)"]


def test_the_addon_names_all_tiers_in_the_ledger(spawn, tmp_path):
    need("node")
    words = poireau("env", "node").stdout.split()  # as a shell would
    settings = [f"POIREAU_LEDGER_DIR={tmp_path}", "POIREAU_SAMPLE_PERIOD_BYTES=16K"]
    command = ["env", *words, *settings, "node", "--allow-natives-syntax", SCRIPT]
    host = spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert host.stdout.readline() == "ready\n"
    host.kill()
    host.wait()
    assert not os.path.exists(f"/tmp/perf-{host.pid}.map")
    check(report := profile("report", tmp_path))
    assert "poireau env" not in str(report["notes"])


def test_all_tiers_are_one_finding_after_sigkill_and_a_stale_map_names_nothing(node, tmp_path):
    host, path = node()
    host.kill()
    host.wait()
    assert "*keep " in path.read_text()
    check(profile("report", tmp_path))
    os.utime(path, (0, path.stat().st_mtime - 3600))
    stale = profile("report", tmp_path)
    assert not sites_of(stale, "keep")
    assert "`poireau env node`" in str(stale["notes"])


def test_the_map_is_found_in_other_namespaces_and_once_deleted(node):
    need_root()
    host, _ = node("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")
    Path("/tmp/perf-1.map").unlink()
    check(profile("snapshot", "--children", host.pid))
    host.kill()


def test_v8s_log_is_discarded_and_no_other_file(tmp_path):
    script = """if 1:
        import ctypes
        libc = ctypes.CDLL(None)
        libc.fopen64.restype = ctypes.c_void_p
        for name in b"isolate-0x1-2-v8.log", b"isolate.log":
            assert libc.fopen64(name, b"w+")"""
    run(["/usr/bin/python3", "-c", script], env=OLD_SETTINGS, cwd=tmp_path)
    assert os.listdir(tmp_path) == ["isolate.log"]


def test_entries_as_they_come(tmp_path):
    path = tmp_path / "perf-0.map"
    path.write_bytes(
        b"100 10 JS:~get size /my app/a.js:3:9\n"
        b"0x200 0x10 JS:*'run file:///my%20app/b.mjs:7:1\n"
        b"300 10 JS:^old node:fs:1:1\n308 10 JS:^new node:fs:2:1\n"
        b"\xff nonsense\n400 10 RegExp:a:1\n500 10 JS:~cut /a.js:1"
    )
    descriptor = perf_map.find(Process(0, 0, None, 1, "recorded"), [str(tmp_path)])
    found = perf_map.names(descriptor, [0x100, 0x110, 0x20F, 0x301, 0x309, 0x401, 0x501])
    os.close(descriptor)
    assert {address: frame[:3] for address, frame in found.items() if frame.function} == {
        0x100: ("get size", "/my app/a.js", 3),
        0x20F: ("run", "/my app/b.mjs", 7),
        0x301: ("old", "node:fs", 1),
        0x309: ("new [uncertain]", "node:fs", 2),
    }
