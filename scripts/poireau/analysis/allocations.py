"""Counters of all that a changing set of processes has allocated, by stack. None ever falls.

A ledger's own totals do fall: a stack that gives way leaves its total to NO_STACK, and a process
takes its totals with it. Whoever subtracts one look from the next must see neither.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from poireau import runtimes
from poireau.analysis import filters, sites
from poireau.model.estimates import Amount
from poireau.model.heaps import rooted
from poireau.model.process import Process
from poireau.model.samples import HeapState, by_stack
from poireau.model.stacks import NO_STACK, Frame, Frames, Namer, Stack

MOST_STACKS = 20_000
IGNORED, OTHERS = (Frame("[ignored]"),), (Frame("[other stacks]"),)


class Count(NamedTuple):
    objects: int = 0
    bytes: int = 0

    def plus(self, other: "Count") -> "Count":
        return Count(self.objects + other.objects, self.bytes + other.bytes)

    def beyond(self, other: "Count") -> "Count":
        return Count(max(self.objects - other.objects, 0), max(self.bytes - other.bytes, 0))


_NONE = Count()


def _totals(state: HeapState) -> dict[Stack, Count]:
    held = by_stack(state.live.values())
    amounts = {stack: sites.add_up(samples) for stack, samples in held.items()}
    for stack, amount in state.sums.items():
        amounts.setdefault(stack, Amount()).merge(amount)
    for stack, turnover in state.turnover.items():
        amounts.setdefault(stack, Amount()).merge(turnover.freed)
    return {stack: Count(round(a.objects), round(a.bytes)) for stack, a in amounts.items()}


class _Counted:
    """What has been counted of one heap in one process."""

    def __init__(self) -> None:
        self._by_stack: dict[Stack, Count] = {}
        self._sum = _NONE

    def rises(self, totals: dict[Stack, Count]) -> dict[Stack, Count]:
        rises, whole = {}, _NONE
        for stack, now in totals.items():
            whole, before = whole.plus(now), self._by_stack.get(stack, _NONE)
            if stack is not NO_STACK and any(rise := now.beyond(before)):
                rises[stack], self._by_stack[stack] = rise, before.plus(rise)
                self._sum = self._sum.plus(rise)
        # Only what was never counted under a stack of its own.
        if any(rest := whole.beyond(self._sum)):
            rises[NO_STACK], self._sum = rest, self._sum.plus(rest)
        # Not at once, since a stack that is changing can be missing from one reading.
        if len(self._by_stack) > 2 * len(totals) + 1000:
            self._by_stack = {s: count for s, count in self._by_stack.items() if s in totals}
        return rises


class Allocations:
    def __init__(self, name: Namer, ignored: Sequence[re.Pattern[str]] = ()) -> None:
        self._name = name
        self._ignored = ignored
        self._processes: dict[Hashable, defaultdict[str, _Counted]] = {}
        self.counts: dict[Frames, Count] = {}

    def update(self, chosen: Collection[Process], known: Collection[Hashable]) -> None:
        """Counts what is new in the chosen. `known` has the key of each that may yet be chosen."""
        for heap in runtimes.HEAPS.values():
            if not (heap.is_address_space or heap.is_counted):
                self._count(heap.kind, chosen)
        self._processes = {key: each for key, each in self._processes.items() if key in known}

    def _count(self, kind: str, chosen: Collection[Process]) -> None:
        rises: dict[Stack, Count] = {}
        for process in (process for process in chosen if kind in process.heaps):
            counted = self._processes.setdefault(process.key, defaultdict(_Counted))[kind]
            for stack, rise in counted.rises(_totals(process.heaps[kind])).items():
                rises[stack] = rises.get(stack, _NONE).plus(rise)
        named = self._name(rises.keys())
        for stack in sorted(rises, key=lambda stack: -rises[stack].bytes):
            frames = rooted(named[stack].frames, kind)
            if filters.matches(frames, self._ignored):
                frames = IGNORED
            elif len(self.counts) >= MOST_STACKS and frames not in self.counts:
                frames = OTHERS
            self.counts[frames] = self.counts.get(frames, _NONE).plus(rises[stack])
