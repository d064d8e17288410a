"""One recording, printed by the real perf script in each way that it can."""

import os
import shutil

import pytest

from poireau.sources.perf import probes, targets
from tests.live.watching import need_perf
from tests.support import LIBRARY, TESTS, build, names, need_root, poireau, profile, run, sites_of

pytestmark = pytest.mark.xdist_group("layouts")
USUAL = "comm,tid,cpu,time,event,trace,ip,sym,dso"
RARE = (
    "pid,misc,tod,period,addr,symoff,flags,iregs,uregs,data_src,weight,phys_addr,insn,insnlen,"
    "data_page_size,code_page_size,srccode,srcline"
)


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    need_root()
    need_perf()
    place = tmp_path_factory.mktemp("layouts")
    library = shutil.copy(LIBRARY, place)
    perf = ["perf", "--buildid-dir", place / "cache"]
    record = [*perf, "record", "-NB", "--no-bpf-event", "-k", "mono", "-m", "256", "-dW", "-Iax"]
    record += ["--phys-data", "--data-page-size", "--code-page-size"]
    job = ["/usr/bin/env", f"LD_PRELOAD={library}", "POIREAU_SAMPLE_PERIOD_BYTES=16K"]
    job.append(build("programs/layouts.c"))
    target = targets.in_file(library)
    try:
        record += ["-e", ",".join(probes.add_own([target]))]
        run([*record, "-o", place / "stacks", "--call-graph=dwarf", "--", *job])
        run([*record, "-o", place / "flat", "--user-regs=ax", "--", *job])
    finally:
        os.close(target.descriptor)
        probes.remove(probes.own_group())
    return lambda data, *words: run([*perf, "script", "-i", place / data, *words]).stdout


@pytest.fixture(scope="module")
def plain(script):
    return profile("report", input=script("stacks", "--no-inline"))


@pytest.mark.parametrize(
    ("data", "fields"),
    [
        *((data, f"{USUAL},{RARE}") for data in ("stacks", "flat")),
        *(
            ("stacks", f"{USUAL},{more}")
            for more in ("misc", "tod", "srccode", "phys_addr", "insn")
        ),
        ("stacks", "comm,tid,time,event,trace,ip,sym"),
        ("flat", f"{USUAL},srcline"),
        ("flat", "comm,tid,misc,event,trace"),
        ("flat", "comm,tid,tod,event,trace"),
        ("flat", "comm,pid,period,event,trace"),
        ("flat", "comm,period,event,trace"),
        ("flat", "comm,time,event,trace"),
    ],
)
def test_each_layout_gives_the_same_report(script, plain, data, fields):
    chosen = set(fields.split(","))
    report = profile("report", input=script(data, "--no-inline", "-F", fields))
    assert (report["sampled_bytes"], report["unparsed_lines"]) == (3_000_000, 0)
    pid = int(script(data, "-F", "pid").split()[0]) if chosen & {"pid", "tid"} else None
    assert [(p["name"], p["pid"]) for p in report["processes"]] == [("DOM Worker 2", pid)]
    assert (report["sites"][0]["oldest_seconds"] is not None) == bool(chosen & {"time", "tod"})
    if data == "stacks":
        deep, shallow = report["sites"]
        assert (names(shallow["frames"])[:2], shallow["cut"]) == (["shallow", "main"], False)
        assert len(shallow["frames"]) == len(plain["sites"][1]["frames"])
        assert (set(names(deep["frames"])), deep["cut"]) == ({"deep"}, True)


def test_source_lines_reach_the_report(script):
    text = script("stacks", "--inline", "--max-stack", "12", "-F", f"{USUAL},srcline")
    source = (TESTS / "programs/layouts.c").read_text()
    frame = sites_of(profile("report", input=text), "shallow")[0]["frames"][0]
    assert (frame["function"], frame["file"], frame["inlined"]) == ("inner", "layouts.c", True)
    assert frame["line"] == source[: source.index("inner line")].count("\n") + 1


@pytest.mark.parametrize(("depth", "cut"), [("127", True), ("1024", False)])
def test_a_stack_is_marked_only_if_perf_cut_it(script, depth, cut):
    report = profile("report", input=script("stacks", "--inline", "--max-stack", depth))
    assert [site["cut"] for site in report["sites"]] == [cut, False]


def test_times_that_are_differences_are_refused(script):
    assert profile("report", input=script("flat", "--reltime"))["samples"] == 2
    assert "--deltatime" in poireau(input=script("flat", "--deltatime", "--ns"), status=2).stderr
