"""Reports on files, directories and pipes of any kind."""

import contextlib
import os
import shutil
import sys
import time
from collections.abc import Sequence

from poireau.analysis import filters
from poireau.analysis.grouping import Selection
from poireau.messages import PoireauError
from poireau.model.profile import Block, Profile
from poireau.session.collect.emitters import Emitters
from poireau.session.collect.execs import Execs
from poireau.session.collect.ledgers import Ledgers
from poireau.session.config import PERIOD_VARIABLE, FollowConfig
from poireau.session.follow.follower import Follower, Signals
from poireau.session.follow.recording import Recording
from poireau.session.reporter import Reporter
from poireau.sources.files import saved
from poireau.sources.files.inputs import Input
from poireau.sources.ledger import access as ledger_access
from poireau.sources.perf.script import scripted
from poireau.sources.perf.text import PerfText
from poireau.target import procfs
from poireau.units import GIB, counted, size_text

_LARGEST_UNPACKED = 2 * GIB
_WRONG_KINDS = {
    "trace": "is a trace. Give it to `poireau replay`.",
    "pprof": "is a pprof export. Open it with `go tool pprof`; only JSON can be read back.",
    "html": "is a web page. Open it in a browser; only JSON profiles can be read back.",
    "binary": "is not perf text, a perf.data, a ledger or a JSON profile. Check the path.",
}


def _narrowed(profile: Profile, selection: Selection, view: str | None) -> Profile:
    if view not in (None, profile.view):
        raise PoireauError(
            f"this profile holds the {profile.view} view alone. Save another with --view {view}."
        )
    if not selection.min_age and not selection.comm:
        return profile
    if any(not site.blocks for site in profile.sites):
        raise PoireauError("this profile lists no single samples. Leave out --min-age and --comm.")
    if selection.comm:
        profile.processes = [p for p in profile.processes if selection.comm.search(p.name or "")]
    pids = {process.pid for process in profile.processes}
    profile.min_age_seconds = max(profile.min_age_seconds, selection.min_age)

    def wanted(block: Block) -> bool:
        is_old = block.age_seconds is None or block.age_seconds >= selection.min_age
        return is_old and (not selection.comm or block.pid in pids)

    return filters.keep_blocks(profile, wanted)


def _is_current(profile: Profile) -> bool:
    """Whether a saved profile's pids still stand for its processes."""
    tasks = (procfs.task(p.pid) for p in profile.processes if p.pid and p.state == "running")
    saved = (profile.time or 0) - time.time() + time.monotonic()
    return profile.host == os.uname().nodename and any(t and t.started < saved for t in tasks)


def _read_with_progress(feed: Recording, source: Input) -> None:
    next_word, columns = time.monotonic() + 1, shutil.get_terminal_size().columns - 1
    is_shown = False
    while not feed.is_finished:
        feed.step(may_block=True)
        if time.monotonic() > next_word and sys.stderr.isatty():
            share = (
                f"{source.position / source.size:.0%}"
                if source.size
                else size_text(source.position)
            )
            print(
                f"\rRead {share}, {feed.store.events:,} events"[:columns], end="", file=sys.stderr
            )
            next_word, is_shown = time.monotonic() + 0.2, True
    if is_shown:
        print("\r" + " " * min(columns, 50), end="\r", file=sys.stderr)


class _Reading:
    """Adds inputs of any kind to one heap."""

    def __init__(self, reporter: Reporter, follower: Follower, signals: Signals | None) -> None:
        self._store = reporter.store
        self._follower = follower
        self._signals = signals
        self._ledgers = Ledgers(reporter.store)
        self._parser = PerfText(reporter.store.stacks, reporter.selection.period)
        self.emitters = Emitters(reporter.store, "recorded")

    def add_directory(self, path: str) -> None:
        before = len(self._store.processes)
        self._ledgers.look_in(path)
        if len(self._store.processes) == before:
            raise PoireauError(
                f"{path} holds no ledger that can be read. A process keeps one there if it starts "
                "with POIREAU_LEDGER_DIR set, and removes it when it exits cleanly."
            )

    def add(self, source: Input) -> None:
        kind = source.sniff()
        if kind in _WRONG_KINDS:
            raise PoireauError(f"{source.label} {_WRONG_KINDS[kind]}")
        if kind == "text":
            self._add_text(source)
            return
        with source.unpacked(_LARGEST_UNPACKED) as path:
            if kind == "ledger":
                access = ledger_access.in_file(path)
                access.label = source.label
                self._ledgers.add(access)
            else:
                with scripted(path, source.label) as text:
                    self._add_text(text, may_follow=False)

    def _add_text(self, source: Input, *, may_follow: bool = True) -> None:
        events, lines = self._store.events, self._store.unparsed_lines
        feed = Recording(self._store, self._parser, self.emitters, source)
        if self._signals and may_follow:
            self._follower.follow(feed, self._signals)
        else:
            _read_with_progress(feed, source)
        if self._store.events == events:
            raise PoireauError(
                f"there are no libpoireau events in {source.label} "
                f"({counted(self._store.unparsed_lines - lines, 'unparsed line')}). Check that "
                "perf recorded -e 'sdt_libpoireau:*', that the program had the probed "
                f"libpoireau.so in LD_PRELOAD, and that it allocates many times {PERIOD_VARIABLE}."
            )


def report(
    reporter: Reporter, paths: Sequence[str], following: FollowConfig, view: str | None
) -> bool:
    """Whether a period had to be assumed. A saved profile must hold `view`, if that is given."""
    is_stream = any(
        not os.path.isfile("/dev/stdin" if p == "-" else p) and not os.path.isdir(p) for p in paths
    )
    reporter.output.spare(list(paths))
    signals = Signals() if is_stream else None
    follower = Follower(reporter, following)
    reading = _Reading(reporter, follower, signals)
    for path in paths:
        if os.path.isdir(path):
            reading.add_directory(path)
            continue
        with contextlib.closing(Input(path)) as source:
            if signals:
                signals.await_input(source)
            if source.sniff() != "json":
                reading.add(source)
            elif len(paths) == 1:
                profile = _narrowed(saved.load(source), reporter.selection, view)
                profile.is_current = _is_current(profile)
                reporter.show(filters.ignore(profile, reporter.ignored))
                return False
            else:
                raise PoireauError(
                    f"{path} is a saved profile. Report on it alone, or use `poireau diff`."
                )
    execs = Execs()
    execs.note(reporter.store.processes.values())
    execs.settle(reporter.store)
    follower.finish(None, reporter.selection.min_age)
    return reading.emitters.assumed_period
