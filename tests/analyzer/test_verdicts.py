"""The verdicts that users get, on simulated lives and on real ledgers that were once misjudged."""

import gzip
from itertools import product
from statistics import fmean

import pytest

from bench import verdicts
from poireau.analysis import sites
from poireau.analysis.growth import sensitivity
from poireau.analysis.growth.series import LiveSeries, Window
from poireau.analysis.growth.verdicts import judge, judge_tracks
from poireau.model.events import Birth, Release
from poireau.model.stacks import Frame
from poireau.model.store import Store
from tests.analyzer.test_findings import HOUR, MIB, PERIOD, Life, own
from tests.support import TESTS, profile

pytestmark = pytest.mark.xdist_group("shapes")  # they share a build and its lives


def shares(kinds, lives, **options):
    return {kind: verdicts.share_growing(kind, 30, lives, **options) for kind in kinds}


def test_with_30_samples_95_percent_of_leaks_are_found():
    found = shares(verdicts.LEAKS, 20)
    assert fmean(found.values()) >= 0.95, found


def test_with_30_samples_at_most_2_percent_of_look_alikes_are_called_growing():
    alarms = shares(verdicts.OTHERS, 20)
    assert fmean(alarms.values()) <= 0.02, alarms


def test_without_a_history_survivors_and_their_mean_lifetime_still_tell():
    found = shares(["leak: steady", "leak: pool that doubles"], 20, has_history=False)
    assert min(found.values()) >= 0.85, found
    caches = [kind for kind in verdicts.OTHERS if "cache" in kind]
    assert max(shares(caches, 20, has_history=False).values()) <= 0.05


def test_protobufs_arena_which_keeps_each_chunk_is_growing(tmp_path):
    ledger = tmp_path / "arena.ledger"
    ledger.write_bytes(
        gzip.decompress((TESTS / "data/misjudged/protobuf-arena.ledger.gz").read_bytes())
    )
    finding = profile("report", ledger)["findings"][0]
    assert finding["growing"]
    assert finding["growth_bytes_per_second"] == pytest.approx(4e6, rel=0.6)


def collected(keeps_one_in):
    """Objects pile up for 100 s. A full collection then frees those that are not kept."""
    store = Store()
    process = store.process(1, 1, "java", PERIOD, "recorded")
    stack = store.stacks.get((Frame("promote"),))
    births = [Birth(n, 0, 99, PERIOD, n / 10, None, stack, PERIOD) for n in range(1, 1000)]
    births += [Birth(-n, 0, 99, PERIOD, 0.0, None, stack, PERIOD) for n in range(20)]
    store.apply((process, birth) for birth in sorted(births, key=lambda birth: birth.time))
    dead = (n for n in range(1, 1000) if n % keeps_one_in)
    store.apply((process, Release(n, 0, 99, False, 100.5, None, stack)) for n in dead)
    process.malloc.settled = 100
    return judge(LiveSeries([*sites.tracks(process, Window(130, 130), process.malloc).values()]))


def test_a_lone_sample_gets_the_verdict_that_its_series_would():
    store, words = Store(), set()
    process = store.process(1, 1, "service", PERIOD, "recorded")
    for n, (born, size) in enumerate(product(range(-1, 102), (99, PERIOD - 99, PERIOD))):
        stack = store.stacks.get((Frame(str(n)),))
        store.apply([(process, Birth(n, 0, size, PERIOD, born, None, stack, PERIOD))])
    for window in (Window(100, 100), Window(100, 7), Window(100, 0.01)):
        for track in sites.tracks(process, window, process.malloc).values():
            words.add((verdict := judge_tracks([track], 1)).word)
            assert verdict == judge(LiveSeries([track]))
    assert words == {"too few samples", "recent", "steady", "start-up", "one-off"}


def test_garbage_that_piled_up_before_a_full_collection_is_no_growth():
    assert not collected(keeps_one_in=10**6).growing
    assert collected(keeps_one_in=1).bytes_per_second == pytest.approx(10 * PERIOD, rel=0.1)


def test_the_slowest_visible_leak_is_seen_and_a_quarter_of_it_is_not():
    def found(rate):
        count = round(rate * HOUR / 8192)
        lives = (Life(n).stream(own("drip"), count, 0, HOUR, size=8192) for n in range(40))
        return fmean(bool(life.look(HOUR).growing) for life in lives)

    rate = sensitivity.slowest_visible_rate(PERIOD, HOUR, comparisons=2)
    assert found(rate) >= 0.9
    assert found(rate / 4) <= 0.3
    assert sensitivity.seconds_to_wait(rate / 4, PERIOD, HOUR, 2) == pytest.approx(3 * HOUR)
    assert sensitivity.seconds_to_wait(MIB, PERIOD, HOUR) == 0


@pytest.mark.parametrize("now", [174, 336, 402])
def test_the_metadata_of_tomcats_compiler_which_dies_away_slowly_is_no_leak(now):
    """These are the births of one stack's samples in a real ledger, in seconds."""
    births = [1, 4, 7, 8, 11, 11, 11, 12, 15, 22, 27, 32, 33, 35, 38, 54, 54, 76, 87, 92, 144]
    life = Life()
    for n, born in enumerate([*births, 222, 256, 285], 1):
        life.events.append((born, n, 1000, PERIOD, own("compile")))
    assert not life.look(now).growing


def test_a_leak_is_still_growing_just_after_its_load_has_stopped():
    assert Life().stream(own("keep"), 1000, 0, 0.93 * HOUR).look(HOUR).growing


def test_growth_that_stopped_long_ago_is_not_revived_by_a_slow_cache_beside_it():
    life = Life().stream(own("keep"), 100, 0, HOUR / 2)
    assert not life.stream(own("keep"), 300, 0, HOUR, lifetime=0.4 * HOUR).look(HOUR).growing


def test_samples_from_a_spell_of_long_periods_do_not_hide_a_leak():
    """The births and periods, in seconds and MiB, of a real leak of 4 MiB a second."""
    life, busy = Life(), {0.3: 1, 0.5: 2, 2.2: 8, 2.8: 8, 3.4: 2}
    calm = {4.2: 1, 4.3: 1, 4.8: 1, 5.0: 2, 5.8: 2, 5.9: 1, 6.0: 1, 6.1: 1, 6.8: 1, 7.8: 1}
    for n, (born, period) in enumerate((busy | calm).items(), 1):
        life.events.append((born, n, 8192, period * MIB, own("forget")))
    [finding] = life.look(8).growing
    assert finding.growth_bytes_per_second == pytest.approx(4 * MIB, rel=0.3)
