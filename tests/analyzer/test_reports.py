"""The formats, diff, and the command line, on recordings."""

import copy
import gzip
import json
import os
import pty
import random
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poireau.commands.main import COMMANDS
from poireau.messages import PoireauError
from poireau.render.export import json_profile, lines, pprof
from poireau.render.html import profile_page
from poireau.render.text import full_report
from poireau.render.text.terminal import Style
from poireau.sources.files import saved
from poireau.sources.files.inputs import Input
from tests.analyzer.test_perf_text import SAVED_AS, event
from tests.support import CLI, TESTS, need, poireau, profile, run, sites_of

HOSTILE = '</script><img onerror=alert(1) src=x>\x1b[2J;"[/red]'
SAVED = TESTS / "data/formats/profile-1.json"


def recording(leaked=60, leak="lose_reply", offset=0):
    size, origin = 10**6, (16384, 99)
    table = [
        event("malloc", n + 1, n, 3 * size, *origin, time=0, frames=["table", "main"])
        for n in range(30)
    ]
    leaks = [
        event(
            "malloc",
            100 + n,
            n,
            size,
            *origin,
            time=(n + 1) * 3600 / leaked,
            frames=["xmalloc", leak, "main"],
        )
        for n in range(leaked)
    ]
    brief = [
        event("malloc", 9999, 1, size, *origin, time=0, frames=["brief"]),
        event("free", 9999, 1, size, *origin, time=2),
    ]
    return "".join(table + brief + leaks).replace("+0x9", f"+{9 + offset:#x}")


@pytest.fixture
def saved_profile(tmp_path):
    poireau("report", "-o", tmp_path / "heap.json", input=recording())
    return tmp_path / "heap.json"


def in_terminal(*words, columns, **variables):
    ours, theirs = pty.openpty()
    environment = os.environ | {"COLUMNS": str(columns), "TERM": "xterm"} | variables
    subprocess.run([*CLI, *words], stdout=theirs, env=environment, check=True)
    return os.read(ours, 65536).decode()


def test_text_opens_with_the_verdict():
    report = poireau(input=recording()).stdout
    assert report.startswith(
        "1 site is growing: lose_reply (demo) holds 57 MiB (57 to 57) "
        "and has been growing for 59 min, by 57 MiB an hour.\n"
    )
    assert report.index("> table") < report.index("> lose_reply")
    assert "could have gone unseen" in report
    assert "0 lost events, 0 unparsed lines" in report
    assert "\x1b" not in report


def test_a_leak_whose_load_has_stopped_is_not_passed_over():
    late = event("free", 1, 1, 9, 16384, 99, time=5000)
    opening = poireau(input=recording(leaked=200) + late).stdout.splitlines()[0]
    assert "lose_reply" in opening
    assert opening.endswith("look again under load.")


def test_new_blocks_that_may_be_replacing_unseen_ones_are_not_called_growth():
    old = "".join(event("free", 5000 + n, n, 10**6, 16384, 99, time=3600) for n in range(150))
    assert poireau(input=recording() + old).stdout.startswith(
        "No site is clearly growing, but one may be: lose_reply"
    )


def test_text_fits_a_terminal_and_has_colour_only_there(tmp_path):
    (path := tmp_path / "text").write_text(recording(leak="very::" * 40 + "long"))
    assert "\x1b[" in in_terminal(path, columns=60)
    plain = in_terminal(path, columns=60, NO_COLOR="1")
    assert "\x1b" not in plain
    assert max(map(len, plain.splitlines())) <= 60


@pytest.mark.parametrize("form", ["text", "samples", "folded"])
def test_a_hostile_name_stays_text(form):
    output = poireau("--format", form, input=recording(leak=HOSTILE)).stdout
    assert "\x1b" not in output
    assert "<img onerror=alert(1) src=x>\\x1b[2J" in output


def test_a_closed_pipe_is_quiet(saved_profile):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*CLI, saved_profile], stdout=writer, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_views():
    allocated = profile("report", "--view", "allocated", input=recording())
    assert allocated["samples"] == 91
    assert sites_of(allocated, "brief")[0]["mean_lifetime_seconds"] == 2
    assert profile("report", "--view", "peak", input=recording())["samples"] == 90


def test_an_ignored_site_is_silent_but_counted(saved_profile, tmp_path):
    (known := tmp_path / "known").write_bytes(b"\xef\xbb\xbf# ours\r\n\r\n^lose_\r\n")
    poireau("report", saved_profile, "--fail-on-growth", status=1)
    report = profile("report", saved_profile, "--ignore-file", known, "--fail-on-growth")
    assert not sites_of(report, "lose_reply")
    assert report["bytes"] == report["ignored_bytes"] + report["sites"][0]["bytes"] == 150 * 10**6
    assert (
        "[ignored] 60000000"
        in poireau(saved_profile, "--ignore", "lose", "--format", "folded").stdout
    )


@pytest.mark.parametrize("form", ["text", "samples", "folded", "html"])
def test_a_saved_profile_renders_as_its_source_did(saved_profile, form):
    def undated(*source, **options):
        report = poireau(*source, "--format", form, **options).stdout
        return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "", report)

    assert undated(saved_profile) == undated(input=recording())


def test_a_saved_profile_can_be_narrowed(saved_profile):
    direct = profile("report", "--min-age", "30m", input=recording())
    assert profile("report", saved_profile, "--min-age", "30m")["sites"] == direct["sites"]
    assert "holds the live view" in poireau(saved_profile, "--view", "peak", status=2).stderr


@pytest.mark.parametrize("how", SAVED_AS)
def test_a_profile_as_people_save_it_reads_like_a_clean_one(how, tmp_path):
    pretty = json.dumps(json.loads(SAVED.read_text()), indent=2).encode()
    (path := tmp_path / "saved").write_bytes(SAVED_AS[how](pretty))
    assert profile("report", path) == profile("report", SAVED)


def test_the_fixed_fields_alone_make_a_profile():
    site = {"frames": [{"function": "f", "file": None}], "samples": 1, "bytes": 5, "growing": None}
    assert "> f" in poireau(input=json.dumps({"format": 1, "bytes": 5, "sites": [site]})).stdout


def places_in(value):
    for key in list(value) if isinstance(value, dict) else range(min(len(value), 2)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


@given(st.data())
def test_a_mangled_profile_renders_or_is_refused(tmp_path_factory, data):
    document = copy.deepcopy(json.loads(SAVED.read_text()))
    places = list(places_in(document))
    odd = st.sampled_from(
        [None, -1, 0, 2**63, 1e308, float("nan"), 1e-320, "\ud800\x1b", [], {}, [None], True]
    )
    for _ in range(3):
        holder, key = places[data.draw(st.integers(0, len(places) - 1))]
        holder[key] = data.draw(odd)
    (path := tmp_path_factory.getbasetemp() / "mangled").write_text(json.dumps(document))
    source = Input(str(path))
    try:
        loaded = saved.load(source)
    except PoireauError as error:
        assert str(path) in str(error)
    else:
        assert full_report.render(loaded, Style(80))
        for render in (
            profile_page.render,
            json_profile.render,
            pprof.render,
            lines.folded,
            lines.samples,
        ):
            assert b"\x1b" not in render(loaded) or render is pprof.render
    source.close()


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('{"format": 2, "sites": []}', "Upgrade Poireau"),
        ('{"format": 1, "sites": [', "not whole JSON"),
        ('{"a": ' * 100_000, "nests too deeply"),
        ('{"format": "1", "sites": []}', "format should be a number"),
        ('{"name": "x"}', "is not a profile"),
        (
            '{"format": 1, "sites": [{"frames": [{"line": "x"}]}]}',
            "sites.frames.line should be a number",
        ),
    ],
    ids=range(6),
)
def test_a_bad_profile_is_refused_with_its_cause(content, complaint):
    assert complaint in poireau(input=content, status=2).stderr


def test_diff_ranks_growth_across_a_rebuild(saved_profile, tmp_path):
    poireau("-o", newer := tmp_path / "new.json", input=recording(leaked=160, offset=32))
    result = profile("diff", saved_profile, newer)
    assert [(site["change_bytes"], site["grew"]) for site in result["sites"]] == [
        (10**8, True),
        (0, False),
    ]
    assert poireau("diff", saved_profile, newer, "--fail-on-growth", status=1).stdout.startswith(
        "1 line grew: lose_reply"
    )
    assert "No line grew" in poireau("diff", newer, saved_profile, "--fail-on-growth").stdout
    poireau("diff", saved_profile, newer, "--fail-on-growth", "--ignore", "lose")


def test_diff_does_not_take_chance_for_growth(tmp_path):
    generator = random.Random(3)
    for name in ("old.json", "new.json"):
        events = (
            event("malloc", n + 1, n, 9, frames=[f"f{generator.randrange(200)}"])
            for n in range(20_000)
        )
        poireau("-o", tmp_path / name, input="".join(events))
    result = profile("diff", tmp_path / "old.json", tmp_path / "new.json", "--fail-on-growth")
    assert any(site["change_bytes_low"] > 0 for site in result["sites"])


def test_go_tool_pprof_reads_the_export(tmp_path):
    need("go")
    poireau("-o", path := tmp_path / "heap.pb.gz", input=recording())
    assert gzip.decompress(path.read_bytes())
    top = run(["go", "tool", "pprof", "-top", "-unit=B", path], timeout=400).stdout
    assert "Type: inuse_space" in top
    assert "of 150000000B total" in top
    assert re.search(r"60000000B .*lose_reply", top)
    raw = run(["go", "tool", "pprof", "-raw", path]).stdout
    assert "PeriodType: space bytes\nPeriod: 16384" in raw
    assert (
        "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes[dflt]" in raw
    )
    assert (
        "of 151000000B total"
        in run(["go", "tool", "pprof", "-top", "-unit=B", "-alloc_space", path]).stdout
    )


def test_a_failed_report_keeps_the_old_file(saved_profile):
    before = saved_profile.read_bytes()
    poireau("-o", saved_profile, input="nothing", status=2)
    assert "also an input" in poireau(saved_profile, "-o", saved_profile, status=2).stderr
    assert saved_profile.read_bytes() == before


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_every_help_has_an_example(command):
    assert re.search(r"examples?:\n.*poireau", poireau(*command.split(), "--help").stdout)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["snapshop", "1"], "Did you mean `poireau snapshot`"),
        (["snapshot", "nginx"], "pgrep"),
        (["snapshot", "999999999"], "no process"),
        (["report", "/no/such"], "Check the path"),
        (["report", "--ignore", "f("], "not a regular expression"),
        (["report", "--min-age", "soon"], "not a duration"),
        (["report", SAVED, "-o", "/no/such/file"], "does not exist"),
        (["report", TESTS], "holds no ledger"),
        (["run"], "no command"),
        (["serve"], "nothing to serve"),
    ],
)
def test_a_mistake_gets_one_clear_line(words, complaint):
    done = poireau(*words, status=2)
    assert complaint in done.stderr
    assert done.stderr.count("\n") == 1
