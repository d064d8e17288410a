"""The JVM, Node and Ruby, with a walk at every allocation."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from field import conda, looks, reports
from field.harness import Check
from field.looks import DRIVERS
from poireau import runtimes
from poireau.model.samples import by_stack
from poireau.model.stacks import GENERATED, Stack
from poireau.model.store import Store
from poireau.session.collect.ledgers import Ledgers
from tools.support import TrialError

_JDKS, _RUBIES = (11, 17, 21, 25), ("3.2", "3.3", "3.4", "4.0")
_NODES = (22, 24, 25, 26)
_COLLECTORS = ("Serial", "Parallel", "Z", "Shenandoah")
_MOST_SECONDS = 300


def _stacks(folder: Path) -> tuple[set[Stack], int]:
    """malloc's live ones, and how many collected heaps have had. Unnamed, to save time."""
    store = Store()
    Ledgers(store).look_in(str(folder))
    processes = store.processes.values()
    live = {sample.stack for process in processes for sample in process.malloc.live.values()}
    heaps = [heap for process in processes for heap in process.heaps.values() if heap.since]
    return live, sum(len({*heap.turnover, *by_stack(heap.live.values())}) for heap in heaps)


def _goes_through_the_language(stack: Stack) -> bool:
    return any(frame.language for frame in stack.frames) or any(
        frame.module == GENERATED.module for frame in stack.frames[:-1]
    )


def _survives(name: str, runtime: str, command: Sequence[str]) -> Iterator[Check]:
    for mode, guard in ("plain", "0"), ("guard mode", "1"):
        with tempfile.TemporaryDirectory() as folder:
            ledgers = Path(folder, "ledgers")
            ledgers.mkdir()
            settings = looks.recommended(runtime) | {
                "POIREAU_SAMPLE_PERIOD_BYTES": "1",
                "POIREAU_GUARD": guard,
                "POIREAU_LEDGER_DIR": str(ledgers),
                "POIREAU_LEDGER_KEEP": "1",
            }
            with looks.running(command, settings, cwd=folder, stdout=subprocess.DEVNULL) as host:
                try:
                    status = host.wait(_MOST_SECONDS)
                except subprocess.TimeoutExpired:
                    raise TrialError(f"{name}, {mode}: it did not end") from None
            stacks, collected = _stacks(ledgers)
        named = sum(map(_goes_through_the_language, stacks))
        seen = f"status {status}; {named:,} of {len(stacks):,} live stacks have its frames"
        is_sampled = collected > 0 or not runtimes.BY_NAME[runtime].heaps
        seen += f"; {collected:,} in its own heap" * bool(collected)
        yield Check(f"{name}, {mode}: it ends well", status == 0 and named > 0 and is_sampled, seen)


def _owns_up_to_parked_callers(program: str) -> Check:
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "POIREAU_SAMPLE_PERIOD_BYTES": "64K",
            "POIREAU_LEDGER_DIR": folder,
            "POIREAU_LEDGER_KEEP": "1",
        }
        command = [program, str(DRIVERS / "Parked.java")]
        with looks.running(command, looks.recommended("java") | settings) as host:
            host.wait(_MOST_SECONDS)
        sites = reports.profile("report", folder)["sites"]
    stacks = [{frame["function"] for frame in site["frames"]} for site in sites]
    kinds = [
        ("Parked.loop" in names, "[callers left out]" in names)
        for names in stacks
        if "Parked.keep" in names
    ]
    whole, marked = kinds.count((True, False)), sum(is_marked for _, is_marked in kinds)
    return Check(
        "a virtual thread's stack is whole, or says that it is not",
        whole > 0 and whole + marked == len(kinds),
        f"{whole} whole and {marked} marked, of {len(kinds)}",
    )


def java() -> Iterator[Check]:
    source = str(DRIVERS / "Compilers.java")
    for version in _JDKS:
        program = conda.installed(f"jdk-{version}", f"openjdk {version}.*") / "bin/java"
        yield from _survives(f"javac {version}", "java", [str(program), source, source])
    for collector in _COLLECTORS:
        command = [str(program), f"-XX:+Use{collector}GC", "-Xmx256m", source, source]
        yield from _survives(f"javac {version} with {collector}GC", "java", command)
    yield _owns_up_to_parked_callers(str(program))


def node() -> Iterator[Check]:
    places = [conda.installed(f"node-{version}", f"nodejs {version}.*") for version in _NODES]
    home = places[_NODES.index(24)]  # whose npm runs on them all
    npm = home / "lib/node_modules/npm"
    for program in filter(None, (shutil.which("node"), *(str(p / "bin/node") for p in places))):
        version = subprocess.check_output([program, "--version"], text=True).strip()
        workers = [program, str(DRIVERS / "compilers.js"), str(npm), "200"]
        yield from _survives(f"workers on node {version}", "node", workers)
        listing = [
            program,
            f"{npm}/bin/npm-cli.js",
            "--offline",
            "--loglevel=error",
            "--no-update-notifier",
            "query",
            "*",
            "--global",
            f"--prefix={home}",
        ]
        yield from _survives(f"npm on node {version}", "node", listing)


def ruby() -> Iterator[Check]:
    programs = {"Debian's": "/usr/bin/ruby"} | {
        version: str(conda.installed(f"ruby-{version}", f"ruby {version}.*") / "bin/ruby")
        for version in _RUBIES
    }
    driver = ["-W0", str(DRIVERS / "documents.rb")]
    for name, program in programs.items():
        yield from _survives(f"RDoc on {name}", "ruby", [program, *driver])
    for name in "Debian's", "4.0":
        command = ["env", "RUBY_MN_THREADS=1", programs[name], "--yjit", *driver]
        yield from _survives(f"RDoc on {name}, with YJIT and any M:N threads", "ruby", command)
