"""Python frames and small objects, on Debian's stripped and statically linked CPython."""

import json
import subprocess
from glob import glob

import pytest

from tests.support import (
    LIBRARY,
    SURE,
    TESTS,
    build,
    lacks,
    poireau,
    preloaded,
    profile,
    run,
    sites_of,
)

PYTHON = ["/usr/bin/python3", "-I", "-B"]
SMALL = """import os
def strings(): return [f"{n:0151}" for n in range(40_000)]
def grown(): return [b"%0167d" % n for n in range(40_000)]
def dropped(): return len(strings())
kept = strings(), grown(), dropped()
os._exit(0)"""


def in_python(site):
    return [frame for frame in site["frames"] if frame.get("language") == "python"]


def ledger_of(folder, command, **settings):
    done = run(command, env=preloaded(LEDGER_DIR=folder, LEDGER_KEEP=1, **settings))
    return done.stdout, profile("report", folder)


def held(report, function):
    return sum(site["bytes"] for site in sites_of(report, function))


def test_lines_agree_with_traceback(tmp_path):
    output, report = ledger_of(tmp_path, [*PYTHON, TESTS / "programs/python_lines.py", 20])
    wanted = {tuple(map(tuple, stack)) for stack in json.loads(output)}
    found = {
        tuple((f["function"].rpartition(".")[2], f["file"], f["line"]) for f in in_python(site))
        for site in report["sites"]
    }
    assert len(wanted) > 50
    assert wanted <= found
    deep = max(sites_of(report, "through_c"), key=lambda site: site["bytes"])
    order = [frame["function"] for frame in deep["frames"]]
    first = order.index("through_c.<locals>.<lambda>")
    assert not deep["frames"][first + 1].get("language"), "sorted's own frames come between"
    assert order.count("[native frames left out]") == 1


def test_languages_can_be_turned_off(tmp_path):
    _, report = ledger_of(tmp_path, [*PYTHON, "-c", SMALL], LANGUAGES=0)
    assert report["sites"]
    assert not any(map(in_python, report["sites"]))


def test_run_counts_small_objects_once_and_sees_them_freed():
    report = profile("run", "--period", "16K", "--", *PYTHON, "-c", SMALL)
    for function in "strings", "grown":
        assert held(report, function) == pytest.approx(40_000 * (200 + 9), rel=0.25)
    assert held(report, "dropped") < 100_000
    assert "poireau env" not in str(report["notes"])


def test_without_the_setting_the_report_and_doctor_name_it(tmp_path):
    _, report = ledger_of(tmp_path, [*PYTHON, "-c", SMALL])
    assert held(report, "strings") < SURE
    assert "`poireau env python`" in str(report["notes"])
    command = [*PYTHON, "-uc", "print(); input()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=preloaded(), **pipes) as host:
        host.stdout.readline()
        assert "`poireau env python`" in poireau("doctor", host.pid, status=None).stdout
        host.kill()


def test_the_report_leads_with_the_users_line_and_folds_the_interpreter(tmp_path):
    script = tmp_path / "app.py"
    script.write_text(
        "import ctypes, copy, os\n"
        "def native(): ctypes.CDLL(None).strdup(b'x' * 9_000_000)\n"
        "def standard(): return copy.copy(bytearray(5_000_000))\n"
        "kept = native(), standard(); os._exit(0)\n"
    )
    (ledgers := tmp_path / "ledgers").mkdir()
    _, report = ledger_of(ledgers, [*PYTHON, script])
    first, second = sorted(report["findings"], key=lambda finding: -finding["bytes"])[:2]
    assert (first["lead"]["line"], second["lead"]["line"]) == (2, 3)
    assert "strdup" in first["native"]["function"]
    text = poireau("report", ledgers, "--top", 2).stdout
    assert "> standard (app.py:3)" in text
    assert "_PyEval" not in text
    folded = poireau("report", ledgers, "--format", "folded").stdout
    assert "<module> (app.py:4);native (app.py:2);_PyEval_EvalFrameDefault;" in folded


@pytest.mark.parametrize("is_preloaded", [False, True])
def test_an_embedded_interpreter(tmp_path, is_preloaded):
    libpython = next(iter(glob("/usr/lib/*/libpython3.*.so.1.0")), None) or lacks("libpython3")
    code = "import ctypes\ndef keep(): ctypes.CDLL(None).malloc(1000000)\nkeep()"
    _, report = ledger_of(
        tmp_path,
        [build("programs/python_embedded.c"), libpython, code],
        library=f"{LIBRARY} {libpython}" if is_preloaded else LIBRARY,
        PYTHON_OBJECTS=1,
    )
    assert [2, 3] in [[f["line"] for f in in_python(site)] for site in sites_of(report, "keep")]
    assert ("loaded after start-up" in str(report["notes"])) != is_preloaded


def test_an_unknown_version_gets_native_frames_and_a_note(tmp_path):
    _, report = ledger_of(tmp_path, [build("programs/python_unknown.c", "-rdynamic")])
    assert held(report, "main") == SURE
    assert "native frames only" in str(report["notes"])


def test_an_unknown_versions_own_heap_is_no_reason_to_link_the_sampler_in():
    report = profile("run", "--", build("programs/python_unknown.c", "-rdynamic"), 2)
    steps = {spot["kind"]: spot["step"] for spot in report["blind_spots"]}
    assert "final release of CPython" in steps["other_memory"]


@pytest.mark.parametrize("guard", [0, 1])
def test_shutdown_under_daemon_threads(guard):
    settings = preloaded(256, GUARD=guard, PYTHON_OBJECTS=1)
    assert not run([*PYTHON, TESTS / "programs/python_shutdown.py"], env=settings).stderr


@pytest.mark.parametrize("shift", [0, 1, 2])
def test_a_later_version_is_read_by_its_own_offsets_or_not_at_all(shift, tmp_path):
    program = build("programs/python_offsets.c", "-rdynamic", "-O0", f"-DSHIFT={shift}")
    _, report = ledger_of(tmp_path, [program])
    (site,) = sites_of(report, "main")
    found = [(frame["function"], frame["file"], frame["line"]) for frame in in_python(site)]
    assert found == ([] if shift else [("keep", "later.py", 42)])
    assert ("native frames only" in str(report["notes"])) == bool(shift)
