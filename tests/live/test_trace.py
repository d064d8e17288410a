import random
from collections import Counter

import pytest

from tests.library.test_hazards import CORE, command_for
from tests.support import CLI, allocator, build, need_root, poireau, profile, run

ONCE = ("--allocator", "glibc", "--runs", "1")
ROUNDS = 10_000


def record(path, *command, **options):
    return poireau("trace", "-o", path, "--", *command, **options)


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    record(path := tmp_path_factory.mktemp("trace") / "known", build("programs/known.c"), ROUNDS)
    return path


def test_counts_and_the_peak_are_exact(trace, tmp_path):
    record(tmp_path / "idle", build("programs/known.c"), 0)
    idle, busy = profile("replay", tmp_path / "idle", *ONCE), profile("replay", trace, *ONCE)
    each = dict.fromkeys(
        ["posix_memalign", "aligned_alloc", "memalign", "calloc", "realloc"], 4 * ROUNDS
    )
    added = Counter(busy["calls_by_function"]) - Counter(idle["calls_by_function"])
    assert added == each | {"malloc": 4 * ROUNDS + 4, "free": 20 * ROUNDS}
    assert busy["peak_live_bytes"] == idle["peak_live_bytes"] + 40_000_000
    assert busy["final_live_bytes"] == idle["final_live_bytes"]
    assert (busy["threads"], busy["complete"], busy["notes"]) == (5, True, [])
    assert trace.stat().st_size <= 8 * busy["calls"]


def test_each_allocator_is_really_loaded_and_measured(trace, tmp_path):
    paths = [allocator(name) for name in ("jemalloc", "tcmalloc", "mimalloc")]
    result = profile("replay", trace, "--runs", "2")
    assert [trial["name"] for trial in result["allocators"]] == [
        "glibc",
        "glibc-2-arenas",
        "glibc-trimming",
        "jemalloc",
        "tcmalloc",
        "mimalloc",
    ]
    for trial, path in zip(result["allocators"][3:], paths, strict=True):
        assert trial["library"].partition(".so")[0] == path.partition(".so")[0]
    for trial in result["allocators"]:
        assert 39e6 < trial["peak_rss_bytes"] < 100e6
        assert 0 < trial["seconds_low"] <= trial["seconds"] <= trial["seconds_high"]
    assert "cannot predict" in poireau("replay", trace, *ONCE).stdout
    poireau("replay", trace, *ONCE, "-o", tmp_path / "replay.html")
    assert "Share of the trace replayed" in (tmp_path / "replay.html").read_text()
    not_one = build("programs/plugin.c", "-shared", "-fPIC")
    assert (
        "was not loaded as the allocator"
        in poireau("replay", trace, "--allocator", not_one, status=2).stderr
    )


def test_a_thread_keeps_its_arena_until_it_ends(tmp_path):
    def arenas(fate):
        record(tmp_path / fate, build("programs/turns.c"), fate)
        (trial,) = profile("replay", tmp_path / fate, *ONCE)["allocators"]
        return round(trial["peak_rss_bytes"] / 16e6)

    assert arenas("idle") == 4
    assert arenas("end") < 4  # a replayed thread may start just before the last has ended


def test_a_spoiled_trace_gives_an_error_or_a_stated_prefix(trace, tmp_path):
    whole, generator = trace.read_bytes(), random.Random(9)
    calls = profile("replay", trace, *ONCE)["calls"]
    for attempt in range(24):
        at = generator.randrange(64, len(whole)) if attempt > 3 else (5, 30, 65, 70)[attempt]
        spoiled = (
            whole[:at] + generator.randbytes(8) + whole[at + 8 :] if attempt % 2 else whole[:at]
        )
        (tmp_path / "spoiled").write_bytes(spoiled)
        done = poireau("replay", tmp_path / "spoiled", *ONCE, status=None)
        if done.returncode:
            assert "Record it again" in done.stderr or "is not a trace" in done.stderr
        else:
            assert "this is its prefix" in done.stdout
            assert f"{calls:,} calls" not in done.stdout or at == 30


def test_children_get_their_own_traces_and_a_killed_job_leaves_its_own(tmp_path):
    orders = "a 50 100\nbrief 2\nb 7 100\nkill\n"
    record(tmp_path / "job", "env", build("programs/puppet.c", "-O0"), input=orders, status=137)
    result = profile("replay", tmp_path / "job", *ONCE)
    assert (result["calls"], result["peak_live_bytes"]) == (57, 5700)
    others = [poireau("replay", path, *ONCE, status=None).stdout for path in tmp_path.glob("job.*")]
    assert sum("2 calls on 1 thread: free 1, malloc 1." in text for text in others) == 2


@pytest.mark.parametrize("trouble", ["disk", "limit"])
def test_running_out_of_room_leaves_a_prefix_and_an_unharmed_host(trouble, tmp_path):
    squeeze = "ulimit -f 600"
    if trouble == "disk":
        need_root()
        squeeze = f"mount -t tmpfs -o size=300k none {tmp_path}"
    job = f"{build('programs/known.c')} {ROUNDS}"
    script = f'{squeeze}; "$@" trace -o {tmp_path}/t -- {job}; "$@" replay {tmp_path}/t'
    done = run([*["unshare", "-m"] * (trouble == "disk"), "sh", "-ec", script, "sh", *CLI])
    assert "stopped early" in done.stderr
    assert "this is its prefix" in done.stdout


@pytest.mark.parametrize(
    "name", [*CORE, "fork_threads", "other_forks", "endings", "huge_sizes", "thread_churn"]
)
def test_recording_is_harmless_and_replays(name, tmp_path):
    assert record(tmp_path / "t", *command_for(name)).stdout == ""
    assert profile("replay", tmp_path / "t", *ONCE)["complete"]
