"""Compares what a process has resident with what its samples account for."""

from poireau.analysis import address_space
from poireau.analysis.growth import attach_artifacts
from poireau.analysis.sites import held_by
from poireau.model.estimates import total
from poireau.model.process import Process
from poireau.model.store import Store
from poireau.units import MIB, size_text

_NOTABLE = 32 * MIB


def _elsewhere(processes: list[Process]) -> str:
    is_explained = any(process.rss.breakdown for process in processes)
    return "" if is_explained else " `poireau memory PID` says what the rest is."


def _has_agent(process: Process) -> bool:
    """Then a runtime's heap is sampled too, and its garbage makes RSS no measure of the samples."""
    return any(state.since is not None for state in process.heaps.values())


def _measured(processes: list[Process]) -> list[Process]:
    """None, unless each has been sampled since its start."""
    measured = [process for process in processes if process.memory and process.source.sees_malloc]
    is_polled = any(state.polls for process in measured for state in process.heaps.values())
    if is_polled or any(map(_has_agent, measured)):
        return []
    return (
        [] if any(not p.source.is_complete or p.source.began_late for p in measured) else measured
    )


def _anonymous(process: Process) -> int:
    return process.memory.anonymous if process.memory else 0


def _heap_range(processes: list[Process]) -> tuple[int, int]:
    """The estimate, and the most that it may be."""
    period = max(process.period for process in processes)
    live = total(map(held_by, processes)).estimate(period)
    return live.bytes, live.bytes_high


def heirs(processes: list[Process]) -> list[Process]:
    """Those that were forked from a process which is not among them."""
    keys, pids = {p.key for p in processes}, {p.pid for p in processes if p.pid}
    forked = (process for process in processes if process.lineage.inherited_bytes != 0)
    return [
        p for p in forked if p.lineage.parent_image not in keys and p.lineage.parent_pid not in pids
    ]


def exceeds_heap(process: Process, among: list[Process]) -> bool:
    inherited = process.lineage.inherited_bytes or 0
    return _anonymous(process) > 1.5 * (_heap_range(among)[1] + inherited) + _NOTABLE


def is_mostly_unseen(process: Process, everyone: list[Process]) -> bool:
    """Whether all that it ever took from malloc would not fill a tenth of its memory."""
    own = _anonymous(process) - _NOTABLE // 2
    if own <= 0 or not _measured([process]):
        return False
    if process.lineage.is_forked:  # so it began with its parent's pages
        parents = (
            p
            for p in everyone
            if p.key == process.lineage.parent_image or p.pid == process.lineage.parent_pid
        )
        own -= max(map(_anonymous, parents), default=own)
    freed = sum(turnover.freed.bytes for turnover in process.malloc.turnover.values())
    return own > 10 * (freed + _heap_range([process])[1])


def outgrows_samples(process: Process) -> bool:
    """Whether an attached process has gained far more than its samples can account for."""
    if (gained := attach_artifacts.memory_gained(process)) is None or process.source.is_detached:
        return False
    if _has_agent(process):
        return False
    most = max(_heap_range([process])[1], total(process.malloc.peak.values()).bytes)
    mapped = sum(sample.weight for sample in address_space.samples(process))
    return gained > 2 * most + mapped + _NOTABLE // 4


def unexplained_growth(store: Store, processes: list[Process]) -> str | None:
    # The history has the heap of all processes, but the RSS of one.
    is_alone = sum(bool(process.malloc.live) for process in store.processes.values()) <= 1
    points = [point for point in store.history if point.anonymous is not None and is_alone]
    if len(points) <= 2 or not (measured := _measured(processes)):
        return None
    live, most = _heap_range(measured)
    rise = (points[-1].anonymous or 0) - (points[0].anonymous or 0)
    explained = max(points[-1].bytes - points[0].bytes, 0)
    if rise <= 2 * explained + most - live + _NOTABLE:
        return None
    return (
        f"malloc does not explain the growth: anonymous RSS rose by {size_text(rise)} and "
        f"the live heap by {size_text(explained)}." + _elsewhere(measured)
    )


def unexplained_size(store: Store, processes: list[Process]) -> str | None:
    measured = _measured(processes)
    unknown = {process for process in heirs(processes) if process.lineage.inherited_bytes is None}
    running = [p for p in measured if not (p.is_over or p.source.is_bypassed or p in unknown)]
    largest = max(running, key=_anonymous, default=None)
    if not largest or not exceeds_heap(largest, measured) or unexplained_growth(store, processes):
        return None
    inherited = largest.lineage.inherited_bytes if largest in heirs(processes) else 0
    besides = f", besides about {size_text(inherited)} inherited at fork" if inherited else ""
    return (
        f"malloc does not explain the RSS: {size_text(_anonymous(largest))} of it is anonymous, "
        f"and the live heap is at most {size_text(_heap_range(measured)[1])}{besides}."
        + _elsewhere(measured)
    )
