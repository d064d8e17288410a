"""A stored ledger of format 2, whole and spoiled."""

import gzip
import struct

from hypothesis import given, settings
from hypothesis import strategies as st

from poireau.analysis.grouping import Selection
from poireau.analysis.summary import summarize
from poireau.messages import PoireauError
from poireau.model.profile import VIEWS
from poireau.model.store import Store
from poireau.render.export import json_profile, pprof
from poireau.render.text import full_report
from poireau.render.text.terminal import Style
from poireau.session.collect.ledger import Ledger
from poireau.sources.ledger import access as ledger_access
from poireau.sources.ledger.version2 import layout
from tests.support import TESTS, profile

STORED = TESTS / "data/formats/ledger-2.gz"
LEDGER = gzip.decompress(STORED.read_bytes())


def records_of(kind, data=LEDGER):
    cells = range(layout.RECORDS_OFFSET, len(data), layout.CELL)
    return [at for at in cells if data[at + 4 : at + 8] == struct.pack("<I", kind)]


def test_it_opens_whole():
    report = profile("report", STORED)
    assert sorted(site["bytes"] for site in report["sites"]) == [1_000_000, 6_000_000]
    assert [free["size"] for free in report["recent_frees"]] == [1_000_000] * 2
    assert report["processes"][0]["state"] == "killed"
    assert max(point["bytes"] for point in report["findings"][0]["history"]) > 6_500_000
    assert profile("report", STORED, "--view", "peak")["samples"] == 8
    assert profile("report", STORED, "--view", "allocated")["samples"] == 9


def spoiled(tmp_path, offset):
    data = bytearray(LEDGER)
    data[offset] ^= 1
    (path := tmp_path / "spoiled").write_bytes(data)
    return profile("report", path)


def test_a_torn_sample_spoils_only_itself(tmp_path):
    report = spoiled(tmp_path, records_of(layout.SAMPLE)[0] + 24)
    assert report["samples"] == 6
    assert "could not be read" in str(report["notes"] + report["blind_spots"])


def test_a_module_of_another_generation_never_lends_its_name(tmp_path):
    report = spoiled(tmp_path, records_of(layout.MODULE)[0] + 8)
    assert [(site["samples"], site["frames"]) for site in report["sites"]] == [(7, [])]
    assert "could not be read" in str(report["notes"] + report["blind_spots"])


def with_right_checks(data):
    """A hostile writer can compute them too."""
    places = [(at, 8) for at in records_of(layout.SAMPLE, data)]
    places += [(at, 12) for at in records_of(layout.FAULT, data)]
    for at, count in [*places, *((layout.RING_OFFSET + 88 * n, 11) for n in range(11))]:
        words = struct.unpack_from(f"<{count}Q", data, at)
        total = (sum(words[1:]) + words[2] * 0x9E3779B97F4A7C14) % 2**64
        struct.pack_into("<I", data, at, (total ^ total >> 32) % 2**32)


PLACES = st.one_of(
    st.integers(2, 27),
    st.integers(layout.RING_OFFSET // 8, layout.RING_OFFSET // 8 + 121),
    st.integers(layout.RECORDS_OFFSET // 8, layout.RECORDS_OFFSET // 8 + 520),
)
WORDS = st.one_of(
    st.sampled_from([0, 1, 2**30, 2**56, 2**63, 2**64 - 1]),
    st.integers(0, 2**64 - 1),
    st.integers(layout.SAMPLE << 32, layout.FUNCTION + 1 << 32),
)


@settings(max_examples=250)
@given(st.lists(st.tuples(PLACES, WORDS), min_size=1, max_size=30), st.booleans())
def test_a_hostile_one_gives_an_error_or_a_report(tmp_path_factory, edits, mends_checks):
    data = bytearray(LEDGER)
    for place, word in edits:
        struct.pack_into("<Q", data, 8 * place, word)
    if mends_checks:
        with_right_checks(data)
    (path := tmp_path_factory.getbasetemp() / "hostile-2").write_bytes(data)
    heap, access = Store(), ledger_access.in_file(str(path))
    try:
        Ledger(heap, access).reload()
    except PoireauError as error:
        assert str(path) in str(error)
    access.close()
    for view in VIEWS:
        result = summarize(heap, Selection(view), lambda stacks: {stack: stack for stack in stacks})
        assert result.estimate.bytes_low <= result.estimate.bytes <= result.estimate.bytes_high
        assert (
            full_report.render(result, Style())
            and json_profile.render(result)
            and pprof.render(result)
        )
