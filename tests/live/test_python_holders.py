"""What holds a Python program's objects, read from outside while it runs."""

import json
import subprocess
import sys
import time

import pytest

from poireau import runtimes
from poireau.runtimes.python import layouts
from tests.support import TESTS, poireau, preloaded, profile, samples_in, sites_of

PYTHON = ["/usr/bin/python3", "-I", "-B"]
HOST = TESTS / "programs/python_holders.py"
HOLDERS = {
    "SESSIONS": "dict",
    "Shop.price (lru_cache)": "dict",
    "Shop.history": "list",
    "shop.carts[...]": "list",
    "form.<attribute>": "list",
    "slotted.seen": "set",
    "keep.<closure>.kept": "list",
    "RECENT": "collections.deque",
    "head": "python_holders.Link",
    "ERROR.__traceback__": "traceback",
    "TASKS": "set",
    "worker.<locals>.mine (running)": "list",
    "consumer.<locals>.backlog (suspended coroutine)": "list",
}
HOLDERS = {f"python_holders.{name}": kind for name, kind in HOLDERS.items()}
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def line_of(mark):
    return next(n for n, text in enumerate(HOST.read_text().splitlines(), 1) if mark in text)


def started(spawn, command, **options):
    process = spawn(command, **PIPES, **options)
    said = process.stdout.readline()
    assert said
    return int(said) if said.strip() else process.pid


def growing(report):
    return [finding for finding in report["findings"] if finding["growing"]]


def test_each_leak_of_a_forked_worker_is_one_finding_under_its_holder(spawn, tmp_path):
    env = preloaded(16384, SEED=1, PYTHON_OBJECTS=1)
    pid = started(spawn, [*PYTHON, HOST, "s3cret_field", 2000, "fork"], env=env)
    poireau("why", pid, "-o", tmp_path / "heap.json")
    saved = (tmp_path / "heap.json").read_text()
    assert "s3cret" not in saved
    found = [each for each in growing(json.loads(saved)) if "holder" in each]
    own = [f["holder"] for f in found if f["holder"]["name"].startswith("python_holders.")]
    assert sorted((each["name"], each["type"]) for each in own) == sorted(HOLDERS.items())
    [sessions] = (each for each in found if each["holder"]["name"].endswith("SESSIONS"))
    assert sessions["lead"]["line"] == line_of("# SESSIONS")
    assert sessions["holder"]["length"] > 2000
    assert line_of("# innocent") not in {f["lead"]["line"] for f in growing(json.loads(saved))}
    text = " ".join(poireau("report", tmp_path / "heap.json", "--top", 0).stdout.split())
    assert "python_holders.SESSIONS, a dict of " in text
    assert "python_holders.head, a chain of " in text


def test_two_looks_need_no_library(spawn):
    pid = started(spawn, [sys.executable, "-B", HOST, "s3cret_field", 100])
    again = runtimes.BY_NAME["python"].watch(pid)
    time.sleep(1)
    gains = again()
    containers = {gain.name for gain in gains if gain.is_container}
    assert len(containers & HOLDERS.keys()) >= 5
    assert not any("s3cret" in name or "WINDOW" in name for name in containers)
    [links] = (gain for gain in gains if gain.name == "_asyncio.Task")
    assert 0 < links.gained < links.count


_UNREACHED = """import ctypes, gc, numpy
gc.disable()
def leaked():
    for n in range(3000): ctypes.pythonapi.Py_IncRef(ctypes.py_object([bytes(300)]))
def hidden():
    for n in range(3000):
        array = numpy.empty(1, object)
        array[0] = [array, bytes(300)]
def garbage():
    for n in range(3000):
        ring = [bytes(300), numpy.empty(1, object)]
        ring.append(ring)
        ring[1][0] = bytes(300)
def in_an_array():
    array = numpy.empty(3000, object)
    for n in range(3000): array[n] = bytes(300)
    return array
leaked(), hidden(), garbage()
TABLE = in_an_array()
print(flush=True); input()"""


def test_unreachable_objects_are_told_apart(spawn):
    env = preloaded(16384, SEED=1, PYTHON_OBJECTS=1) | {"OPENBLAS_NUM_THREADS": "1"}
    report = profile("why", started(spawn, [sys.executable, "-c", _UNREACHED], env=env))

    def share(function, field, key, words):
        sites = sites_of(report, function)
        found = (each for site in sites for each in site["holding"][field] if words in each[key])
        return sum(each["samples"] for each in found) / sum(site["samples"] for site in sites)

    assert share("leaked", "causes", "reason", "leaked references") > 0.7
    assert share("hidden", "causes", "reason", "cannot see into") > 0.7
    assert share("garbage", "reasons", "reason", "waits for Python's collector") > 0.7
    assert share("garbage", "causes", "reason", "") == 0
    assert share("in_an_array", "roots", "name", "__main__.TABLE") > 0.9


_NONSENSE = """import array, collections, random, sys, types
random.seed(1)
KEPT = [bytes(300) for _ in range(5000)]
kinds = [dict, list, set, tuple, str, int, type, collections.deque, types.FrameType,
         types.GeneratorType, types.ModuleType, types.CodeType, types.FunctionType, array.array]
words = array.array("Q", bytes(8 * 40 * 2000))
start = words.buffer_info()[0]
for at in range(0, len(words), 40):
    for n in range(40):
        near = start + 8 * 40 * random.randrange(2000)
        words[at + n] = random.choice([near, near, near + 8, 1, 70, 2**63, 2**64 - 1, 0, 2**40])
    words[at], words[at + 1] = 1, id(random.choice(kinds))
print(flush=True); input()"""


def test_bytes_that_only_look_like_objects_do_no_harm(spawn):
    env = preloaded(16384, SEED=1, PYTHON_OBJECTS=1)
    report = profile("why", started(spawn, [*PYTHON, "-c", _NONSENSE], env=env))
    assert "__main__.KEPT" in {each.get("holder", {}).get("name") for each in report["findings"]}


_FREE_LISTS = """import json, time
SESSIONS = {}
def parse(): json.loads('[[], [], [], [], {"a": {}}, {"b": {}}, {"c": {}}, {"d": {}}]')
def remember(n): SESSIONS[n] = {"a": {"b": {"c": {"d": []}}}}
for n in range(60_000):
    parse(), remember(n)
    if n % 50 == 0: time.sleep(0.01)
    if n == 15_000: print(flush=True)"""


def test_with_no_scan_the_line_that_fills_comes_before_one_that_fed_a_free_list(spawn):
    env = preloaded(32768, SEED=1, PYTHON_OBJECTS=1)
    report = profile("snapshot", started(spawn, [*PYTHON, "-c", _FREE_LISTS], env=env))
    assert samples_in(report, "parse") > samples_in(report, "remember")
    assert growing(report)[0]["lead"]["function"] == "remember"


@pytest.mark.parametrize("minor", range(9, 15))
def test_the_library_s_table_of_layouts_is_read(minor):
    [layout] = (each for each in layouts.known() if each.minor == minor)
    assert layout.file < layout.name < layout.code_size
    assert bool(layout.locals) == (minor >= 11)
