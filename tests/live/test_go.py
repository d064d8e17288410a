"""Go's own profile, read from stripped programs that nobody prepared."""

import json
import os
import random
import re
import signal
import struct
import subprocess
import sys
from contextlib import closing
from functools import cache
from math import expm1
from pathlib import Path

import pytest

from poireau.model.stacks import StackTable
from poireau.runtimes.base import UnreadableError
from poireau.runtimes.go import Go, operands
from poireau.runtimes.go.buckets import Buckets
from poireau.runtimes.go.image import Image
from poireau.runtimes.go.program import Program
from poireau.target.memory import ProcessMemory
from poireau.target.tally import Tally
from tests.support import CLI, TESTS, get, names, need, need_root, poireau, preloaded, profile, run
from tools.support import wait_for

SOURCE = TESTS / "programs/service.go"


def line_of(mark, source=SOURCE):
    return next(
        n for n, line in enumerate(source.read_text().split("\n"), 1) if f"// {mark}" in line
    )


@cache
def built(name, *words, cgo=False):
    need("go")
    target = Path(os.environ["POIREAU_TEST_BUILD"]) / f"go-{os.getpid()}" / name
    settings = os.environ | {"CGO_ENABLED": str(int(cgo))}
    run(["go", "build", "-ldflags=-s -w", "-o", target, *words], env=settings, timeout=600)
    return target


def sampling():
    return built("service", SOURCE, SOURCE.with_name("service_pprof.go"))


class Service:
    def __init__(self, spawn, program, **options):
        self.process = spawn([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)
        self.pid = self.process.pid
        self._answer()

    def _answer(self):
        lines = []
        while not (line := self.process.stdout.readline()).startswith("done"):
            assert line, "it has died"
            lines.append(line)
        self.rate = int(line.split()[1])
        return "".join(lines)

    def send(self, command):
        self.process.stdin.write(command + "\n")
        self.process.stdin.flush()

    def tell(self, command):
        self.send(command)
        return self._answer()


def look(pid, *words):
    return profile("snapshot", pid, "--for=0", *words)


def heap(report, kind):
    return next(each for each in report["heaps"] if each["kind"] == kind)


def spots(report):
    return {spot["kind"]: spot["message"] for spot in report["blind_spots"]}


def growing(report):
    return {(each["kind"], each["lead"]["line"]) for each in report["findings"] if each["growing"]}


LEAKS = {("go", line_of("inlined")), ("goroutine", line_of("parked"))}


def test_one_look_has_pprofs_bytes_and_the_programs_lines(spawn):
    service = Service(spawn, sampling())
    report = look(service.pid)
    records = re.findall(r"^(\d+): (\d+) \[", service.tell("heap"), re.MULTILINE)
    sizes = [(int(count), int(size)) for count, size in records if int(count)]
    wanted = sum(size / -expm1(-size / count / service.rate) for count, size in sizes)
    objects = heap(report, "go")
    assert objects["bytes"] == round(wanted)
    assert objects["bytes_low"] < objects["bytes"] < objects["bytes_high"]
    [leak] = (
        site["frames"] for site in objects["sites"] if "main.remember" in names(site["frames"])
    )
    assert [(f["function"], f["line"], f.get("inlined")) for f in leak[:2]] == [
        ("main.block[...]", line_of("inlined"), True),
        ("main.remember", line_of("leak"), None),
    ]
    parked = heap(report, "goroutine")["sites"][0]
    assert parked["objects"] == 200
    assert (parked["frames"][0]["function"], parked["frames"][0]["line"]) == (
        "main.await",
        line_of("waits"),
    )
    assert parked["frames"][-1]["line"] == line_of("parked")
    assert list(spots(report)) == ["few_collections"]
    assert all(finding["growing"] is None for finding in report["findings"])
    poireau("snapshot", service.pid, "--for=0", "--fail-on-growth", status=2)


def test_watching_names_both_leaks_and_not_the_cache_even_after_a_kill(spawn):
    service = Service(spawn, sampling())
    command = [*CLI, "watch", service.pid, "--source=ledger", "--format=json"]
    watch = spawn(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert "its runtime's own profile" in watch.stderr.readline()
    service.send("for ever")

    def has_both():
        watch.send_signal(signal.SIGHUP)
        return growing(json.loads(watch.stdout.readline())) >= LEAKS

    wait_for(has_both)
    service.process.kill()
    last = json.loads(watch.communicate(timeout=60)[0].splitlines()[-1])
    assert growing(last) == LEAKS
    assert last["processes"][0]["state"] == "ended"
    assert not last["blind_spots"]
    parked = next(each for each in last["findings"] if each["kind"] == "goroutine")
    assert parked["native"]["line"] == line_of("waits")


def test_every_export_has_both_heaps(spawn, scratch):
    service = Service(spawn, sampling())
    report = look(service.pid)
    total = sum(each["bytes"] for each in report["heaps"])
    (saved := scratch / "saved.json").write_text(json.dumps(report))
    folded = poireau("report", saved, "--format=folded").stdout.splitlines()
    assert sum(int(line.rpartition(" ")[2]) for line in folded) == pytest.approx(total, abs=50)
    assert any(line.startswith("[goroutine heap];created by main.round") for line in folded)
    assert "main.remember" in poireau("report", saved, "--format=samples").stdout
    assert "main.remember" in poireau("report", saved, "--format=html", "-o", "-").stdout
    assert "main.refresh" in poireau("top", service.pid).stdout
    server = spawn([*CLI, "serve", service.pid, "--listen=0"], stderr=subprocess.PIPE)
    address = server.stderr.readline().split()[-1]
    metrics = get(address + "metrics").decode()
    assert 'poireau_heap_live_objects{heap="goroutine"} 201.0' in metrics
    service.process.kill()
    service.process.wait()
    (scraped := scratch / "heap.pb.gz").write_bytes(get(address + "debug/pprof/heap"))
    top = run(["go", "tool", "pprof", "-top", "-unit=B", scraped], timeout=400).stdout
    assert int(re.search(r"of (\d+)B total", top)[1]) == pytest.approx(total, rel=0.01)


def test_memory_names_the_heap_from_the_runtimes_records(spawn):
    service = Service(spawn, sampling())
    service.tell("round")
    report = profile("memory", service.pid)
    sizes = {region["name"]: region["bytes"] for region in report["memory_details"]["regions"]}
    assert sizes["Go's heap"] == pytest.approx(400 * 64 * 1024 + 200 * 104 * 1024, rel=0.15)
    assert sizes["goroutines' stacks"] >= 400 * 2048
    assert report["memory"]["unknown"] < report["rss_bytes"] / 10


def test_attach_turns_on_what_the_linker_turned_off_and_nothing_else_writes(spawn):
    service = Service(spawn, built("silent", SOURCE))
    report = look(service.pid)
    assert "linker" in spots(report)["sampling_off"]
    assert "LD_PRELOAD" not in json.dumps(report)
    assert [each["kind"] for each in report["heaps"]] == ["goroutine"]
    assert "nothing changed" in poireau("detach", service.pid).stdout
    service.tell("rate")
    assert service.rate == 0
    if poireau("attach", service.pid, status=None).returncode:  # which refuses on Go 1.19 alone
        assert "go1.19" in run(["go", "version"]).stdout
        service.tell("rate")
        assert service.rate == 0
        return
    service.tell("round")
    assert service.rate == 512 * 1024
    report = look(service.pid)
    assert "late" in spots(report)
    assert any("main.remember" in names(site["frames"]) for site in heap(report, "go")["sites"])
    poireau("detach", service.pid)
    service.tell("rate")
    assert service.rate == 0


def test_a_rate_that_the_program_chose_is_left_alone(spawn):
    off = Service(spawn, sampling(), env=os.environ | {"GODEBUG": "memprofilerate=0"})
    assert "chose" in poireau("attach", off.pid, status=2).stderr
    on = Service(spawn, sampling())
    for command in ("attach", "detach"):
        assert "nothing changed" in poireau(command, on.pid).stdout
    for service in (off, on):
        service.tell("rate")
    assert (off.rate, on.rate) == (0, 512 * 1024)


def test_an_unknown_release_is_refused(spawn, scratch):
    data = sampling().read_bytes()
    at = data.index(b"\xff Go buildinf:") + len("go1.") + 33
    (future := scratch / "future").write_bytes(data[:at] + b"99" + data[at + 2 :])
    future.chmod(0o755)
    service = Service(spawn, future)
    assert "built by go1.99" in poireau("snapshot", service.pid, status=2).stderr
    report = profile("memory", service.pid)
    assert "unreadable_profile" in spots(report)
    assert "heaps" not in report


@pytest.mark.parametrize("field", ["next", "depth", "frees"])
def test_a_damaged_profile_gives_no_figures(spawn, field):
    service = Service(spawn, sampling())
    service.process.send_signal(signal.SIGSTOP)
    with closing(Program(service.pid)) as program:
        bucket = Buckets(program, StackTable()).read(0).buckets[0][0]
        header = next(
            bucket.counts - 48 - 8 * depth
            for depth in range(1, 100)
            if list(program.image.words(bucket.counts - 16 - 8 * depth, 2)) == [bucket.size, depth]
        )
    address, value = {
        "next": (header + 8, header),
        "depth": (header + 40, 2**60),
        "frees": (bucket.counts + 8, 2**40),
    }[field]
    with open(f"/proc/{service.pid}/mem", "r+b", buffering=0) as memory:
        os.pwrite(memory.fileno(), value.to_bytes(8, sys.byteorder), address)
    assert "is damaged" in poireau("snapshot", service.pid, status=2).stderr
    service.process.kill()


def test_a_cgo_malloc_is_put_on_its_go_caller_beside_gos_own_heap(spawn):
    source = TESTS / "programs/service_cgo.go"
    program = built("cgo", SOURCE, SOURCE.with_name("service_pprof.go"), source, cgo=True)
    report = look(Service(spawn, program, env=preloaded()).pid)
    assert len(report["processes"]) == 1
    assert heap(report, "go")["bytes"] > 10_000_000
    assert not any("No file matches" in note for note in report["notes"])
    largest = next(each for each in report["findings"] if each["kind"] == "malloc")
    if os.uname().machine == "x86_64":
        assert (largest["lead"]["function"], largest["lead"]["line"]) == (
            "main.borrow",
            line_of("native", source),
        )
    else:
        assert any("Go caller" in note for note in report["notes"])


def test_a_plain_attach_samples_the_malloc_of_a_cgo_program(spawn):
    need_root()
    service = Service(spawn, built("ticking", TESTS / "programs/ticking_cgo.go", cgo=True))
    assert "For malloc: attached" in poireau("attach", service.pid).stdout
    assert "For malloc: detached" in poireau("detach", service.pid).stdout


def test_garbled_memory_is_read_or_refused_and_never_a_crash(spawn, monkeypatch):
    service, generator, outcomes = Service(spawn, sampling()), random.Random(1), set()
    honest = Image._load

    def garbled(image, address):
        page = bytearray(honest(image, address))
        for _ in range(damage):
            value = generator.choice([0, 1, 2**63, address, generator.getrandbits(64)])
            struct.pack_into("<Q", page, generator.randrange(len(page) // 8) * 8, value)
        return bytes(page)

    monkeypatch.setattr(Image, "_load", garbled)
    for damage in [0, *[1, 2, 4, 16] * 10]:  # noqa: B007
        try:
            with closing(Go().open_profile(service.pid, StackTable())) as reader:
                outcomes.add(len(reader.read().sums))
        except UnreadableError:
            outcomes.add("refused")
        with closing(ProcessMemory(service.pid)) as memory:
            Go().claim_whole(Tally(memory, 10))
    assert outcomes >= {2, "refused"}


def test_instructions_of_both_machines_name_their_variables():
    # mov 0x10(%rip),%rax; cmpq $0,-0x20(%rip)
    code = bytes.fromhex("488b0510000000 48833de0ffffff00")
    assert list(operands.x86_64(0x1000, code)) == [0x1017, 0x0FEF]
    # adrp x27,+0x3000; ldr x0,[x27,#16]; adrp x1,-0x1000; add x1,x1,#8
    code = bytes.fromhex("1b0000f0 600b40f9 e1fffff0 21200091")
    assert list(operands.arm64(0x10004, code)) == [0x13010, 0xF008]
