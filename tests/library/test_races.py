"""Forces the interleavings of races.c. See interleave.c."""

import re

import pytest

from tests.library.sources import library_sources
from tests.support import TESTS, build, preloaded, run

HERE = TESTS / "library"
RACES = re.findall(r'^    \{"([a-z-]+)",', (HERE / "races.c").read_text(), re.MULTILINE)


@pytest.mark.xdist_group("races")
@pytest.mark.parametrize("race", RACES)
def test_every_schedule_ends_well(race):
    parts = library_sources("base", "sampling", "heap", "stacks", "ledger", "core")
    flags = ("-DPOIREAU_CHECKED", "-include", HERE / "interleave.h", "-Wl,--wrap=system_advise")
    program = build("library/races.c", *flags, HERE / "interleave.c", *parts)
    schedules = run([program, race], env=preloaded(1, "", STACKS=0)).stdout
    assert int(schedules) > 10
