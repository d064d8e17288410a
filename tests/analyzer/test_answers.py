"""What the answer leads with, when the memory that grows is not plainly one line's."""

from types import SimpleNamespace

import pytest

from poireau.analysis import blame, collected, double_counts, holders
from poireau.analysis.candidates import Candidate, Member
from poireau.analysis.growth import trends
from poireau.analysis.sites import Group
from poireau.model.estimates import Amount
from poireau.model.profile import BlindSpot, Finding, ProcessSummary, Profile, Site
from poireau.model.retention import Holder, Root
from poireau.model.stacks import Frame, Stack
from poireau.render import answer
from poireau.render.text import one_screen
from poireau.render.text.terminal import Style
from poireau.runtimes.java import Java
from poireau.units import MIB


def amount(size, samples=100):
    found = Amount()
    found.add_similar(samples, 64 * samples, size / samples)
    return found


def finding(lead, size, kind="go", verdict=trends.UNKNOWN):
    grows = verdict == trends.GROWING
    estimate = amount(size).estimate(1024)
    return Finding(estimate, kind, lead, None, verdict, grows or None, 1000.0 * grows)


def profile_of(*findings, **more):
    estimate = amount(MIB).estimate(1024)
    running = [ProcessSummary(estimate, 77, "shop", "running")]
    return Profile(estimate, findings=list(findings), processes=running, **more)


def in_go(function, line):
    return Frame(function, "/src/a.go", line, language="go")


@pytest.mark.parametrize(
    "frame", [Frame("x_cgo_mmap", module="/shop"), Frame(module="/shop", address=9, runtime="go")]
)
def test_gos_mappings_stand_for_its_heap_until_a_line_grows(frame):
    def left(profile):
        groups = [Group(Stack((frame,))), Group(Stack((Frame("map_file"), Frame("main"))))]
        kept = double_counts.without_heaps(groups, [SimpleNamespace(heaps={"go": None})], profile)
        return [group.stack.frames[0].function for group in kept]

    assert left(profile_of()) == ["Go's heap", "map_file"]
    leak = finding(in_go("main.keep", 3), MIB, verdict=trends.GROWING)
    assert left(profile_of(leak)) == ["map_file"]


@pytest.mark.parametrize(
    ("lead", "kind"), [(Frame("Go's heap"), "mapping"), (in_go("bufio.NewWriterSize", 9), "go")]
)
def test_growth_with_none_of_the_users_code_points_to_their_largest_line(lead, kind):
    profile = profile_of(
        finding(lead, 90 * MIB, kind, trends.GROWING),
        finding(in_go("runtime.malg", 1), 40 * MIB),
        finding(in_go("main.render", 7), 2 * MIB),
        finding(in_go("main.keep", 3), 30 * MIB),
    )
    assert "main.keep (a.go:3) with 30 MiB, main.render" in " ".join(answer.explanation(profile))
    assert answer.next_step(profile).startswith("Look at main.keep (a.go:3)")


@pytest.mark.parametrize(("rate", "words"), [(4e5, "which may be garbage"), (0, "RSS is 90 MiB.")])
def test_rss_neither_convicts_nor_clears_a_heap_that_awaits_a_collection(rate, words):
    profile = profile_of(
        rss_bytes=90 * MIB,
        rss_growth_bytes_per_second=rate,
        rss_watched_seconds=10,
        blind_spots=[BlindSpot("unsettled", "Cannot tell yet.")],
    )
    opening = " ".join(answer.opening(profile))
    assert opening.startswith("shop (pid 77): cannot rule out a leak.")
    assert words in opening


@pytest.mark.parametrize(("samples", "first"), [(500, "new_order"), (1, "copy_name")])
def test_the_line_of_many_growing_blocks_leads_that_of_their_parts(samples, first, monkeypatch):
    def candidate(function, held):
        group = Group(Stack((Frame(function),)), amount=held)
        return Candidate([Member(group, 0)], trends.Verdict(trends.GROWING, True, 1.0), None)

    ranked = [candidate("copy_name", amount(9 * MIB)), candidate("new_order", amount(MIB, samples))]
    root = Root("orders", 1, through=(Holder(232, (Frame("new_order"),)),))
    monkeypatch.setattr(holders, "_weighed_roots", lambda _: [(root, 8 * MIB)])
    assert holders.owner_first(ranked)[0].members[0].frames[0].function == first


def test_an_extension_answers_for_what_it_gets_from_another():
    def native(*pairs):
        frames = [Frame(function, module=f"/lib/{module}") for function, module in pairs]
        return blame.native((*frames, Frame("f", "a.py", 1, language="python"))).function

    arrays, medians = "arrays.cpython-311-x86_64-linux-gnu.so", "medians.abi3.so"
    assert native(("new_array", arrays), ("ravel", medians), ("median", medians)) == "ravel"
    assert native(("deflateInit2_", "libz.so.1"), ("compress", medians)) == "deflateInit2_"


def test_a_protobuf_string_is_no_pool():
    setter = Frame("google::protobuf::internal::ArenaStringPtr::Set(std::string const&)")
    frames = (setter, Frame("Order::Order()", "order.pb.cc", 9), Frame("main"))
    assert (blame.pool(frames), blame.lead(frames)) == (None, 1)
    assert blame.pool((Frame("google::protobuf::Arena::Allocate(unsigned long)"), *frames))


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("App.shop > com.acme.Shop.orders", "com.acme.Shop.orders"),
        ("A.b > B.cache > com.google.C.d > com.google.D.e", "B.cache > com.google.D.e"),
        ("org.apache.A.b > org.apache.B.c", "org.apache.B.c"),
        ("thread main", "thread main"),
    ],
)
def test_a_java_holder_is_the_last_field_after_the_last_of_the_users(path, name):
    assert Java().holder_name(path) == name


def test_a_narrow_column_keeps_the_functions_own_name():
    lead = Frame("outer::" * 20 + "make_order(int, char const*)", "shop.cc", 7)
    profile = profile_of(finding(lead, MIB, "malloc", trends.GROWING))
    assert b"outer::make_order (shop.cc:7)\n" in one_screen.render(profile, Style())


@pytest.mark.parametrize(("module", "is_pool"), [("libruby.so.3.1", True), ("libdb.so", False)])
def test_what_ruby_maps_for_itself_is_a_pool(module, is_pool):
    line = Frame("wait", "/srv/timers.rb", 34, language="ruby")
    found = finding(line, MIB, "mapping", trends.GROWING)
    found.stacks, frames = (0,), (Frame(module=f"/lib/{module}", address=9), line)
    profile = profile_of(found, mappings=[Site(frames, found.estimate)])
    assert ("Ruby's pages of objects" in " ".join(answer.explanation(profile))) == is_pool


@pytest.mark.parametrize(("size", "grows"), [(3 * MIB, None), (30 * MIB, True)])
def test_a_jvm_that_loads_its_first_classes_is_not_called_growing(size, grows):
    frame = Frame("metaspace::Metachunk::commit()", module="/jdk/libjvm.so")
    group = Group(Stack((frame,)), amount=amount(size))
    found = Candidate([Member(group, 0)], trends.Verdict(trends.GROWING, True, 1.0), None)
    collected.discount_tables([found], ())
    assert found.verdict.growing is grows
