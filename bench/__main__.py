import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from bench import (
    analyzer,
    attaching,
    calls,
    collected,
    followers,
    go,
    harness,
    intervals,
    linked,
    page,
    pause,
    pointers,
    processes,
    programs,
    python,
    resident,
    tracing,
    verdicts,
)
from bench.harness import Build, Plan
from bench.workloads import PROGRAMS

SECTIONS: dict[str, Callable[[Plan], None]] = {
    "pairs": calls.pairs,
    "linked": linked.pairs,
    "tail": calls.slowest_calls,
    "probes": calls.probes,
    "threads": calls.threads,
    "start-up": processes.start_up,
    "forks": processes.forks,
    "auto": programs.automatic_period,
    "programs": programs.fixed_periods,
    "guards": programs.guards_and_heaptrack,
    "instructions": programs.instructions,
    "python": python.flask_service,
    "go": go.readings,
    "collected": collected.web_services_cost,
    "attach": attaching.attach,
    "trace": tracing.trace_and_replay,
    "text": analyzer.perf_text,
    "snapshots": analyzer.snapshots,
    "stacks": analyzer.many_stacks,
    "followers": followers.memory,
    "answer": analyzer.start_and_answer,
    "breakdown": resident.breakdown,
    "why": pointers.why,
    "pause": pause.java,
    "mappings": resident.hooks,
    "watch": analyzer.idle_watch,
    "page": page.large_report,
    "verdicts": lambda _: verdicts.error_rates(),
    "rules": lambda _: verdicts.without_each_rule(),
    "intervals": lambda _: intervals.coverage(),
}


def _build(text: str) -> Build:
    period, _, library = text.partition(":")
    if not os.path.isfile(library):
        raise argparse.ArgumentTypeError("give a period and a library, as in 512K:../libpoireau.so")
    return Build(period, os.path.abspath(library))


parser = argparse.ArgumentParser(prog="./make.sh bench")
parser.add_argument("sections", nargs="*", metavar="SECTION", help=" ".join(SECTIONS))
parser.add_argument("--program", action="append", choices=PROGRAMS, help="only this; may repeat")
parser.add_argument("--rounds", type=int, help="in place of each section's own number")
parser.add_argument(
    "--other",
    action="append",
    default=[],
    type=_build,
    metavar="PERIOD:LIBRARY",
    help="another build, as one more set-up; may repeat",
)
options = parser.parse_intermixed_args()
if unknown := set(options.sections) - set(SECTIONS):
    parser.error(f"there is no section {unknown.pop()}. Pick from: {' '.join(SECTIONS)}")
if options.rounds is not None and options.rounds < 2:
    parser.error("a spread needs at least 2 rounds")
plan = Plan(options.rounds, options.program or list(PROGRAMS), options.other)
print("Each figure is a median, ± half the distance between its quartiles.")
for name in options.sections or SECTIONS:
    print(f"\n({name} took {harness.seconds(partial(SECTIONS[name], plan)):.0f} s)", flush=True)
