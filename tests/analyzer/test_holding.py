"""What `why` found is summed up, put into words, saved and read back."""

from poireau.model import reach
from poireau.model.estimates import Amount
from poireau.model.profile import Finding, ProcessSummary, Profile, Site
from poireau.model.reach import Holder, Holding, Root
from poireau.model.stacks import Frame
from poireau.render import holding, json_profile, text
from poireau.render.page import Style
from poireau.sources.files import saved
from poireau.sources.files.inputs import Input

TABLE = Holder(4096, (Frame("rehash", "auth.cc", 90),))
STRAY = Holder(32, (Frame("stray", "auth.cc", 7),))


def held(*through):
    return Holding(roots=(Root("sessions", 1, "global", "auth", through),))


def profile_with(answer, state="running"):
    estimate, lead = Amount(10, 1000, 10000.0, 0.0, 100.0).estimate(1000), Frame("open_session")
    return Profile(
        estimate,
        sites=[Site((lead,), estimate, growing=True, holding=answer)],
        findings=[Finding(estimate, lead=lead, growing=True, sites=(0,))],
        processes=[ProcessSummary(estimate, 77, "auth", state)],
    )


def test_an_answer_is_worded_and_survives_saving(tmp_path):
    parts = [*[held(TABLE)] * 6, held(TABLE, STRAY), reach.LOST, reach.LOST, reach.unknown("of x")]
    profile = profile_with(reach.total(parts))
    assert holding.sentences(profile.findings[0], profile) == [
        "Held by sessions (a global of auth), through a block of 4.0 KiB from rehash (auth.cc:90): "
        "7 of its 10 samples.",
        "Lost, since nothing reaches 2 of its 10 samples.",
        "Unknown for 1 of its 10 samples, because of x.",
    ]
    (path := tmp_path / "why.json").write_bytes(json_profile.render(profile))
    again = saved.load(Input(str(path)))
    assert again.sites[0].holding == profile.sites[0].holding
    assert b"\n   Held by sessions" in text.render(again, Style())
    assert b"poireau why" not in text.render(again, Style())


def test_the_headline_names_the_site_that_loses_most():
    profile = profile_with(reach.total([held()] * 10))
    assert "largest loss" not in holding.summary(profile)
    leak = Site((Frame("parse"),), profile.estimate, holding=reach.total([reach.LOST] * 9))
    profile.sites.append(leak)
    profile.findings[0].sites = (0, 1)
    assert "held by sessions" in holding.summary(profile)
    assert "at site #2, parse: lost, since nothing reaches any" in holding.summary(profile)


def test_the_small_print_warns_of_stale_pointers_if_anything_is_held():
    assert b"A stale pointer" in text.render(profile_with(held()), Style())
    assert b"A stale pointer" not in text.render(profile_with(reach.LOST), Style())


def test_growth_points_to_the_command_while_the_process_runs():
    assert b"`poireau why 77`" in text.render(profile_with(None), Style())
    assert b"poireau why" not in text.render(profile_with(None, "exited"), Style())
    assert b"holding" not in json_profile.render(profile_with(None))
