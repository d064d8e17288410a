import os
import subprocess
from itertools import takewhile

import pytest

from poireau.model.estimates import Estimate
from poireau.model.profile import Site
from poireau.model.stacks import Frame
from poireau.runtimes.settings import hints_from_stacks
from tests.support import TESTS, need, poireau, preloaded, profile, run

COMMAND = ["ruby", "--disable-gems", TESTS / "programs/callers.rb"]


@pytest.fixture(scope="module")
def extension():
    need("ruby")
    settings = dict(line.split("=", 1) for line in poireau("env", "ruby").stdout.splitlines())
    return {"RUBYOPT": settings["RUBYOPT"]}


@pytest.fixture
def killed(spawn, tmp_path):
    """The stacks that it printed, what doctor said of it, and its last report."""
    need("ruby")

    def start(settings):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        host = spawn(COMMAND, env=preloaded(LEDGER_DIR=tmp_path) | settings, **pipes)
        printed = {tuple(line.split()) for line in takewhile("ready\n".__ne__, host.stdout)}
        advice = poireau("doctor", host.pid, status=None).stdout
        host.kill()
        host.wait()
        return printed, advice, profile("report", tmp_path)

    return start


def test_stacks_are_rubys_own_after_sigkill(extension, killed):
    printed, advice, report = killed(extension)
    found = {
        tuple(f"{os.path.basename(f['file'])}:{f['line']}" for f in frames)
        for site in report["sites"]
        if (frames := [f for f in site["frames"] if "callers" in str(f["file"]) or f["line"] == 70])
    }
    assert len(printed) == 4
    assert printed <= found
    natives = {each["lead"]["function"]: each["native"] for each in report["findings"]}
    assert natives["join"] is None
    assert natives["compress"]["function"] == "deflateInit2_"
    assert "poireau env" not in advice + str(report["notes"])


def test_a_ruby_without_the_extension_is_told_of_it(killed):
    _, advice, _ = killed({})
    assert "`poireau env ruby`" in advice


def test_once_it_has_ended_only_growth_without_frames_calls_for_the_extension():
    def hints(growing, *outer):
        frames = (Frame("rb_str_times", module="/lib/libruby-3.1.so.3.1"), *outer)
        return hints_from_stacks([Site(frames, Estimate(), growing=growing)])

    assert "`poireau env ruby`" in hints(True)[0]
    assert hints(False) == hints(True, Frame("main", "a.rb", 1, language="ruby")) == []


def test_the_extension_is_harmless_without_the_library(extension):
    assert run(COMMAND, env=os.environ | extension).stdout.endswith("ready\n")
