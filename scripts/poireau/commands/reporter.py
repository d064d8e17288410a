"""Joins a heap, the symbolizer and the user's options into profiles, and shows them."""

import argparse
import os
import time
from dataclasses import replace

from poireau.commands import options
from poireau.commands.output import Output
from poireau.messages import PoireauError
from poireau.model import filters
from poireau.model.heap import Heap
from poireau.model.profile import Profile
from poireau.model.summary import Selection, summarize
from poireau.symbols.symbolizer import Symbolizer
from poireau.system.sweeper import Sweeper
from poireau.units import counted

GROWTH_STATUS = 1


class Profiler:
    def __init__(self, arguments: argparse.Namespace, period: int | None = None) -> None:
        for directory in arguments.debug_dir:
            if not os.path.isdir(directory):
                raise PoireauError(f"--debug-dir {directory} is not a directory. Check the path.")
        self.heap = Heap()
        self.symbols = Symbolizer(arguments.debug_dir)
        self._sweeper = Sweeper()
        self.ignored = options.ignored(arguments)
        self.selection = Selection(
            arguments.view or "live",
            arguments.min_age,
            arguments.comm,
            with_frees=getattr(arguments, "frees", False),
            period=period or options.chosen_period(arguments),
        )

    @property
    def leaves_nothing_out(self) -> bool:
        """Totals of all allocations are right only then."""
        return not self.selection.min_age and not self.ignored

    def hold_modules(self) -> None:
        self.symbols.hold(self.heap.processes.values())

    def keep_house(self) -> None:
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
    def __init__(
        self, arguments: argparse.Namespace, output: Output | None = None, period: int | None = None
    ) -> None:
        super().__init__(arguments, period)
        self.output = output or Output(arguments)
        whole = self.output.format == "pprof" and self.leaves_nothing_out
        self.selection = replace(self.selection, with_emptied=whole)
        self._fails_on_growth = arguments.fail_on_growth
        if self._fails_on_growth and self.selection.view != "live":
            raise PoireauError("--fail-on-growth judges the live view. Leave --view out.")
        self.status = 0

    def show(self, profile: Profile) -> None:
        if self._fails_on_growth and profile.growing_sites:
            self.status = GROWTH_STATUS
        self.output.show(profile)

    def report(self, selection: Selection | None = None, occasion: str | None = None) -> None:
        profile = self.profile(selection)
        profile.occasion = occasion
        self.show(profile)
