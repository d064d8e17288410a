"""Groups processes into services, and says how fast each limit is being approached."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf

from poireau.analysis.growth import floor
from poireau.model.limits import Limit
from poireau.model.listing import ListedLimit, ListedProcess, Service, is_under, rank
from poireau.units import KIB, MIB

# The kernel counts pages in batches on each CPU, so a reading may be off by about this much.
PROCESS_ERROR, _LIMIT_ERROR = 64 * KIB, MIB
Levels = Sequence[tuple[float, int]]  # time and bytes


def readings(levels: Levels, error: int) -> list[floor.Reading]:
    return [floor.Reading(time, size, error**2) for time, size in levels]


def has_moved(levels: Levels) -> bool:
    return any(size != levels[0][1] for _, size in levels)


def growth(levels: Levels, comparisons: int, error: int = PROCESS_ERROR) -> float:
    rise = has_moved(levels) and floor.find_growth(readings(levels, error), comparisons)
    return rise.bytes_per_second if rise else 0.0


def group(processes: Sequence[ListedProcess]) -> list[Service]:
    by_pid = {each.pid: each for each in processes}
    members = defaultdict(list)
    for process in sorted(processes, key=rank):
        leader, seen = process, {process.pid}  # a reused pid could close a circle
        while (parent := by_pid.get(leader.parent or 0)) and parent.pid not in seen:
            if (parent.name, parent.cgroup) != (process.name, process.cgroup):
                break
            leader = parent
            seen.add(parent.pid)
        members[leader].append(process)
    return sorted(
        (Service(*pair) for pair in members.items()),
        key=lambda each: (-each.growth, -sum(one.private_bytes for one in each.members)),
    )


def approaches(
    histories: Sequence[Sequence[tuple[float, Limit]]], processes: Sequence[ListedProcess]
) -> list[ListedLimit]:
    """Where neighbours make a limit's own readings too noisy, its growing parts are added up."""
    growing = [each for each in processes if each.growth and not each.has_ended]
    found = []
    for history in histories:
        limit = history[-1][1]
        used = growth([(t, each.used_bytes) for t, each in history], len(histories), _LIMIT_ERROR)
        tmpfs = growth([(t, each.tmpfs_bytes) for t, each in history], len(histories))
        inside = sum(each.growth or 0 for each in growing if is_under(each.cgroup, limit.cgroup))
        found.append(ListedLimit(limit, used or inside + tmpfs, tmpfs))
    return sorted(
        found,
        key=lambda each: (
            inf if each.seconds_left is None else each.seconds_left,
            each.limit.room / max(each.limit.limit_bytes, 1),
        ),
    )
