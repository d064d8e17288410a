import gzip
import json
import os
import signal
import subprocess
import time
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poireau.model.store import Store
from poireau.session.collect.emitters import Emitters
from poireau.sources.perf.text import PerfText
from tests.support import CLI, TESTS, names, poireau, profile, run, samples_in, sites_of

DATA = TESTS / "data/perf-text"
EXPECTED = json.loads((DATA / "expected.json").read_text())
PLAIN = DATA / "6.1-script-mt-dwarf.txt"


def event(kind, *arguments, time=1.0, pid=7, frames=("leak", "main"), name="demo"):
    fields = " ".join(f"arg{number}={value}" for number, value in enumerate(arguments, start=1))
    stack = "".join(f"\t    1139 {function}+0x9 (/opt/demo)\n" for function in frames)
    return f"{name} {pid}/{pid} [000] {time:.6f}: sdt_libpoireau:{kind}: (7f00) {fields}\n{stack}\n"


def parsed(*pieces):
    heap = Store()
    parser, emitters = PerfText(heap.stacks, 65536), Emitters(heap, "recorded")
    for piece in pieces:
        heap.apply(emitters.attribute(parser.feed(piece)))
    heap.apply(emitters.attribute(parser.flush(final=True)))
    return heap


def live(heap):
    return sorted(
        (sample.id, sample.size, sample.time, sample.stack.frames)
        for process in heap.processes.values()
        for sample in process.malloc.live.values()
    )


@pytest.mark.parametrize("name", EXPECTED)
def test_every_form_gives_the_right_totals(name):
    heap, expected = parsed((DATA / name).read_bytes()), EXPECTED[name]
    samples = live(heap)
    assert len(samples) == expected["live_count"]
    assert sum(sample[1] for sample in samples) == expected["live_bytes"]
    assert heap.events == sum(expected["events"].values())
    assert heap.lost_events == expected["lost_events_shown"]
    assert heap.unmatched_frees == expected["frees_of_unknown_ids"]
    assert heap.unparsed_lines == ("odd-names" in name)  # half of a name with a newline in it
    assert all(born is not None for _, _, born, _ in samples)
    assert not any("sampled_" in frame.name for *_, frames in samples for frame in frames)


@given(st.sampled_from(sorted(EXPECTED)), st.integers(1, 3000))
def test_it_does_not_matter_where_a_pipe_splits_the_text(name, step):
    text = (DATA / name).read_bytes()
    assert live(parsed(*(text[at : at + step] for at in range(0, len(text), step)))) == live(
        parsed(text)
    )


@given(
    st.sampled_from(sorted(EXPECTED)),
    st.lists(st.tuples(st.integers(0, 3000), st.binary(max_size=9))),
)
def test_mangled_text_never_raises(name, edits):
    text = bytearray((DATA / name).read_bytes())
    for at, replacement in edits:
        text[at : at + 3] = replacement
    assert all(size > 0 for _, size, _, _ in live(parsed(bytes(text))))


SAVED_AS = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "utf-16": lambda data: data.decode().encode("utf-16"),
    "gzip": gzip.compress,
    "two gzips": lambda data: gzip.compress(data[:999]) + gzip.compress(data[999:]),
    "title": lambda data: b"Tuesday's recording\n\n" + data,
    "double-spaced": lambda data: data.replace(b"\n", b"\n\n"),
    "no blank lines": lambda data: data.replace(b"\n\n", b"\n"),
    "tabs as spaces": lambda data: data.expandtabs(),
    "trailing spaces": lambda data: data.replace(b"\n", b"  \n"),
    "no last newline": bytes.rstrip,
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(how, tmp_path):
    (path := tmp_path / "saved").write_bytes(SAVED_AS[how](PLAIN.read_bytes()))
    assert profile("report", path)["sites"] == profile("report", PLAIN)["sites"]


def test_names_keep_their_spaces_and_cut_stacks_are_marked():
    report = profile("report", DATA / "6.1-script-odd-names.txt")
    assert sites_of(report, "(anonymous namespace)::F::operator()")
    (site,) = sites_of(report, "big_frame")
    assert (names(site["frames"]), site["cut"]) == (["leak", "big_frame"], True)


def test_a_recording_is_aged_by_its_own_clock():
    text = event("malloc", 1, 16, 10**9, time=100) + event(
        "malloc", 2, 32, 10**9, time=700, frames=["late"]
    )
    assert [site["oldest_seconds"] for site in profile("report", input=text)["sites"]] == [600, 0]
    assert profile("report", "--min-age", "5m", input=text)["samples"] == 1
    lines = poireau("--format", "samples", input=text).stdout.splitlines()
    assert lines[0] == "size=1000000000 c_age=600.000 alloc=leak;main"


def test_the_period_comes_from_the_event_then_the_flag_then_the_environment():
    def weight(*arguments, flags=(), **variables):
        text = event("malloc", 1, 16, 1, *arguments)
        return profile("report", *flags, input=text, env=os.environ | variables)["bytes"]

    variable = {"POIREAU_SAMPLE_PERIOD_BYTES": "2000"}
    assert weight() == pytest.approx(2**25, abs=1)
    assert weight(**variable) == pytest.approx(2000, abs=1)
    assert weight(flags=["--period", "3000"], **variable) == pytest.approx(3000, abs=1)
    assert weight(4000, 99, flags=["--period", "3000"], **variable) == pytest.approx(4000, abs=1)


def test_each_sample_keeps_its_own_period():
    text = event("malloc", 1, 16, 1, 4000, 99) + event("malloc", 2, 32, 1, 90_000, 99)
    report = profile("report", input=text)
    assert [block[1] for block in report["sites"][0]["blocks"]] == [4000, 90_000]
    assert report["bytes"] == pytest.approx(94_000, abs=2)


def test_each_sample_weighs_by_its_own_period():
    periods = [4000, 50000, 4000, 600000]
    text = "".join(event("malloc", n + 1, 16, 1, period, 99) for n, period in enumerate(periods))
    assert profile("report", input=text)["bytes"] == pytest.approx(sum(periods), abs=4)
    text += event("free", 2, 16, 1, 600000, 99)
    assert profile("report", input=text)["bytes"] == pytest.approx(608000, abs=4)


def test_processes_are_kept_apart():
    text = event("malloc", 1, 16, 50, pid=7) + event("malloc", 1, 16, 60, pid=8, name="other")
    assert profile("report", "--comm", "^oth", input=text)["sampled_bytes"] == 60
    assert profile("report", input=text + event("free", 1, 16, 60, pid=8))["sampled_bytes"] == 50


def test_a_last_line_that_is_cut_short_is_not_believed():
    whole = event("malloc", 1, 16, 5000, 4096, 987654321, frames=()).rstrip()
    assert len(live(parsed(f"{whole}\n{whole.replace('=1 ', '=2 ')}".encode()))) == 2
    heap = parsed(f"{whole}\n{whole.replace('=1 ', '=2 ')[: whole.index('5000') + 2]}".encode())
    assert (len(live(heap)), heap.unparsed_lines) == (1, 1)


def test_the_high_water_mark_is_reported_once(tmp_path):
    rise = [event("malloc", n, n, 10**9, frames=["spike"]) for n in range(1, 201)]
    fall = [event("free", n, n, 10**9) for n in range(1, 201)]
    (path := tmp_path / "spike").write_text("".join([*rise, *fall, event("malloc", 999, 9, 10**9)]))
    output = poireau("--format", "json", "--track-high-water-mark", path).stdout
    peak, end = map(json.loads, output.splitlines())
    assert (peak["view"], samples_in(peak, "spike"), end["samples"]) == ("peak", 200, 1)
    assert "spike" not in poireau("--track-high-water-mark", "1T", path).stdout


@pytest.mark.parametrize("text", ["", "\n", "cycles: 123\n", "\0\1\2\0\0\0"])
def test_input_with_no_events_is_an_error(text):
    done = poireau(input=text, status=2)
    assert done.stdout == ""
    assert "no libpoireau events" in done.stderr or "is not perf text" in done.stderr


def test_a_silent_pipe_still_answers_signals(spawn):
    analyzer = spawn([*CLI, "--format", "json"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    analyzer.stdin.write(event("malloc", 1, 16, 10**9) * 2000)  # more than the pipe holds
    analyzer.stdin.flush()
    analyzer.send_signal(signal.SIGHUP)
    assert json.loads(analyzer.stdout.readline())["samples"] == 1


def test_a_pause_in_a_pipe_does_not_cut_a_stack(spawn):
    analyzer = spawn([*CLI, "--format", "folded"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    head, first, rest = event("malloc", 1, 16, 10**9).split("\n", 2)
    analyzer.stdin.write(f"{head}\n{first}\n")
    analyzer.stdin.flush()
    time.sleep(1.5)
    assert analyzer.communicate(rest)[0].startswith("main;leak ")


def test_a_process_that_died_adds_nothing_to_a_later_peak():
    text = "".join(
        event("malloc", 1, 16, 10**9, 4096, pid, time=pid, pid=pid)
        + f"demo {pid}/{pid} {pid}.5: PERF_RECORD_EXIT({pid}:{pid}):(1:1)\n"
        for pid in range(10, 20)
    )
    assert profile("report", "--view", "peak", input=text)["bytes"] == 10**9
    assert "10 processes held on ending" in poireau("--top", "1", input=text).stdout


def test_a_process_lives_on_after_an_exec_that_fails():
    text = event("malloc", 1, 16, 10**9, 4096, 99, time=1) + event("exit", 4096, 99, time=2)
    assert profile("report", input=text)["processes"][0]["state"] == "exited"
    text += event("malloc", 2, 32, 10**9, 4096, 99, time=60)
    report = profile("report", input=text)
    assert (report["processes"][0]["state"], report["sites"][0]["oldest_seconds"]) == (
        "recorded",
        59,
    )
    assert profile("report", "--view", "peak", input=text)["bytes"] == 2 * 10**9


def test_a_fault_is_kept_among_thousands_of_processes():
    others = (event("exit", 4096, pid, pid=pid) for pid in range(10, 6000))
    text = event("fault", 2, 99, 1, 16, 50, 4096, 7) + "".join(others)
    assert [fault["kind"] for fault in profile("report", input=text)["faults"]] == ["overflow"]


def test_ages_do_not_depend_on_the_order_of_files(tmp_path):
    for number in (1, 2):
        (tmp_path / str(number)).write_text(event("malloc", number, 16, 10**9, time=100 * number))
    for order in ("12", "21"):
        assert profile("report", *order, cwd=tmp_path)["sites"][0]["oldest_seconds"] == 100


def test_a_time_that_is_no_number_is_unknown():
    text = event("malloc", 1, 16, 9) + event("malloc", 2, 32, 9).replace("1.000000", "inf")
    assert [block[2] for block in profile("report", input=text)["sites"][0]["blocks"]] == [0, None]


@pytest.mark.parametrize("junk", ["poireau" * 100_000, "\n" * 3_000_000], ids=["long", "blank"])
def test_junk_is_passed_over(junk):
    assert profile("report", input=f"{event('malloc', 1, 16, 9)}{junk}\n")["samples"] == 1


def test_memory_follows_live_samples_and_not_history():
    def most_memory(pairs):
        heap = Store()
        parser, emitters = PerfText(heap.stacks, 65536), Emitters(heap, "recorded")
        tracemalloc.start()
        for n in range(pairs):
            pair = event("malloc", n + 1, 16, 99, time=n) + event("free", n + 1, 16, 99, time=n)
            heap.apply(emitters.attribute(parser.feed(pair.encode())))
            heap.advance(n)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert most_memory(6000) < 1.5 * most_memory(600)


@pytest.mark.parametrize("form", ["text", "json"])
def test_the_standard_library_is_enough(form):
    command = [CLI[0], "-S", "-m", "poireau", "--format", form, PLAIN]
    assert "leak_malloc" in run(command, cwd=TESTS.parent / "scripts").stdout
