"""Joins a heap, the symbolizer and the user's options into profiles, and shows them."""

import time
from dataclasses import replace
from typing import TextIO

from poireau.model import filters
from poireau.model.heap import Heap
from poireau.model.profile import Profile
from poireau.model.summary import Selection, summarize
from poireau.session.config import ProfileConfig, ReportConfig
from poireau.session.output import Output
from poireau.symbols.symbolizer import Symbolizer
from poireau.system.sweeper import Sweeper
from poireau.units import counted

GROWTH_STATUS = 1


class Profiler:
    def __init__(self, config: ProfileConfig) -> None:
        self.heap = Heap()
        self.symbols = Symbolizer(config.debug_directories)
        self._sweeper = Sweeper()
        self.ignored = config.ignored
        self.selection = replace(config.selection, ignored=config.ignored)

    @property
    def leaves_nothing_out(self) -> bool:
        """Totals of all allocations are right only then."""
        return not self.selection.min_age and not self.ignored

    def hold_modules(self) -> None:
        for process in self.heap.processes.values():
            self.symbols.hold(process, process.modules)
            process.modules.clear()

    def maintain(self) -> None:
        """For each turn of a loop that may run for weeks."""
        self.hold_modules()
        self._sweeper.sweep_if_due()

    def profile(self, selection: Selection | None = None) -> Profile:
        self.hold_modules()
        profile = summarize(self.heap, selection or self.selection, self.symbols)
        profile.time = time.time()
        used = {
            frame.module or ""
            for site in profile.sites
            for frame in site.frames
            if not frame.function
        }
        if missing := sorted(used & self.symbols.unresolved):
            others = f" and {counted(len(missing) - 1, 'other')}" if missing[1:] else ""
            profile.notes.append(
                f"No file matches the build of {missing[0]}{others}, so its frames show as "
                "offsets. "
                "Point --debug-dir at a copy."
            )
        return filters.ignore(profile, self.ignored)


class Reporter(Profiler):
    def __init__(self, config: ReportConfig, stream: TextIO | None = None) -> None:
        super().__init__(config.profile)
        self.output = Output(config.output, stream)
        whole = self.output.format == "pprof" and self.leaves_nothing_out
        has_blocks = self.output.format not in ("text", "folded", "html")
        self.selection = replace(self.selection, with_emptied=whole, with_blocks=has_blocks)
        self._fails_on_growth = config.fails_on_growth
        self.status = 0

    def show(self, profile: Profile) -> None:
        if self._fails_on_growth and profile.growing:
            self.status = GROWTH_STATUS
        self.output.show(profile)

    def report(self, selection: Selection | None = None, occasion: str | None = None) -> None:
        profile = self.profile(selection)
        profile.occasion = occasion
        self.show(profile)
