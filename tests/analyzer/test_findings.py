"""Verdicts and findings, from events whose truth is known."""

import random
import re
from math import expm1
from types import SimpleNamespace

import pytest

from poireau.analysis import blame, filters
from poireau.analysis.diff import compare
from poireau.analysis.grouping import Selection
from poireau.analysis.growth import verdicts
from poireau.analysis.growth.series import Births, LiveSeries, Track, Window
from poireau.analysis.summary import summarize
from poireau.model.estimates import Amount
from poireau.model.events import Birth, Release, Turnover
from poireau.model.history import Span
from poireau.model.process import Source
from poireau.model.stacks import Frame
from poireau.model.store import Store
from poireau.render import findings
from poireau.render.export import metrics
from poireau.render.text import full_report
from poireau.render.text.terminal import Style

HOUR, DAY, MIB, PERIOD = 3600, 86400, 2**20, 2**16
MONTH = 30 * DAY


def own(*names):
    return tuple(Frame(name, "host.c", len(name), "/host") for name in names)


def foreign(*names):
    return tuple(Frame(name, module="/lib/libz.so.1", address=9 + len(name)) for name in names)


class Life:
    """One process, as perf would report it."""

    def __init__(self, seed=0):
        self.random, self.events = random.Random(seed), []

    def block(self, frames, size, born, freed=None):
        if self.random.random() < (chance := -expm1(-size / PERIOD)):
            identifier = len(self.events) + 1
            self.events.append((born, identifier, size, size / chance, frames))
            if freed is not None:
                self.events.append((freed, identifier, size, None, frames))

    def stream(self, frames, count, start, end, lifetime=None, size=MIB):
        for n in range(count):
            born = start + (end - start) * (n + self.random.random()) / count
            self.block(frames, size, born, lifetime and born + lifetime)
        return self

    def look(self, now, **selection):
        heap = Store()
        process = heap.process(1, 1, "host", PERIOD, "recorded")
        heap.advance(0)
        for time, identifier, size, weight, frames in sorted(self.events, key=lambda e: e[:2]):
            stack = heap.stacks.get(frames)
            birth = Birth(identifier, 0, size, weight, time, None, stack, PERIOD)
            death = Release(identifier, 0, size, False, time, None, stack)
            heap.apply([(process, birth if weight else death)] if time <= now else [])
        heap.advance(now)
        return summarize(heap, Selection(**selection), lambda stacks: {s: s for s in stacks})


def leads(profile):
    return [finding.lead.name for finding in profile.growing]


def family(now, *members):
    """Each member is a life, its start, and its end or None."""
    heap = Store()
    for pid, (life, started, ended) in enumerate(members, 1):
        process = heap.process(pid, pid, "host", PERIOD, "running")
        process.started, process.source = started, Source(is_complete=True, as_of=now)
        for time, identifier, size, weight, frames in life.events:
            stack = heap.stacks.get(frames)
            heap.apply([(process, Birth(identifier, 0, size, weight, time, None, stack, PERIOD))])
        if ended:
            heap.end(process, "killed", ended)
    return summarize(heap, Selection(), lambda stacks: {stack: stack for stack in stacks})


def test_a_killed_leaker_keeps_its_rate_beside_a_healthy_process():
    site = own("handle", "main")
    leaker, healthy = Life().stream(site, 100, 0, 100), Life().stream(site, 20, 0, 2)
    [finding] = family(120, (leaker, 0, 100), (healthy, 0, None)).growing
    assert finding.growth_bytes_per_second == pytest.approx(MIB, rel=0.25)
    assert finding.growing_for_seconds <= 100


def test_a_restarted_leaker_is_not_added_to_its_dead_self():
    site = own("handle", "main")
    dead, living = Life().stream(site, 100, 0, 100), Life().stream(site, 40, 100, 140)
    [finding] = family(140, (dead, 0, 100), (living, 100, None)).growing
    assert finding.growth_bytes_per_second == pytest.approx(MIB, rel=0.1)


def test_a_young_worker_that_gains_is_never_called_steady():
    site = own("handle", "main")
    old, young = Life().stream(site, 100, 0, 10), Life().stream(site, 40, 960, 1000)
    [finding] = family(1000, (old, 0, None), (young, 960, None)).findings
    assert finding.growing is None


def test_a_month_fine_and_a_day_leaking_says_since_when():
    site = own("handle", "main")
    life = Life().stream(site, 3000, 0, 60).stream(site, 5000, 0, MONTH, lifetime=HOUR)
    profile = life.stream(site, 26 * 40, MONTH - 26 * HOUR, MONTH).look(MONTH)
    [finding] = profile.growing
    assert finding.growing_for_seconds == pytest.approx(26 * HOUR, rel=0.02)
    assert finding.growth_bytes_per_second == pytest.approx(40 * MIB / HOUR, rel=0.03)
    assert re.search(r"growing for 26 h, by (39|40|41) MiB an hour\.$", findings.verdict(profile))
    assert finding.history[-1] == (0, finding.estimate.bytes)
    before = [level.bytes for level in finding.history if level.seconds_ago > 2 * DAY]
    assert before == pytest.approx([3007 * MIB] * len(before), rel=0.01)


def doubling(life, frames, last):
    for n in range(8):
        life.block(frames, MIB << n, last * 2 ** (n - 7), last * 2 ** (n - 6) if n < 7 else None)
    return life


@pytest.mark.parametrize(("now", "growing"), [(1.01, True), (1.99, True), (6, False)])
def test_a_vector_is_growing_until_its_next_doubling_is_overdue(now, growing):
    [finding] = doubling(Life(), own("append"), DAY).look(now * DAY).findings
    assert finding.growing is growing
    assert finding.growth_bytes_per_second == pytest.approx(growing * 64 * MIB / DAY, rel=0.3)


def test_the_headline_leads_with_what_matters_most():
    life = doubling(Life(), own("append"), 0.8 * DAY).stream(own("drip"), 28, 0, DAY, size=MIB // 4)
    assert leads(life.look(DAY)) == ["append", "drip"]


@pytest.mark.parametrize(("days", "growing"), [(9.9, True), (20, False)])
def test_daily_steps_count_until_one_is_overdue(days, growing):
    life = Life()
    for day in range(10):
        life.stream(own("rotate"), 20, day * DAY, day * DAY + 60)
    assert life.look(days * DAY).findings[0].growing is growing


def test_a_nightly_batch_is_not_growing_even_as_it_fills():
    life = Life()
    for day in range(10):
        for n in range(200):
            life.block(own("batch"), MIB, day * DAY + 18 * n, day * DAY + HOUR + 1)
    assert life.look(9 * DAY + 3500).findings[0].growing is False


def test_a_spurt_that_is_too_young_to_judge_is_not_called_healthy():
    profile = Life().stream(own("load"), 200, MONTH - 60, MONTH).look(MONTH)
    assert (profile.findings[0].verdict, profile.findings[0].growing) == ("recent", None)
    assert "one may be" in findings.verdict(profile)


def test_one_leak_over_many_stacks_is_one_finding_everywhere():
    life = Life()
    for n in range(64):
        life.stream(own("leak", f"path{n}"), 1, n * HOUR, (n + 1) * HOUR, size=PERIOD * 3)
    profile = life.look(64 * HOUR)
    assert leads(profile) == ["leak"]
    assert not any(site.growing for site in profile.sites)
    assert len(profile.findings[0].sites) == len(profile.sites) > 50
    assert b"poireau_growing_sites 1.0" in metrics.render(profile, 20)
    assert b"one of several stacks that grow together" in full_report.render(profile, Style())
    assert not filters.ignore(profile, [re.compile("leak")]).findings
    assert leads(filters.ignore(profile, [re.compile("path1$")])) == ["leak"]


def test_a_wrapper_that_others_use_harmlessly_is_not_blamed():
    life = Life().stream(own("grab", "get", "load_table"), 500, 0, 60)
    life.stream(own("grab", "get", "cache"), 2000, 0, DAY, lifetime=HOUR)
    profile = life.stream(own("grab", "get", "forget"), 50, 0, DAY).look(DAY)
    assert leads(profile) == ["forget"]
    assert profile.growing[0].estimate.samples == 50


def test_one_call_into_a_library_is_one_finding_but_two_of_ones_own_are_two():
    life = Life()
    for inner in ("window", "prev", "pending"):
        life.stream(foreign(inner, "deflateInit", "entry") + own("serve"), 30, 0, DAY)
    for name in ("first", "second"):
        life.stream(own(name, "serve"), 20, 0, DAY)
    assert sorted(leads(life.look(DAY))) == ["deflateInit", "first", "second"]


def test_the_frame_to_look_at_has_a_name_if_a_near_caller_has():
    nameless = Frame(module="/lib/libz.so.1", address=0xBDC5)
    assert blame.title((nameless, nameless, Frame("Java_inflate"))) == "Java_inflate"


def test_a_cache_that_moves_to_another_stack_is_not_growing():
    life = Life()
    for n in range(100):
        life.block(own("put", "interpreted"), MIB, n / 10, DAY * (1 + n / 100))
    profile = life.stream(own("put", "compiled"), 100, DAY, 2 * DAY).look(2 * DAY)
    assert not profile.growing
    assert not any(site.growing for site in profile.sites)


def test_a_finding_that_one_small_stack_proves_has_the_rate_of_all():
    life = Life().stream(own("put", "rare"), 100, 0, HOUR)
    life.stream(own("put", "usual"), 900, 0, HOUR)
    life.stream(own("put", "usual"), 300, 0, HOUR / 4, lifetime=0.7 * HOUR)
    [finding] = life.look(HOUR).growing
    assert 600 * MIB < finding.growth_bytes_per_second * HOUR < 1200 * MIB


def test_the_bound_covers_a_leak_too_slow_to_find_and_is_tight_for_none():
    def look(seed, leaked):
        life = Life(seed).stream(own("table"), 300, 0, 10)
        life.stream(own("request"), 300, 0, DAY, lifetime=600)
        return life.stream(own("leak"), leaked, 0, DAY, size=PERIOD // 16).look(DAY)

    bounds = [look(seed, 96).growth_bytes_per_second_high for seed in range(60)]
    assert sum(bound >= 6 * PERIOD / DAY for bound in bounds) >= 57
    assert findings.verdict(look(0, 0)).startswith(
        "No site is growing. Nothing grows faster than 18 KiB an hour."
    )


@pytest.mark.parametrize("samples", [4, 60])
def test_the_interval_of_a_peak_covers_a_heap_that_only_churns(samples):
    blocks, size = samples * 8, PERIOD // 8
    peaks = [
        Life(seed).stream(own("ring"), blocks * 40, 0, 40, 1, size).look(40, view="peak").estimate
        for seed in range(20)
    ]
    assert min(peak.bytes for peak in peaks) > blocks * size
    assert sum(peak.bytes_low <= 1.01 * blocks * size for peak in peaks) >= 19


def test_two_looks_at_one_process_share_their_errors():
    life = Life().stream(own("keep"), 20000, 0, 100, size=PERIOD // 8)
    life.stream(own("keep"), 160, 101, 200, size=PERIOD // 8)
    change = compare(life.look(100.5), life.look(200)).total
    assert change.grew
    assert 0 < change.low <= 20 * PERIOD <= change.high < 40 * PERIOD


def script(*names):
    return tuple(Frame(name, "/app.js", len(name), language="javascript") for name in names)


CALLEE, CALLER = script("keep", "serve", "loop"), script("serve", "loop")


@pytest.mark.parametrize("inlined_at", [0.3 * HOUR, 0.6 * HOUR, 0.9 * HOUR])
def test_a_leak_stays_one_finding_when_v8_inlines_it(inlined_at):
    early = round(600 * inlined_at / HOUR)
    life = Life().stream(CALLEE, early, 0, inlined_at)
    [finding] = life.stream(CALLER, 600 - early, inlined_at, HOUR).look(HOUR).findings
    assert (finding.lead.name, finding.growing) == ("serve", True)
    assert finding.growing_for_seconds > 0.9 * HOUR


@pytest.mark.parametrize(
    ("count", "start", "end", "named"),
    [(3, 0, 18, "keep"), (60, 0, 1, None), (3, 0, HOUR, None)],
    ids=["forerunner", "set-up", "still called"],
)
def test_a_callee_is_named_if_the_leak_went_through_it_at_first(count, start, end, named):
    life = Life().stream(CALLEE, count, start, end).stream(CALLER, 600, 18, HOUR)
    [finding] = life.look(HOUR).growing
    assert (finding.lead.name, finding.inlined and finding.inlined.name) == ("serve", named)


@pytest.mark.parametrize(
    ("file", "shown"),
    [
        ("/app/node_modules/cache/lib/index.js", "cache/lib/index.js"),
        ("/app/shop/__init__.py", "shop/__init__.py"),
        ("/app/lib/shop.js", "shop.js"),
        ("/index.js", "index.js"),
    ],
)
def test_a_file_whose_name_says_nothing_is_shown_with_its_package(file, shown):
    assert Frame("put", file, 9).label == f"put ({shown}:9)"


def test_the_users_function_still_leads_once_it_is_inlined_in_nodes_own():
    alloc, timer = (Frame(n, f"node:{n}", 1, language="javascript") for n in ("alloc", "timer"))
    life, shown = Life(), (alloc, *script("keep"), timer)
    for n, frames in enumerate((shown, (alloc, timer), shown)):
        life.stream(frames, 200, n * HOUR / 3, (n + 1) * HOUR / 3)
    [finding] = life.look(HOUR).findings
    assert (finding.lead.name, finding.growing) == ("keep", True)


def test_inlining_neither_hides_an_early_callee_nor_makes_churn_a_leak():
    alloc, timer = (Frame(n, f"node:{n}", 1, language="javascript") for n in ("alloc", "timer"))
    shown, hidden = (alloc, *script("keep"), timer), (alloc, timer)
    leak = Life().stream(shown, 3, 0, 20).stream(hidden, 600, 20, HOUR).look(HOUR)
    assert leads(leak) == ["keep"]
    moved, lifetime = 0.8 * HOUR, 0.2 * HOUR
    churn = Life().stream(shown, 800, 0, moved, lifetime=lifetime)
    assert not churn.stream(hidden, 200, moved, HOUR, lifetime=lifetime).look(HOUR).growing


def test_a_javascript_caller_takes_nothing_that_it_did_not_take_over():
    def leaking():
        return Life().stream(CALLEE, 300, 0, HOUR)

    assert leads(leaking().stream(CALLER, 3000, 0, HOUR, lifetime=5).look(HOUR)) == ["keep"]
    assert sorted(leads(leaking().stream(CALLER, 300, 0, HOUR).look(HOUR))) == ["keep", "serve"]
    cache = Life().stream(CALLEE, 300, 0, 60).stream(CALLER, 300, HOUR / 2, HOUR).look(HOUR)
    assert [round(finding.estimate.bytes / MIB) for finding in cache.growing] == [300]


def test_a_caller_does_not_sweep_up_a_warm_up_of_lone_samples():
    life = Life().stream(CALLER, 2, 0, 10)
    for n in range(30):
        life.stream(script(f"compiled_{n}", "serve", "loop"), 1, n * HOUR / 30, (n + 1) * HOUR / 30)
    assert not life.look(HOUR).growing


@pytest.mark.parametrize(
    ("file", "count", "growing"),
    [("node:_http_common", 40, False), ("node:_http_common", 200, True), ("/app.js", 40, True)],
)
def test_the_code_that_v8_compiles_as_it_warms_up_is_no_leak(file, count, growing):
    entry = Frame("parserOnHeadersComplete", file, 71, language="javascript")
    life = Life().stream((entry,), count, 0, 120, size=PERIOD)
    assert bool(life.look(120).growing) == growing


def test_compiled_code_does_not_lend_its_age_to_what_is_in_flight():
    entry = Frame("parserOnHeadersComplete", "node:_http_common", 71, language="javascript")
    life = Life().stream((entry,), 30, 0, 108, size=PERIOD)
    life.stream((*script("serve"), entry), 1000, 0, 108, lifetime=3, size=PERIOD)
    life.stream((*script("serve", "inlined"), entry), 30, 117, 120, size=PERIOD)
    assert not life.look(120).growing


def test_a_new_stack_of_a_line_that_churns_is_no_leak_before_its_first_collection():
    def growing(language):
        before, after = script("send", "serve", "loop"), script("send", "loop")
        before, after = ([f._replace(language=language) for f in each] for each in (before, after))
        life = Life().stream(tuple(before), 1500, 0, HOUR - 60, lifetime=60)
        return life.stream(tuple(after), 50, HOUR - 60, HOUR, lifetime=200).look(HOUR).growing

    assert not growing("javascript")
    assert growing("python")


@pytest.mark.parametrize(("oldest", "word"), [(190, "unclear"), (36, "steady")])
def test_late_news_of_deaths_does_not_make_old_survivors_a_cache(oldest, word):
    times = [190 - oldest * n / 380 for n in range(380, 0, -1)]
    freed = Amount()
    freed.add_similar(1000, 64 * 1000, PERIOD)
    track = Track(
        Store().process(1, 1, "host", PERIOD, "running"),
        Window(190, 190),
        Births(times, [PERIOD] * 380, [PERIOD**2] * 380),
        Turnover(freed, 1000 * 36),
        [SimpleNamespace(freed=[0] * 20 + [freed.bytes], spans=lambda: [Span(0, 0, 0, 0)])],
        is_collected=True,
    )
    assert verdicts.judge(LiveSeries([track])).word == word


def test_the_innermost_callee_is_named_though_it_comes_back_for_a_moment():
    inner = script("store", "keep", "serve", "loop")
    life = Life().stream(inner, 4, 0, 24).stream(CALLEE, 8, 24, 72).stream(CALLER, 600, 72, HOUR)
    [finding] = life.stream(inner, 1, HOUR - 2, HOUR - 1).look(HOUR).growing
    assert finding.inlined.name == "store"
