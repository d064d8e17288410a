"""Joins a store, the symbolizer and the user's options into profiles, and shows them."""

import os
import time
from dataclasses import replace
from typing import TextIO

from poireau import runtimes
from poireau.analysis import blind_spots, coverage, filters, notes, rss_growth
from poireau.analysis.grouping import Selection
from poireau.analysis.summary import chosen_processes, summarize
from poireau.messages import say
from poireau.model.profile import BlindSpot, Profile
from poireau.model.store import Store
from poireau.runtimes import settings
from poireau.session.collect.rss_poller import RssPoller
from poireau.session.config import ProfileConfig, ReportConfig
from poireau.session.output import Output
from poireau.symbols.symbolizer import Symbolizer
from poireau.system.sweeper import Sweeper
from poireau.units import counted, size_text

GROWTH_STATUS, BLIND_STATUS = 1, 2


def status_for(has_grown: bool, spots: list[BlindSpot]) -> int:
    """What --fail-on-growth exits with."""
    if has_grown:
        return GROWTH_STATUS
    return BLIND_STATUS if blind_spots.hides_a_process(spots) else 0


class Profiler:
    def __init__(self, config: ProfileConfig) -> None:
        self.store = Store(keeps_retired_stacks=config.selection.view == "allocated")
        self.symbols = Symbolizer(config.debug_directories)
        self._sweeper = Sweeper()
        self.rss_poller = RssPoller()
        self.ignored = config.ignored
        self.selection = replace(config.selection, ignored=config.ignored)

    @property
    def leaves_nothing_out(self) -> bool:
        """Totals of all allocations are right only then."""
        return not self.selection.min_age and not self.ignored

    def hold_modules(self) -> None:
        for process in self.store.processes.values():
            self.symbols.hold(process, process.modules)
            process.modules.clear()

    def maintain(self) -> None:
        """For each turn of a loop that may run for weeks."""
        self.hold_modules()
        self._sweeper.sweep_if_due()
        if not self.store.keeps_retired_stacks:
            self.symbols.drop_unused_code()
        self.rss_poller.take_baselines(self.store.processes.values())

    def profile(self, selection: Selection | None = None) -> Profile:
        self.hold_modules()
        selection = selection or self.selection
        chosen = chosen_processes(self.store, selection)
        if selection.view == "live":
            self.rss_poller.refresh(chosen)
        profile = summarize(self.store, selection, self.symbols)
        spots = blind_spots.find(self.store, chosen, selection.comm)
        if selection.view == "live":
            rss_growth.add_to(profile, chosen, self.symbols)
            spots += coverage.find(profile, chosen)
        blind_spots.add_to(profile, spots)
        profile.notes += notes.about_peak(profile)
        profile.deaths = blind_spots.deaths(chosen)
        profile.time, profile.host = time.time(), os.uname().nodename
        used = {
            frame.module or ""
            for sites in (profile.sites_by_kind.values() if self.symbols.unresolved else ())
            for site in sites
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
        hints = settings.hints_from_stacks(
            [s for each in profile.sites_by_kind.values() for s in each]
        )
        profile.notes += [hint for hint in hints if hint not in profile.notes]
        profile.notes += (note for each in runtimes.ALL for note in each.notes_on(profile.sites))
        profile = filters.ignore(profile, self.ignored)
        blamed = (finding.native or finding.lead for finding in profile.growing)
        profile.notes += self.symbols.advice_for(blamed)
        return profile


class Reporter(Profiler):
    def __init__(self, config: ReportConfig, stream: TextIO | None = None) -> None:
        super().__init__(config.profile)
        self.output = Output(config.output, stream)
        whole = self.output.format == "pprof" and self.leaves_nothing_out
        has_blocks = self.output.format not in ("text", "folded", "html")
        has_levels = self.output.format in ("json", "html")
        self.selection = replace(
            self.selection,
            with_emptied=whole,
            with_blocks=has_blocks,
            with_levels=has_levels,
            with_ages=has_levels,
        )
        self._fails_on_growth = config.fails_on_growth
        self.most_bytes = config.most_bytes
        self.status = 0

    def show(self, profile: Profile) -> None:
        """Growth in any report counts, but only the latest's blind spots do."""
        if self._fails_on_growth and profile.view == "live":
            has_grown = self.status == GROWTH_STATUS or bool(
                profile.growing or profile.rss_growth_bytes_per_second
            )
            self.status = status_for(has_grown, profile.blind_spots)
        self.output.show(profile)
        if self.most_bytes is not None:
            self._judge_size(profile, self.most_bytes)
        is_on_screen = self.output.format == "text" and not self.output.path
        if self.status == BLIND_STATUS and profile.blind_spots and not is_on_screen:
            say(f"cannot rule out a leak. {profile.blind_spots[0].message}")

    def _judge_size(self, profile: Profile, most: int) -> None:
        heaps = sum(heap.estimate.bytes for heap in profile.heaps)
        size = profile.estimate.bytes - profile.ignored_bytes + heaps
        least = size - sum(heap.estimate.bytes for heap in profile.heaps if heap.includes_garbage)
        highest = size + sum(heap.unsettled_bytes for heap in profile.heaps)
        spots = [spot for spot in profile.blind_spots if spot.kind != coverage.TOO_EARLY]
        status = status_for(least > most, spots)
        if least > most:
            say(f"{size_text(size)} is above the limit of {size_text(most)}.")
        elif highest > most:
            status = BLIND_STATUS
            say(
                f"{size_text(highest)} is above the limit of {size_text(most)}, but "
                f"{size_text(highest - least)} of that may be garbage. Have the program run a full "
                "collection just before it is judged."
            )
        if self.status != GROWTH_STATUS:
            self.status = status or self.status

    def report(self, selection: Selection | None = None, occasion: str | None = None) -> None:
        profile = self.profile(selection)
        profile.occasion = occasion
        self.show(profile)
