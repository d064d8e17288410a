"""The single events that a profile tells in full: faults, and the latest frees."""

from poireau.model.events import RECENT_FREES, Fault, Moment
from poireau.model.process import Process
from poireau.model.profile import FaultSummary, FreeSummary
from poireau.model.stacks import NO_STACK, Namer
from poireau.model.store import Store

_UNKNOWN = Moment(None, None, NO_STACK)


def _between(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else max(end - start, 0.0)


def _describe_fault(store: Store, process: Process, fault: Fault, name: Namer) -> FaultSummary:
    moments = (fault.allocated or _UNKNOWN, fault.freed or _UNKNOWN, fault.accessed)
    named = name({moment.stack for moment in moments})
    start = store.since if process.started is None else process.started
    allocated, freed, accessed = moments
    return FaultSummary(
        fault.kind,
        process.pid,
        fault.address,
        fault.address - fault.block,
        fault.size,
        named[allocated.stack].frames,
        named[freed.stack].frames,
        named[accessed.stack].frames,
        allocated.thread,
        freed.thread,
        accessed.thread,
        *(_between(start, moment.time) for moment in moments),
    )


def faults(store: Store, processes: list[Process], name: Namer) -> list[FaultSummary]:
    return [_describe_fault(store, p, fault, name) for p in processes for fault in p.faults]


def frees(store: Store, processes: list[Process], name: Namer) -> list[FreeSummary]:
    """Latest first."""
    found = [(process, *pair) for process in processes for pair in process.recent]
    found = sorted(found, key=lambda free: free[2].time or 0)[: -RECENT_FREES - 1 : -1]
    named = name({event.stack for free in found for event in free[1:] if event})
    return [
        FreeSummary(
            "realloc" if release.by_realloc else "free",
            release.size,
            release.address,
            process.pid,
            _between(release.time, process.ended or store.now),
            _between(sample.time, release.time) if sample else None,
            named[sample.stack].frames if sample else (),
            named[release.stack].frames,
        )
        for process, sample, release in found
    ]
