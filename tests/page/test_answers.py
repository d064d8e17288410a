"""What each kind of page says first, and its pictures."""

import os
import re
import time

import pytest

from poireau.analysis import diff
from poireau.model import retention
from poireau.model.breakdown import Details, NamedRegion, Parts
from poireau.model.estimates import Estimate
from poireau.model.limits import Limit
from poireau.model.profile import BlindSpot, FaultSummary, HeapProfile, NamedHolder
from poireau.model.stacks import Frame
from poireau.render import findings
from poireau.render.export import json_profile
from poireau.render.html import diff_page
from poireau.render.text.full_report import MEMORY_ONLY
from poireau.replay import render as replay_render
from poireau.replay.results import Moment, Replay, Trial
from poireau.units import MIB
from tests.analyzer.test_reports import recording
from tests.analyzer.test_timeline import spike
from tests.page.pages import box, boxes, leak, profile_of, rows, shop, site, style, texts
from tests.support import poireau

pytestmark = pytest.mark.xdist_group("browser")
HOSTILE = "</script><!--<script><img onerror=alert(1) src=x>`"


def from_perf(text, *options):
    return poireau("--format", "html", *options, input=text).stdout


def values_at(plot, share):
    """What the chart says under the pointer, at that share of its time."""
    first, last = (float(plot.locator("line").first.get_attribute(x)) for x in ("x1", "x2"))
    plot.hover(position={"x": first + share * (last - first), "y": 100})
    return plot.locator(".tip p").all_text_contents()


def test_a_page_from_perf_text_draws_the_leak_on_round_axes(show):
    page = show(from_perf(recording()))
    assert page.inner_text("h1").startswith("demo (pid 7) was growing by")
    assert page.inner_text(".strong").startswith("lose_reply")
    process, host, moment = texts(page, "#about p")
    assert (process, host) == ("demo (pid 7)", f"read on {os.uname().nodename}")
    assert moment.startswith(time.strftime("%Y-"))
    assert texts(page, "#pictures .size") == ["0", "50 MiB", "100 MiB", "150 MiB"]
    assert texts(page, "#pictures .time")[:3] == ["0", "5 min", "10 min"]
    assert page.locator(".spark").count() == 2
    page.click(".row")
    assert texts(page, ".opened .size") == ["0", "20 MiB", "40 MiB", "60 MiB"]
    assert values_at(page.locator(".opened .plot"), 0.999) == ["0", "live57 MiB"]


def test_a_spike_is_drawn_and_the_peak_view_has_the_whole_time(show):
    page = show(from_perf(spike(100), "--view", "peak"))
    assert values_at(page.locator(".plot"), 0.55)[-1] == "live heap305 MiB"
    assert values_at(page.locator(".plot"), 0.2)[-1] == "live heap19 MiB"
    assert "Observed for17 min" in texts(page, ".figures div")


def test_a_hostile_name_is_shown_as_text(show):
    profile = profile_of(leak(9, Frame(HOSTILE, HOSTILE.replace("/", ""), 1, language=HOSTILE)))
    profile.host = profile.processes[0].name = HOSTILE
    profile.memory = Parts(heap=MIB)
    profile.memory_details = Details([NamedRegion("heap", HOSTILE, MIB)])
    page = show(profile)
    page.click(".row")
    for selector in ("title", "h1", ".strong", "#about", ".parts", "#flame", ".row", ".stack"):
        assert HOSTILE in page.text_content(selector)
    assert page.locator("img").count() == 0


def test_a_command_is_set_apart_wherever_it_stands(show):
    profile = profile_of(occasion=MEMORY_ONLY, memory=Parts(heap=MIB), memory_details=Details())
    profile.memory_cause = "Run `poireau attach 77`."
    page = show(profile)
    assert "poireau attach 77" in texts(page, "section code")
    assert "`" not in page.inner_text("main")
    profile = shop()
    profile.sites[1].holding = retention.total([retention.unknown("try `--pause`")] * 40)
    page = show(profile)
    page.click(".row")
    assert texts(page, ".holding code") == ["--pause"]
    assert "`" not in page.inner_text("main")


def test_the_answer_runs_from_the_process_to_the_next_step(show):
    profile = shop()
    profile.rss_bytes, profile.limit = 200 * MIB, Limit("/shop", 800 * MIB, 200 * MIB)
    profile.growing[0].holder = NamedHolder("shop.SESSIONS", is_filled_by_lead=True)
    assert texts(show(profile), "section :is(h1, p)")[:4] == [
        "shop (pid 77) is growing by 1.0 MiB a second.",
        "RSS is 200 MiB; its 800 MiB limit is 10 min away.",
        "shop.SESSIONS holds 30 MiB (29 to 31). It is filled by lose_reply (app.c:7).",
        "Next: Bound or expire shop.SESSIONS.",
    ]


@pytest.mark.parametrize(
    ("own", "words"),
    [
        (160 * MIB, "the Java heap's 160 MiB limit is at most 2.0 min away"),
        (4000 * MIB, "its 800 MiB limit is 10 min away"),
        (None, "its 800 MiB limit is 10 min away; a heap's own limit may come sooner"),
    ],
)
def test_the_nearest_limit_is_given(own, words):
    profile = shop()
    profile.rss_bytes, profile.limit = 200 * MIB, Limit("/shop", 800 * MIB, 200 * MIB)
    profile.growing[0].kind = "java"
    profile.heaps = [HeapProfile(Estimate(bytes=40 * MIB), "java", limit_bytes=own)]
    assert findings.about_rss(profile) == [f"RSS is 200 MiB; {words}."]


def test_each_name_has_one_figure_and_a_gap_between_them_has_a_reason(show):
    parts = Parts(heap=10 * MIB, allocator_free=145 * MIB)
    fields = {"memory": parts, "memory_details": Details(), "rss_bytes": 150 * MIB}
    page = show(profile_of(site(9, "cache"), peak_bytes=10 * MIB, **fields))
    assert re.findall(r"RSS\W+(?:is )?(\d+) MiB", page.inner_text("main")) == ["155"] * 3
    assert page.inner_text("#figures p").endswith("largest part: free in the allocator.")
    assert texts(show(profile_of(site(140, "cache"), **fields)), "#figures p") == []
    unsampled = profile_of(**fields)
    unsampled.estimate = Estimate(0, 0, 0, 0, 96 * MIB, 0)
    assert texts(show(unsampled), ".figures dt") == ["RSS"]


def test_a_diff_of_mappings_gives_their_change_and_not_the_heaps(show):
    old, new = (profile_of(site(5, "table"), mappings=[site(n, "map_segment")]) for n in (9, 150))
    old.memory, new.memory = Parts(mappings=9 * MIB), Parts(mappings=150 * MIB)
    page = show(diff_page.render(diff.compare(old, new)).decode())
    assert "by 141 MiB" in page.inner_text("h1")
    assert texts(page, ".figures :is(dt, dt + dd)") == ["Mappings", "+141 MiB", "RSS", "+141 MiB"]


def test_only_health_is_green(show):
    def colours(*sites, **fields):
        sections = show(profile_of(*sites, **fields)).locator("section").all()
        return [style(section, "borderLeftColor") for section in sections]

    well = site(9, "cache")
    [green], [red] = colours(well), colours(leak(9, "lose"))
    [amber] = colours(site(9, "cache", verdict="too few samples", growing=None))
    assert len({green, red, amber}) == 3
    assert colours() == colours(well, blind_spots=[BlindSpot("late", "Not seen.")]) == [amber]
    fault, verdict = colours(well, faults=[FaultSummary("use-after-free")])
    assert (fault, verdict != green) == (red, True)


def test_rss_by_part_has_bars_on_a_round_axis(show):
    parts = Parts(heap=30 * MIB, allocator_free=120 * MIB, returnable=100 * MIB)
    page = show(profile_of(memory=parts, memory_details=Details(), occasion=MEMORY_ONLY))
    assert page.inner_text("h1").startswith("The largest part, 120 MiB of 150 MiB")
    assert texts(page, ".ticks span") == ["0", "50", "100", "150 MiB"]
    track = page.locator(".track").first
    assert track.get_attribute("title") == "free in the allocator: 120 MiB"
    widths = [each.bounding_box()["width"] for each in (track.locator("i"), track)]
    assert widths[0] == pytest.approx(0.8 * widths[1], abs=1)
    assert page.is_hidden("#explorer")


def test_what_holds_a_finding_stands_in_its_row(show):
    profile = shop()
    assert show(profile).inner_text("section code") == "poireau why 77"
    profile.sites[1].holding = retention.total([retention.LOST] * 40)
    page = show(profile)
    assert texts(page, ".holding") == ["Lost, since nothing reaches any of its 40 samples."]
    assert "30 MiB lost" in page.inner_text("section")


def test_a_diff_colours_what_grew_and_what_shrank(show, tmp_path):
    same = site(500, "table", "main")
    old = profile_of(same, site(10, "lose", "main"), site(20, "gone", "main"), host="old")
    new = profile_of(same, site(90, "lose", "main"), host="new")
    for name, profile in (("old", old), ("new", new)):
        (tmp_path / name).write_bytes(json_profile.render(profile))
    poireau("diff", "old", "new", "-o", "diff.html", cwd=tmp_path)
    page = show((tmp_path / "diff.html").read_text())
    assert page.inner_text("h1") == "1 line grew: lose (app.c:7), by 80 MiB."
    assert texts(page, "#about p")[1] == "after: shop (pid 77), on new"
    assert dict(zip(rows(page), texts(page, ".row .verdict"), strict=True)) == {
        "lose": "grew",
        "gone": "shrank",
        "table": "unchanged",
    }
    assert boxes(page) == ["all", "main", "lose", "gone"]
    page.get_by_role("button", name="By size").click()
    assert boxes(page) == ["all", "main", "table", "lose", "gone"]

    def redness(name):
        red, _, blue = re.findall(r"[\d.]+", style(box(page, name), "backgroundColor"))
        return float(red) - float(blue)

    assert redness("lose") > 0.2 > abs(redness("table")) > -0.2 > redness("gone")


def test_a_replay_is_drawn_along_the_trace_with_a_colour_for_each_line(show):
    def trial(n):
        history = [Moment(step / 10, (n + 1) * step * MIB, MIB) for step in range(11)]
        return Trial(f"allocator{n}", "", 1, 1, 1, 10 * (n + 1) * MIB, MIB, history)

    replay = Replay(9, {}, 1, MIB, 0, True, [], [trial(n) for n in range(10)])
    page = show(replay_render.as_html(replay, "shop.trace").decode())
    assert len({style(path, "color") for path in page.locator(".plot path").all()}) == 11
    assert texts(page, ".axis") == ["Share of the trace replayed"]
    assert texts(page, ".time")[:3] == ["0%", "25%", "50%"]
    assert values_at(page.locator(".plot"), 0.5)[:2] == ["50.0%", "allocator05.0 MiB"]
    assert texts(page, "#about p")[0] == "a replay of shop.trace"
