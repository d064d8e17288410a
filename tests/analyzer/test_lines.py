"""The line to look at: in one profile, between two, and on one screen."""

import pytest

from poireau.analysis import blame
from poireau.analysis.diff import compare
from poireau.model.estimates import Estimate
from poireau.model.profile import BlindSpot, Finding, Gain, ProcessSummary, Profile, Site
from poireau.model.stacks import Frame
from poireau.render import answer, headline
from poireau.render.text import one_screen
from poireau.render.text.terminal import Style

MIB = 2**20
STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"


@pytest.mark.parametrize(
    ("function", "is_users"),
    [
        (f"Journal<{STRING} >::record({STRING} const&)", True),
        (f"{STRING} shop::name<int>(int)", True),
        ("std::vector<int, std::allocator<int> > (anonymous namespace)::rows<int>()", True),
        ("Cart::operator<<(std::ostream&)", True),
        ("core::Engine::start()", True),
        ("void std::vector<Cart, std::allocator<Cart> >::_M_realloc_insert<Cart>(Cart&&)", False),
        ("Cart* __gnu_cxx::make<Cart>()", False),
    ],
)
def test_a_function_is_judged_by_its_own_namespace(function, is_users):
    frames = (Frame(function, "/src/a.cc", 1), Frame("caller", "/src/a.cc", 2))
    assert blame.lead(frames) == (0 if is_users else 1)


def test_a_linked_in_allocator_gives_way_to_its_caller_with_a_caveat():
    names = "os_pages_map", "helper", "extent_grow_retained", "inner", "je_malloc", "zmalloc", "set"
    frames = tuple(Frame(name, "a.c", 1) for name in names)
    assert blame.lead_frame(frames).name == "set"
    finding = Finding(exactly(MIB), lead=frames[-1], growing=True, sites=(0,))
    report = Profile(exactly(MIB), sites=[Site(frames, exactly(MIB))], findings=[finding])
    assert "for a pool (je_malloc)" in headline.text(report)


def exactly(size, error=0):
    return Estimate(100, size, size, size - error, size + error, 100)


def heap(build, *sites):
    """Each site is a line of `serve`, a caller, a size and an error."""
    listed = [
        Site((Frame("serve", "a.c", line, "/a", build), Frame(caller, "a.c", 1)), exactly(*size))
        for line, caller, *size in sites
    ]
    return Profile(exactly(sum(site.estimate.bytes for site in listed)), sites=listed)


def grown(old, new):
    return [(change.lead_frame.line, change.bytes) for change in compare(old, new).grown]


@pytest.mark.parametrize(("build", "shift"), [("one", 0), ("two", 0), ("two", 2), ("two", 30)])
def test_diff_tells_two_lines_of_one_function_apart_even_when_they_move(build, shift):
    old = heap("one", (10, "main", 90 * MIB), (12, "main", MIB))
    new = heap(build, (10 + shift, "main", 90 * MIB), (12 + shift, "main", 9 * MIB))
    assert grown(old, new) == [(12 + shift, 8 * MIB)]


def test_diff_blames_a_line_that_a_rebuild_has_added():
    old = heap("one", (10, "main", 90 * MIB))
    new = heap("two", (10, "main", 7 * MIB), (13, "main", 90 * MIB))
    assert grown(old, new) == [(10, 7 * MIB)]


def test_diff_adds_up_a_line_that_grows_through_many_callers():
    old, new = (
        heap("one", *((10, f"f{n}", size, size) for n in range(400))) for size in (9000, 36000)
    )
    assert not any(change.grew for change in compare(old, new).changes)
    assert grown(old, new) == [(10, 400 * 27000)]


def test_a_crowded_report_still_takes_one_screen_and_ends_with_the_next_step():
    frames = tuple(Frame(f"{'very_long_' * 20}{n}", "/src/cart.cc", n + 1) for n in range(40))
    sites = [Site(frames[n:], exactly(MIB), growing=True) for n in range(30)]
    report = Profile(
        exactly(30 * MIB),
        sites=sites,
        findings=[
            Finding(
                site.estimate,
                lead=site.frames[0],
                growing=True,
                growth_bytes_per_second=9e5,
                growing_for_seconds=10.0**n,
                sites=(n,),
            )
            for n, site in enumerate(sites[:8])
        ],
        processes=[ProcessSummary(exactly(MIB), pid, "host", "running") for pid in range(1, 50)],
        blind_spots=[BlindSpot("late", f"Not seen: {n}." + " word" * 40) for n in range(9)],
    )
    lines = one_screen.render(report, Style()).decode().splitlines()
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 100
    text = " ".join(lines)
    assert "Next: `poireau why 1`" in text
    assert "(cart.cc:2)" in text
    assert " an hour" not in text and " a second" in text


@pytest.mark.parametrize(("module", "expected"), [("/bin/server", 2), ("/lib/libre.so.1", 0)])
def test_an_archive_without_lines_gives_way_to_the_code_that_calls_it(module, expected):
    inner = (Frame(name, module=module) for name in ("re_compile", "regcomp"))
    own = (Frame(name, "server.c", 7, module="/bin/server") for name in ("match", "main"))
    assert blame.lead((*inner, *own)) == expected


def test_every_container_that_grew_is_named():
    gains = [Gain(f"shop.{name}", True, 900, 300, 4.0) for name in "ABCDE"]
    profile = Profile(Estimate(), rss_growth_bytes_per_second=1e6, gains=gains)
    text = " ".join(answer.explanation(profile))
    assert all(gain.name in text for gain in gains)
