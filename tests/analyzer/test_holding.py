"""What `why` found is summed up, put into words, saved and read back."""

from poireau.model import retention
from poireau.model.estimates import Amount
from poireau.model.profile import Finding, ProcessSummary, Profile, Site
from poireau.model.retention import Holder, Retention, Root
from poireau.model.stacks import Frame
from poireau.render import holders
from poireau.render.export import json_profile
from poireau.render.text import full_report
from poireau.render.text.terminal import Style
from poireau.sources.files import saved
from poireau.sources.files.inputs import Input

TABLE = Holder(4096, (Frame("rehash", "auth.cc", 90),))
STRAY = Holder(32, (Frame("stray", "auth.cc", 7),))


def held(*through):
    return Retention(roots=(Root("sessions", 1, "global", "auth", through),))


def profile_with(answer, state="running"):
    estimate, lead = Amount(10, 1000, 10000.0, 0.0, 100.0).estimate(1000), Frame("open_session")
    return Profile(
        estimate,
        sites=[Site((lead,), estimate, growing=True, holding=answer)],
        findings=[Finding(estimate, lead=lead, growing=True, sites=(0,))],
        processes=[ProcessSummary(estimate, 77, "auth", state)],
    )


def test_an_answer_is_worded_and_survives_saving(tmp_path):
    parts = [
        *[held(TABLE)] * 6,
        held(TABLE, STRAY),
        retention.LOST,
        retention.LOST,
        retention.unknown("of x"),
    ]
    profile = profile_with(retention.total(parts))
    assert holders.sentences(profile.findings[0], profile) == [
        "Held by sessions (a global of auth), through a block of 4.0 KiB from rehash (auth.cc:90): "
        "7 of its 10 samples.",
        "Lost, since nothing reaches 2 of its 10 samples.",
        "The holder is unknown for 1 of its 10 samples, because of x.",
    ]
    (path := tmp_path / "why.json").write_bytes(json_profile.render(profile))
    again = saved.load(Input(str(path)))
    assert again.sites[0].holding == profile.sites[0].holding
    assert b"\n   Held by sessions" in full_report.render(again, Style())
    assert b"poireau why" not in full_report.render(again, Style())


def test_the_headline_names_the_site_that_loses_most():
    profile = profile_with(retention.total([held()] * 10))
    assert "largest loss" not in holders.summary(profile)
    leak = Site((Frame("parse"),), profile.estimate, holding=retention.total([retention.LOST] * 9))
    profile.sites.append(leak)
    profile.findings[0].sites = (0, 1)
    assert "held by sessions" in holders.summary(profile)
    assert "at site #2, parse: lost, since nothing reaches any" in holders.summary(profile)


def test_what_is_lost_is_weighed_by_the_samples_sizes():
    buffers = [retention.LOST] * 3 + [held(), retention.unknown("of x"), None]
    profile = profile_with(retention.weighed(buffers, [256, 256, 512, 8192, 2048, 9999]))
    assert "about 1.0 KiB lost, 8.0 KiB held, 2.0 KiB unknown" in holders.summary(profile)


def test_the_small_print_warns_of_stale_pointers_if_anything_is_held():
    assert b"A stale pointer" in full_report.render(profile_with(held()), Style())
    assert b"A stale pointer" not in full_report.render(profile_with(retention.LOST), Style())


def test_growth_points_to_the_command_while_the_process_runs():
    assert b"`poireau why 77`" in full_report.render(profile_with(None), Style())
    assert b"poireau why" not in full_report.render(profile_with(None, "exited"), Style())
    assert b"holding" not in json_profile.render(profile_with(None))
