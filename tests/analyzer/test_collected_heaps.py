"""A heap whose level is known only at a collection, fed by a toy runtime."""

import gzip
import signal
import struct

import pytest

from tests.support import TESTS, build, poireau, preloaded, profile, run

STORED = TESTS / "data/formats/ledger-2-collected.gz"  # of toy_agent 215 200 215


def findings(report):
    return {each["lead"]["function"]: each for each in report["findings"] if each["kind"] == "java"}


def growing(report):
    return [name for name, each in findings(report).items() if each["growing"]]


def undecided(report):
    return " ".join(s["message"] for s in report["blind_spots"] if s["kind"] == "unsettled")


@pytest.fixture
def toy(tmp_path):
    def report(*words):
        command = [build("programs/toy_agent.c"), *words]
        run(command, -signal.SIGKILL, env=preloaded(LEDGER_DIR=tmp_path))
        return profile("report", tmp_path)

    return report


def test_the_stored_ledger_has_the_sizes_of_its_last_collection():
    report = profile("report", STORED)
    sizes = {name: each["bytes"] for name, each in findings(report).items()}
    assert sizes == {"Toy.leak": 20_000_000, "Toy.cache": 1_000_000}
    assert growing(report) == ["Toy.leak"]
    assert not undecided(report)
    rate = findings(report)["Toy.leak"]["growth_bytes_per_second"]
    assert report["growth_bytes_per_second_high"] >= rate


@pytest.mark.parametrize("word", [1, 2, 4, 5, 6])
def test_a_damaged_entry_gives_a_report(word, tmp_path):
    data = bytearray(gzip.decompress(STORED.read_bytes()))
    struct.pack_into("<Q", data, 1024 + 3 * 128 + 8 * word, 2**64 - 1)
    (path := tmp_path / "damaged").write_bytes(data)
    assert profile("report", path)["processes"]
    assert "Toy.leak" in poireau("report", path).stdout


@pytest.mark.parametrize("last_collection", [0, 20])
def test_with_no_recent_collection_there_are_only_candidates(toy, last_collection):
    report = toy(300, last_collection, 300)
    assert not growing(report)
    assert "Toy.leak" in undecided(report)
    assert report["growth_bytes_per_second_high"] is None


@pytest.mark.parametrize(("last_collection", "status"), [(0, 2), (40, 2), (100, 1)])
def test_what_may_be_garbage_neither_fails_a_limit_nor_passes_it(
    toy, tmp_path, last_collection, status
):
    [heap] = toy(100, last_collection, 100)["heaps"]
    assert heap["includes_garbage"] == (last_collection == 0)
    said = poireau("report", tmp_path, "--fail-above", "8M", status=status).stderr
    assert "is above the limit" in said
    assert ("may be garbage" in said) == (status == 2)


def test_growth_that_ended_with_the_last_collection_has_stopped(toy):
    assert findings(toy(300, 160, 160))["Toy.leak"]["verdict"] == "stopped"


def test_the_full_report_lists_the_stacks_of_a_runtimes_heap():
    text = poireau("report", STORED, "--top", "20").stdout
    assert "No sampled block is live" not in text
    assert "Java heap:\n" in text
    assert all(name in text for name in findings(profile("report", STORED)))
