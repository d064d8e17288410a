"""The library's history, read by the analyzer's decoder, against levels that are known exactly."""

import ctypes
import random
import struct
import subprocess
from bisect import bisect_right
from itertools import pairwise

import pytest

from poireau.model import history
from tests.support import ROOT

DAY = 86400


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    target = tmp_path_factory.mktemp("history") / "history.so"
    checks = ["-fsanitize=undefined,bounds", "-fsanitize-undefined-trap-on-error"]
    source = ROOT / "libpoireau/ledger/history.c"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", *checks, source, "-o", target], check=True)
    loaded = ctypes.CDLL(target)
    for function in (loaded.history_begin, loaded.history_record, loaded.history_count_death):
        function.argtypes = [ctypes.c_char_p, ctypes.c_uint64, ctypes.c_uint64]
    return loaded


def walk(seed, seconds):
    """Times and levels, with gaps of every length."""
    generator = random.Random(seed)
    times = sorted(1000 + seconds * (1 - generator.random() ** 6) for _ in range(600))
    return [(time, generator.randrange(2**20, 2**30)) for time in times]


def written(library, steps):
    data = ctypes.create_string_buffer(history.SIZE)
    library.history_begin(data, round(steps[0][0] * 1e9), steps[0][1])
    for time, level in steps[1:]:
        library.history_record(data, round(time * 1e9), level)
    return data


def followed(steps):
    built = history.Followed(steps[0][0])
    for time, level in steps:
        built.add(time, level - built.level)
    return built


def truth(steps, start, end):
    steps = [(0, 0), *steps]
    inside = steps[bisect_right(steps, (start, 2**64)) - 1 : bisect_right(steps, (end, 0))]
    edges = [start, *(time for time, _ in inside[1:]), end]
    levels = [level for _, level in inside]
    area = sum(level * (b - a) for level, (a, b) in zip(levels, pairwise(edges), strict=True))
    return min(levels), area / (end - start), max(levels)


@pytest.mark.parametrize("seconds", [3, 500, DAY, 90 * DAY])
@pytest.mark.parametrize("source", ["ledger", "events"])
def test_each_span_has_the_levels_that_were_held(library, seconds, source):
    steps = walk(seconds, seconds)
    past = history.decode(written(library, steps).raw) if source == "ledger" else followed(steps)
    spans = past.spans()
    assert spans[0].start <= steps[0][0]
    assert spans[-1].mean == pytest.approx(steps[-1][1])
    assert 15 < len(spans) < 400
    for span, after in pairwise(spans):
        low, mean, high = truth(steps, span.start, after.start)
        assert span.mean == pytest.approx(mean, rel=0.002, abs=2**12)
        assert span.low <= low + 0.02 * high
        assert span.high - span.mean >= 0.7 * (high - mean) - 2**12
        if span.low != span.high:
            assert after.start - span.start <= (steps[-1][0] - span.start) / 3 + 2 * history.TICK


@pytest.mark.parametrize("lifetime", [0, 0.26, 0.27, 0.41, 0.6, 7.2, 3600, 5 * DAY, 400 * DAY])
def test_deaths_are_counted_by_lifetime(library, lifetime):
    data, built = ctypes.create_string_buffer(history.SIZE), history.Followed(0)
    for _ in range(3):
        library.history_count_death(data, round(lifetime * 1e9), 6400)
        built.remove(lifetime, 6400, lifetime)
    freed = history.decode(data.raw).freed
    assert freed[: len(built.freed)] == built.freed
    assert sum(freed) == built.freed[-1] == 19200


def test_a_clock_that_steps_back_changes_no_earlier_span(library):
    data = written(library, [(100, 4096), (200, 8192), (199, 16384)])
    library.history_count_death(data, 2**64 - 5, 640)
    past = history.decode(data.raw)
    assert past.spans()[-1] == (200, 16384, 16384, 16384)
    assert past.freed[0] == 640


@pytest.mark.parametrize("gap", [0.3, 5, 3000])
def test_a_copy_from_the_middle_of_an_update_puts_no_late_level_in_the_past(library, gap):
    steps = [*walk(1, 500), (1501, 2**40)]
    before = written(library, steps).raw
    after = written(library, [*steps, (1501 + gap, 1)]).raw
    for cut in range(224, 993, 32):
        torn = before[:224] + after[224:cut] + before[cut:-8] + after[-8:]
        *earlier, last = history.decode(torn).spans()
        assert last.mean == 2**40
        assert 2**20 < max(span.mean for span in earlier) <= 2**30


def test_any_bytes_are_safe_to_update_and_to_decode(library):
    generator, fence = random.Random(0), b"\xa5" * 4096
    for _ in range(2000):
        content = generator.randbytes(history.SIZE)
        start = struct.pack("<Q", generator.getrandbits(generator.randint(1, 64)))
        data = ctypes.create_string_buffer(start + content[8:] + fence)
        library.history_record(data, generator.getrandbits(64), generator.getrandbits(64))
        library.history_count_death(data, generator.getrandbits(63), generator.getrandbits(64))
        assert data.raw[history.SIZE : -1] == fence
        for each in (content, data.raw[: history.SIZE]):
            starts = [span.start for span in history.decode(each).spans()]
            assert starts == sorted(starts)
