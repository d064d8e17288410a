"""Stored files of every released format, whole and spoiled."""

import gzip
import json
import os
import secrets
import struct
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poireau.analysis.grouping import Selection
from poireau.analysis.summary import summarize
from poireau.messages import PoireauError
from poireau.model.profile import VIEWS
from poireau.model.store import Store
from poireau.render.export import json_profile, pprof
from poireau.render.html import profile_page
from poireau.render.text import full_report
from poireau.render.text.terminal import Style
from poireau.session.collect.ledger import Ledger
from poireau.sources.ledger import access as ledger_access
from poireau.sources.ledger.version1.layout import RECORDS_OFFSET, RING_OFFSET, SAMPLE
from tests.support import TESTS, poireau, profile, samples_in

FORMATS = TESTS / "data/formats"
LEDGER = gzip.decompress((FORMATS / "ledger-1.gz").read_bytes())
FIRST_SAMPLE = LEDGER.index(struct.pack("<Q", SAMPLE << 32), RECORDS_OFFSET)


def test_a_ledger_of_format_1_opens_whole():
    report = profile("report", FORMATS / "ledger-1.gz")
    assert (report["samples"], report["sampled_bytes"], len(report["sites"])) == (6, 6_000_000, 2)
    assert [free["size"] for free in report["recent_frees"]] == [1_000_000] * 2
    assert report["processes"][0]["state"] == "killed"
    assert profile("report", FORMATS / "ledger-1.gz", "--view", "peak")["samples"] == 8


def test_a_profile_of_format_1_opens_whole():
    stored = json.loads((FORMATS / "profile-1.json").read_text())
    report = profile("report", FORMATS / "profile-1.json")
    assert {key: report[key] for key in stored} == stored
    assert samples_in(report, "leak_a") == 5


def test_a_trace_of_format_1_opens_whole():
    result = profile("replay", FORMATS / "trace-1.gz", "--allocator", "glibc", "--runs", "1")
    assert result["complete"]
    assert result["calls_by_function"] == {"malloc": 105, "free": 102, "calloc": 3, "realloc": 1}
    assert result["peak_live_bytes"] == 9_000_000


def test_a_trace_of_format_2_opens_whole():
    result = profile("replay", FORMATS / "trace-2.gz", "--allocator", "glibc", "--runs", "1")
    assert (result["complete"], result["threads"]) == (True, 5)
    assert result["calls_by_function"]["malloc"] == 1 + 4 * 4001


def test_a_torn_record_spoils_only_itself(tmp_path):
    torn = bytearray(LEDGER)
    torn[FIRST_SAMPLE + 24] ^= 1
    (path := tmp_path / "torn").write_bytes(torn)
    report = profile("report", path)
    assert report["samples"] == 5
    assert "1 record could not be read" in " ".join(report["notes"])


@pytest.mark.parametrize("length", [20, 100, 4096, FIRST_SAMPLE + 70])
def test_a_truncated_ledger_is_an_error_or_says_that_it_is_partial(length, tmp_path):
    (path := tmp_path / "short").write_bytes(LEDGER[:length])
    done = poireau("report", path, status=2 if length < 4096 else 0)
    assert "no whole ledger header" in done.stderr or "partial result" in done.stdout


def test_a_later_format_is_refused(tmp_path):
    (path := tmp_path / "later").write_bytes(LEDGER[:16] + b"\x63" + LEDGER[17:])
    assert "Upgrade Poireau" in poireau("report", path, status=2).stderr


def test_a_module_path_that_names_a_fifo_is_never_opened(tmp_path, spawn, request):
    os.mkfifo(fifo := f"/tmp/{secrets.token_hex(3)}")  # as long as the path that it replaces
    request.addfinalizer(lambda: os.unlink(fifo))
    (path := tmp_path / "hostile").write_bytes(LEDGER.replace(b"/tmp/puppet", fifo.encode()))
    # Any open for reading lets this writer through, even one that does not block.
    writer = spawn(["sh", "-c", 'echo; : >"$0"', fifo], stdout=subprocess.PIPE)
    writer.stdout.readline()
    assert profile("report", path, timeout=20)["sites"][0]["frames"][0]["module"] == fifo
    with pytest.raises(subprocess.TimeoutExpired):
        writer.wait(0.2)
    with open(fifo, "rb"):
        assert writer.wait(30) == 0


PLACES = st.one_of(
    st.integers(2, 22),
    st.integers(RING_OFFSET // 8, RING_OFFSET // 8 + 100),
    st.integers(RECORDS_OFFSET // 8, RECORDS_OFFSET // 8 + 200),
)
WORDS = st.one_of(
    st.sampled_from([0, 1, 2**30, 2**63, 2**64 - 1]),
    st.integers(0, 2**64 - 1),
    st.integers(SAMPLE << 32, SAMPLE + 5 << 32),
)


def with_right_checks(data):
    """A hostile writer can compute them too."""
    places = [
        (at, 8)
        for at in range(RECORDS_OFFSET, RECORDS_OFFSET + 1600, 64)
        if data[at + 4 : at + 8] == struct.pack("<I", SAMPLE)
    ]
    for at, count in [*places, *((RING_OFFSET + 80 * n, 10) for n in range(10))]:
        words = struct.unpack_from(f"<{count - 1}Q", data, at)
        struct.pack_into(
            "<Q", data, at + 8 * len(words), (sum(words) + words[2] * 0x9E3779B97F4A7C14) % 2**64
        )


@settings(max_examples=400)
@given(st.lists(st.tuples(PLACES, WORDS), min_size=1, max_size=30), st.booleans())
def test_a_hostile_ledger_gives_an_error_or_a_report(tmp_path_factory, edits, mends_checks):
    data = bytearray(LEDGER)
    for place, word in edits:
        struct.pack_into("<Q", data, 8 * place, word)
    if mends_checks:
        with_right_checks(data)
    (path := tmp_path_factory.getbasetemp() / "hostile").write_bytes(data)
    heap, access = Store(), ledger_access.in_file(str(path))
    try:
        Ledger(heap, access).reload()
    except PoireauError as error:
        assert str(path) in str(error)
    access.close()
    for view in VIEWS:
        result = summarize(heap, Selection(view), lambda stacks: {stack: stack for stack in stacks})
        assert result.estimate.bytes_low <= result.estimate.bytes <= result.estimate.bytes_high
        assert full_report.render(result, Style()) and json_profile.render(result)
        assert pprof.render(result) and profile_page.render(result)
