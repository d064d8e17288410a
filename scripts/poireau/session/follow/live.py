"""Follows running processes through their ledgers, perf, or both.

A ledger that we can read is the authority on its process. perf's events for that process are
held back, and count only if the ledger goes before it has shown them, as it does with its process.
"""

import time
from collections import defaultdict, deque

from poireau.messages import say
from poireau.model.events import Birth, Ending, Event
from poireau.model.process import Memory, Process
from poireau.model.stacks import Stack
from poireau.model.store import Store
from poireau.session.collect.emitters import Emitters
from poireau.session.collect.ledgers import Ledgers
from poireau.session.collect.process_set import ProcessSet
from poireau.session.collect.unprofiled import UnprofiledProcesses
from poireau.sources.perf.feed import PerfFeed
from poireau.target import procfs

_LEAST_DELAY, _LONGEST_DELAY = 0.7, 20.0
_IDLE_TICK, _BUSY_TICK = 0.25, 0.05
_MOST_HELD = 100_000
_MOST_ALIASES = 20_000


class LiveFeed:
    def __init__(
        self, store: Store, processes: ProcessSet, ledgers: Ledgers | None, perf: PerfFeed | None
    ) -> None:
        self.store = store
        self._processes = processes
        self._ledgers = ledgers or Ledgers(store)
        self._finds_ledgers = ledgers is not None
        self._ledgers.with_perf = perf is not None
        self._perf = perf
        self._emitters = Emitters(store, "running")
        # perf needs no ledger, so one that cannot be read is then no blind spot.
        self._unprofiled = UnprofiledProcesses(store, None if perf else ledgers, lists_idle=False)
        self._held: defaultdict[Process, deque[Event]] = defaultdict(
            lambda: deque(maxlen=_MOST_HELD)
        )
        self._synced: dict[Process, float] = {}  # for ledgers that have gone
        self._aliases: dict[Stack, Stack] = {}  # perf's stacks, as a ledger has them
        self._tasks: dict[Process, procfs.Task | None] = {}
        self._exits: dict[Process, float] = {}
        self._dying: dict[Process, float] = {}
        self._ended: list[Process] = []
        self._next_tick = 0.0
        store.advance(time.monotonic())

    @property
    def delay(self) -> float:
        """How far behind perf is. A busy machine stretches this, so it is measured."""
        if not self._perf or not self._perf.is_running:
            return 0.0
        return min(max(time.monotonic() - self._perf.complete_until, _LEAST_DELAY), _LONGEST_DELAY)

    @property
    def is_finished(self) -> bool:
        is_reading = self._dying or self._ledgers.open or self._ledgers.own.open
        return not is_reading and self._processes.is_gone(self._grace)

    @property
    def _grace(self) -> float:
        return max(self.delay, _LEAST_DELAY) if self._perf else 0.0

    @property
    def is_blind(self) -> bool:
        """Whether perf has failed, and no ledger stands in."""
        if not self._perf or self._perf.is_running or self._processes.is_gone(0):
            return False
        return not self._ledgers.open

    def descriptors(self) -> list[int]:
        return self._perf.descriptors() if self._perf else []

    def seconds_to_wait(self) -> float:
        return max(self._next_tick - time.monotonic(), 0.0)

    def step(self) -> None:
        if self._perf:
            self._merge(self._emitters.attribute(self._perf.read()), self._emitters.forks)
        began = time.monotonic()
        if began < self._next_tick:
            return
        if self._perf:
            self._perf.tick()
        busy = self._follow_ledgers()
        self._ledgers.own.poll()
        self._ended += self._ledgers.own.take_ended()
        if self._finds_ledgers and self._processes.is_scan_due():
            self._find_ledgers()
        self._notice_deaths()
        self.store.advance(time.monotonic())
        spent = time.monotonic() - began
        self._next_tick = began + max(_BUSY_TICK if busy else _IDLE_TICK, 2 * spent)

    def settle(self) -> None:
        """Brings the store right up to date, for a report."""
        if self.delay >= _LONGEST_DELAY:
            say(f"perf is over {_LONGEST_DELAY:g} s behind, so its latest events are missing.")
        if self._finds_ledgers:
            self._find_ledgers()
        self._follow_ledgers()
        self._follow_ledgers(in_full=True)
        self._ledgers.own.reload()
        if not self._processes.is_everyone:
            self._unprofiled.take(self._processes.members())
        self.store.advance(time.monotonic())

    def take_ended(self) -> list[Process]:
        """The processes that have ended since the last call, with all their events applied."""
        if self._dying and len(self._ended) < 100 and self._processes.is_gone(0):
            return []  # they are all ending together
        ended, self._ended = self._ended, []
        return ended

    def retire(self, process: Process) -> None:
        self.store.retire(process)
        for table in (self._held, self._synced, self._tasks, self._exits, self._dying):
            table.pop(process, None)
        self._emitters.forget(process)

    def _find_ledgers(self) -> None:
        began = time.monotonic()
        self._ledgers.look_at(members := self._processes.members())
        if not self._processes.is_everyone:
            self._ledgers.own.look_at(members)
        self._processes.scanned(began)

    def _merge(self, events: list[tuple[Process, Event]], forks: list[tuple[int, int]]) -> None:
        for parent, child in forks:
            if parent in self._processes and not self._processes.is_everyone:
                self._processes.admit([child])
        forks.clear()
        strangers = set()
        for process, event in events:
            if process.pid not in self._processes:
                strangers.add(process)
                continue
            if process not in self._tasks:
                self._tasks[process] = procfs.task(process.pid or 0)
                if self._finds_ledgers and process.pid and not isinstance(event, Ending):
                    self._ledgers.look_at([process.pid])
            self._take(process, event)
        for process in strangers:
            self.retire(process)

    def _take(self, process: Process, event: Event) -> None:
        ledger = self._ledgers.open.get(process)
        if isinstance(event, Ending):
            self._exits[process] = event.time or time.monotonic()
        elif ledger and not ledger.is_second_to_perf:
            self._held[process].append(event)
        else:
            self._learn(process, event)
            if (event.time or 0) > (ledger.synced if ledger else self._synced.get(process, 0.0)):
                if isinstance(event, Birth) and event.stack in self._aliases:
                    event = event._replace(stack=self._aliases[event.stack])
                self.store.apply([(process, event)])

    def _learn(self, process: Process, event: Event) -> None:
        """From an event that a ledger may have shown already."""
        twin = process.malloc.live.get(event.id) if isinstance(event, Birth) else None
        if isinstance(event, Birth) and twin:
            if not twin.stack.frames:
                self.store.lend_stack(process, event)
            elif event.stack.frames and len(self._aliases) < _MOST_ALIASES:
                self._aliases[event.stack] = twin.stack

    def _follow_ledgers(self, *, in_full: bool = False) -> bool:
        """Whether there were many events."""
        losses, busy = self.store.unrepaired_losses, False
        for process, ledger in list(self._ledgers.open.items()):
            before = ledger.events
            if in_full or (ledger.is_second_to_perf and (losses or not self.delay)):
                is_there = ledger.reload()
            else:
                is_there = ledger.read_header() if ledger.is_second_to_perf else ledger.follow()
            busy |= ledger.events - before > 100
            held = self._held[process]
            while held and (held[0].time or 0) <= ledger.synced:
                self._learn(process, held.popleft())
            if not is_there or process.is_over:
                self._ledgers.close(process)
                self._synced[process] = ledger.synced
                self._dying[process] = time.monotonic()
                while held:
                    self._take(process, held.popleft())
        if all(process in self._ledgers.open for process in self.store.processes.values()):
            self.store.unrepaired_losses -= losses
        return busy

    def _notice_deaths(self) -> None:
        now = time.monotonic()
        for process, task in self._tasks.items():
            if process in self._ledgers.open or process in self._dying or process.is_over:
                continue
            if process in self._exits or not (task and task.is_alive()):
                self._dying[process] = now
            elif memory := procfs.memory(task.pid):
                process.memory = Memory(*memory)
        for process, noticed in list(self._dying.items()):
            if now >= noticed + self._grace:
                del self._dying[process]
                self._mark_ended(process, noticed)

    def _mark_ended(self, process: Process, noticed: float) -> None:
        if not self._perf and not process.is_over:
            process.warning = (
                "This is the last look at the ledger, so what was freed in the final moments shows "
                "as live. POIREAU_LEDGER_DIR, or perf, would have seen the end."
            )
        if process in self._exits:
            self.store.end(process, "exited", self._exits[process])
        self.store.end(
            process, "killed" if self._perf and not self.store.lost_events else "ended", noticed
        )
        if process.ended_wall is None:
            process.ended_wall = time.time() - time.monotonic() + (process.ended or noticed)
        if process.state != "killed" and procfs.is_running(process.pid or 0):  # it called exec
            self.retire(process)
        else:
            self._ended.append(process)

    def close(self) -> None:
        if self._perf:
            self._perf.close()
