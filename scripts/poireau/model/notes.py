"""What a reader must know before trusting a profile's numbers."""

from poireau.model.heap import Heap
from poireau.model.process import Process
from poireau.model.profile import Profile
from poireau.model.sites import add_up
from poireau.units import MIB, counted, size_text

_NOTABLE = 32 * MIB
_ELSEWHERE = (
    "The rest is free space that the allocator keeps, or memory that did not come from malloc. "
    "To see if another allocator would do better, use `poireau trace`, then `poireau replay`."
)


def _unexplained(heap: Heap, processes: list[Process]) -> str | None:
    measured = [process for process in processes if process.memory]
    if not measured or any(process.started is None for process in measured):
        return None
    period = max(process.period for process in measured)
    live = add_up(sample for p in measured for sample in p.live.values()).estimate(period)
    margin = live.bytes_high - live.bytes
    # The history has the heap of all processes, but the RSS of one.
    is_alone = sum(bool(process.live) for process in heap.processes.values()) <= 1
    points = [point for point in heap.history if point.anonymous is not None and is_alone]
    if len(points) > 2:
        rise = (points[-1].anonymous or 0) - (points[0].anonymous or 0)
        explained = max(points[-1].bytes - points[0].bytes, 0)
        if rise > 2 * explained + margin + _NOTABLE:
            return (
                f"malloc does not explain the growth: anonymous RSS rose by {size_text(rise)} and "
                f"the live heap by {size_text(explained)}. {_ELSEWHERE}"
            )
    anonymous = max((p.memory.anonymous for p in measured if p.memory and not p.is_over), default=0)
    if anonymous > 1.5 * live.bytes_high + _NOTABLE:
        return (
            f"malloc does not explain the RSS: {size_text(anonymous)} of it is anonymous, and the "
            f"live heap is at most {size_text(live.bytes_high)}. {_ELSEWHERE}"
        )
    return None


def about_sums(profile: Profile) -> list[str]:
    """For a total that the heap may never have reached at one time."""
    holders = [process for process in profile.processes if process.estimate.samples]
    if len(holders) > 1 and profile.view == "peak" and any(not s.blocks for s in profile.sites):
        return ["This adds up each process's own peak, so the true peak may be lower."]
    ended = [process for process in holders if process.state not in ("running", "recorded")]
    if len(holders) > 1 and ended and profile.view == "live":
        return [f"This includes what {counted(len(ended), 'process', 'processes')} held on ending."]
    return []


def caveats(heap: Heap, processes: list[Process]) -> list[str]:
    found = list(dict.fromkeys(process.warning for process in processes if process.warning))
    if not processes and not heap.retired:
        found.append(
            "No process has reported a sample, so this says nothing about leaks. Wait longer, use "
            "a shorter period, or check the set-up with `poireau doctor PID`."
        )
    if heap.unrepaired_losses:
        found.append(
            "Events were lost, so a freed block may be shown as live, or a live one be missing. "
            "Use a longer period, or a ledger, which repairs losses."
        )
    elif heap.lost_events:
        found.append("Events were lost, but the live samples were checked against the ledger.")
    if any(p.started is None and p.state == "running" for p in processes) or heap.unmatched_frees:
        found.append("Blocks allocated before the first event are not counted.")
    if declined := sum(process.declined for process in processes):
        found.append(
            f"The library had no room for {counted(declined, 'sample')}, so the estimates are "
            "low. Use a longer period, or raise the limit that it met."
        )
    if damaged := sum(process.damaged for process in processes):
        found.append(f"This is a partial result: {counted(damaged, 'record')} could not be read.")
    if unexplained := _unexplained(heap, processes):
        found.append(unexplained)
    return found
