import ctypes
import random
from math import expm1, log, sqrt

import pytest

from tests.library.sources import library_sources
from tests.library.test_hazards import events_in
from tests.support import LIBRARY, build, preloaded, profile, run, samples_in

WORD = ctypes.c_uint64


@pytest.fixture(scope="module")
def maths():
    library = ctypes.CDLL(str(build("library/maths.c", "-shared", "-fPIC")))
    library.gap.argtypes = library.weight.argtypes = [WORD, WORD]
    for function in (library.next, library.mix, library.gap, library.weight):
        function.restype = WORD
    return library


def test_xoshiro_and_splitmix_give_the_published_sequences(maths):
    state = (WORD * 4)(1, 2, 3, 4)
    assert [maths.next(state) for _ in range(6)] == [
        *(5, 211106232532999, 211106635186183),
        *(9223759065350669058, 9250833439874351877, 13862484359527728515),
    ]
    counter = (WORD * 1)(1234567)
    assert [maths.mix(counter) for _ in range(2)] == [6457827717110365317, 3203168211198807973]


@pytest.mark.parametrize("period", [1, 4096, 2**25, 2**40])
def test_the_integer_maths_matches_floating_point(maths, period):
    generator = random.Random(period)
    for _ in range(2000):
        bits = generator.getrandbits(generator.randint(8, 64)) | 1
        assert maths.gap(bits, period) == pytest.approx(
            -log(bits / 2**64) * period, abs=1.01 + period / 1e7
        )
        size = 1 + int(period * 10 ** generator.uniform(-6, 2))
        assert maths.weight(size, period) == pytest.approx(
            size / -expm1(-size / period), rel=1e-5, abs=1
        )


@pytest.mark.parametrize("size", [64, 4096, 16384])
@pytest.mark.parametrize("function", ["malloc", "calloc", "realloc", "thread's first"])
def test_a_call_is_sampled_with_the_probability_of_theory(function, size, scratch):
    period, calls = 8192, 4000 if function.startswith("t") else 200_000
    environment = preloaded(period, SEED=size, LEDGER_DIR=scratch, LEDGER_KEEP=1)
    run([build("programs/calls.c", "-O0"), function, calls, size], env=environment)
    chance = -expm1(-size / period)
    expected = calls * (chance + (-expm1(-1 / period) if function == "realloc" else 0))
    taken = samples_in(profile("report", scratch, "--view", "allocated"), "measured")
    assert abs(taken - expected) < 5 * sqrt(calls * chance * (1 - chance)) + 1


@pytest.mark.parametrize(
    ("text", "period"),
    [("524288", 2**19), ("1e6", 10**6), ("512K", 2**19), ("32 MiB", 2**25), ("1.5k", 1536)],
)
def test_the_period_is_read_as_people_write_it(puppet, text, period):
    assert profile("snapshot", puppet(text).pid)["period_bytes"] == period


@pytest.mark.parametrize("text", ["0", "-5", "lots", "1e99", "12 parsecs", "nan"])
def test_a_bad_setting_gives_one_warning_and_the_default(text, scratch):
    done = run(["true"], env=preloaded(text, LEDGER_DIR=scratch, LEDGER_KEEP=1))
    assert done.stderr.count("\n") == 1
    assert "POIREAU_SAMPLE_PERIOD_BYTES" in done.stderr
    assert profile("report", scratch)["period_bytes"] == 2**25
    assert run(["true"], env=preloaded(text, QUIET=1)).stderr == ""


@pytest.mark.parametrize("sanitizer", ["undefined", "thread"])
@pytest.mark.parametrize("mode", ["plain", "guard", "file"])
def test_the_core_is_clean_under_a_sanitizer(sanitizer, mode, scratch):
    parts = library_sources("base", "sampling", "heap", "stacks", "ledger", "core")
    flags = (f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all", "-DPOIREAU_CHECKED")
    link = "-Wl,--wrap=window_choose"
    settings = {"guard": {"GUARD": 1}, "file": {"LEDGER_DIR": scratch, "LEDGER_KEEP": 1}}
    program = build("library/core_unit.c", *flags, link, *parts)
    done = run(["setarch", "-R", program], env=preloaded(1, "", **settings.get(mode, {})))
    assert done.stderr == ""
    if mode == "file":
        report = profile("report", scratch, "--view", "allocated")
        assert report["samples"] == int(done.stdout)
        assert report["notes"] == []
        assert profile("report", scratch)["mappings"] == []


def test_the_library_needs_libc_alone():
    needed = [
        line for line in run(["readelf", "-d", LIBRARY]).stdout.splitlines() if "NEEDED" in line
    ]
    assert [line.split("[")[1] for line in needed] == ["libc.so.6]"]


def test_a_million_live_samples_add_few_mappings(puppet, scratch):
    def mappings():
        with open(f"/proc/{host.pid}/maps") as file:
            return len(file.readlines())

    host = puppet(1, LEDGER_DIR=scratch)
    before = mappings()
    host.tell("a", 1_000_000, 48)
    assert mappings() - before < 100
    assert events_in(scratch) >= 1_000_000


def test_a_sample_with_no_room_is_declined_and_counted(puppet):
    host = puppet(1)
    host.tell("a", 10, 100)
    with open(f"/proc/{host.pid}/statm") as file:
        in_use = int(file.read().split()[0]) * 4096
    run(["prlimit", f"--pid={host.pid}", f"--as={in_use + 2**20}"])
    host.tell("a", 3, 300_000)
    host.tell("churn", 50, 40_000)
    host.tell("b", 20_000, 16)
    report = profile("snapshot", host.pid)
    assert report["declined_samples"] > 0
    assert "no room" in " ".join(report["notes"])
