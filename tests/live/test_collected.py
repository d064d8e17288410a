"""The Java and JavaScript heaps."""

import os
import shutil
import signal
import subprocess
import time

import pytest

from tests.support import ROOT, TESTS, need, need_root, poireau, profile, run

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
NODE = ["node", "--no-opt", TESTS / "programs/keeper.js"]
in_java = pytest.mark.xdist_group("java heap")


def recommended(runtime, **more):
    settings = dict(line.split("=", 1) for line in poireau("env", runtime).stdout.splitlines())
    return os.environ | settings | {"POIREAU_SAMPLE_PERIOD_BYTES": "32K"} | more


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    need("java", "javac")
    classes = tmp_path_factory.mktemp("classes")
    run(["javac", "-J-XX:TieredStopAtLevel=1", "-d", classes, TESTS / "programs/Keeper.java"])
    return lambda *flags: ["java", "-XX:TieredStopAtLevel=1", *flags, "-cp", classes, "Keeper"]


def leak(host, steps):
    print(steps, file=host.stdin, flush=True)
    assert host.stdout.readline() == "ready\n"


def growing(report):
    return {each["lead"]["function"]: each for each in report["findings"] if each["growing"]}


def size_of(report, function):
    return sum(f["bytes"] for f in report["findings"] if f["lead"]["function"] == function)


def undecided(report):
    return " ".join(s["message"] for s in report["blind_spots"] if s["kind"] == "unsettled")


@in_java
def test_a_full_collection_tells_leaks_from_garbage_and_the_search_names_holders(java, spawn):
    flags = ["-XX:+UseG1GC", "-Xms1g", "-Xmx1g", "-Xmn8m", "-XX:MaxTenuringThreshold=0"]
    host = spawn(java(*flags), env=recommended("java"), **PIPES)
    assert host.stdout.readline() == "ready\n"
    leak(host, 1000)
    print(100_000, file=host.stdin, flush=True)
    before = profile("snapshot", host.pid)
    assert not growing(before)
    assert f"`poireau why {host.pid} --pause`" in undecided(before)
    assert size_of(before, "Keeper.cached") > 15_000_000  # of which 1,600,000 are in use
    after = profile("why", host.pid, "--pause")
    leaks = {f["holder"]["name"]: f for f in growing(after).values()}
    leaks.pop("Keeper$Orders.WATCHED", None)  # its entries do grow, but it holds no key
    assert leaks.keys() == {"Keeper$Orders.ALL", "thread worker-N", "Keeper$Store.kept"}
    orders, thread = leaks["Keeper$Orders.ALL"], leaks["thread worker-N"]
    assert (orders["kind"], orders["lead"]["line"]) == ("java", 23)
    assert thread["bytes"] == pytest.approx(2 * orders["bytes"], rel=0.2)
    assert 800_000 < size_of(after, "Keeper.cached") < 2_400_000
    assert [heap["limit_bytes"] for heap in after["heaps"]] == [2**30]


@in_java
@pytest.mark.parametrize(
    ("flag", "status"), [("-XX:+UseSerialGC", 1), ("-XX:+ExitOnOutOfMemoryError", 3)]
)
def test_the_line_outlives_an_out_of_memory_error(java, flag, status, tmp_path):
    environment = recommended("java", POIREAU_LEDGER_DIR=str(tmp_path))
    run(java("-Xmx24m", flag), status, env=environment, input="100000\n")
    report = profile("report", tmp_path)
    assert size_of(report, "Keeper.local") > 2_000_000
    assert report["heaps"][0]["ran_out"]["time"] == pytest.approx(time.time(), abs=120)
    environment = os.environ | {"POIREAU_LEDGER_DIR": str(tmp_path)}
    pid = report["processes"][0]["pid"]
    assert f"Out of heap: java (pid {pid})" in poireau("ps", pid, env=environment).stdout
    screen = poireau(pid, env=environment).stdout
    assert screen.startswith(f"java (pid {pid}) ran out of room in the Java heap at 2")
    assert "Next: Look at Keeper" in screen


@in_java
def test_a_clean_end_leaves_no_ledger(java, tmp_path):
    run(java(), env=recommended("java", POIREAU_LEDGER_DIR=str(tmp_path)), input="1\n")
    assert not os.listdir(tmp_path)


@in_java
def test_a_jvm_goes_on_when_another_agent_has_the_sampler(java, spawn, tmp_path):
    other = shutil.copy(ROOT / "libpoireau-java.so", tmp_path)
    host = spawn(java(f"-agentpath:{other}"), env=recommended("java"), **PIPES)
    assert host.stdout.readline() == "ready\n"
    assert "another profiler has" in str(profile("snapshot", host.pid)["notes"])


@in_java
def test_attach_loads_the_agent(java, spawn):
    need_root()
    host = spawn(java(), **PIPES)
    assert host.stdout.readline() == "ready\n"
    assert "loaded the agent" in poireau("attach", host.pid, "--period", "32K").stdout
    leak(host, 300)
    assert 3_500_000 < size_of(profile("snapshot", host.pid), "Keeper.order") < 8_000_000
    assert "agent" not in poireau("attach", host.pid).stdout


@pytest.mark.parametrize("where", [[], ["worker"]], ids=["main", "worker"])
def test_node_collects_on_request_and_only_the_leak_grows(where, spawn):
    need("node")
    host = spawn([*NODE, "400", *where], env=recommended("node"), **PIPES)
    assert host.stdout.readline() == "ready\n"
    report = profile("why", host.pid, "--pause")
    assert {name: (f["kind"], f["lead"]["line"]) for name, f in growing(report).items()} == {
        "keep": ("javascript", 4)
    }
    assert 800_000 < size_of(report, "refresh") < 2_400_000
    assert "SamplingHeapProfiler" not in str(report["sites"])
    assert "MemoryAllocator" not in str(report["mappings"])


def test_nodes_old_buffers_wait_for_a_full_collection(spawn):
    need("node")
    script = """
        const kept = [];
        let count = 0;
        setInterval(function read() {
            const data = Buffer.alloc(20000, 1);
            if (++count > 30) kept.push(data);
            if (count == 30) gc({ type: "minor" });
            if (count == 300) console.log("ready");
        }, 8);"""
    flags = ["--expose-gc", "--no-opt", "--no-memory-reducer"]
    host = spawn(["node", *flags, "-e", script], env=recommended("node"), **PIPES)
    assert host.stdout.readline() == "ready\n"
    before = profile("snapshot", host.pid)
    assert not growing(before)
    assert "read" in undecided(before)
    after = profile("why", host.pid, "--pause")
    [finding] = (each for each in after["findings"] if each["growing"] and each["kind"] == "malloc")
    assert finding["lead"]["function"] == "read"
    assert not after["sites"][finding["sites"][0]]["holding"]["roots"]


def test_the_function_outlives_nodes_heap_limit(tmp_path):
    need("node")
    environment = recommended("node", POIREAU_LEDGER_DIR=str(tmp_path))
    limits = ["--max-old-space-size=16", "--max-semi-space-size=1"]
    run([NODE[0], *limits, *NODE[1:], "1000000"], -signal.SIGABRT, env=environment, cwd="/proc")
    report = profile("report", tmp_path)
    assert list(growing(report)) == ["keep"]
    assert size_of(report, "keep") > 8_000_000
    assert [heap["limit_bytes"] for heap in report["heaps"]] == [(16 + 3) * 2**20]


@pytest.mark.parametrize(
    ("flags", "setting", "reason"),
    [(["--heap-prof"], "1", "another profiler has"), ([], "0", "POIREAU_COLLECTED_HEAP=0")],
)
def test_nodes_sampler_can_be_left_to_another(flags, setting, reason, spawn, tmp_path):
    need("node")
    environment = recommended("node", POIREAU_COLLECTED_HEAP=setting)
    host = spawn([NODE[0], *flags, *NODE[1:], "1"], env=environment, cwd=tmp_path, **PIPES)
    assert host.stdout.readline() == "ready\n"
    report = profile("snapshot", host.pid)
    assert reason in str(report["notes"])
    assert "javascript" not in [finding["kind"] for finding in report["findings"]]


def test_a_program_may_stop_and_start_nodes_sampler():
    need("node")
    script = """
        const session = new (require("inspector").Session)();
        session.connect();
        for (let round = 0; round < 2; round++) {
            session.post("HeapProfiler.startSampling", { samplingInterval: 1024 });
            for (let n = 0; n < 3; n++) new Array(100000).fill(n), gc();
            session.post("HeapProfiler.stopSampling", (error, result) => console.log(!error));
        }"""
    assert (
        run(["node", "--expose-gc", "-e", script], env=recommended("node")).stdout == "true\n" * 2
    )
