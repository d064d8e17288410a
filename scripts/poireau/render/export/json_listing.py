"""The JSON form of `poireau ps`. docs/ps.md lists the fields."""

import json
from math import inf

from poireau.model.listing import ListedLimit, Listing


def _limit(listed: ListedLimit) -> dict[str, object]:
    limit = listed.limit
    return {
        "cgroup": limit.cgroup,
        "limit_bytes": limit.limit_bytes,
        "used_bytes": limit.used_bytes,
        "tmpfs_bytes": limit.tmpfs_bytes,
        "page_cache_bytes": limit.cache_bytes,
        "swap_room_bytes": limit.swap_room,
        "oom_kills": limit.oom_kills,
        "growth_bytes_per_second": listed.growth,
        "tmpfs_growth_bytes_per_second": listed.tmpfs_growth,
        "seconds_left": listed.seconds_left,
    }


def render(listing: Listing) -> bytes:
    leaders = {each.pid: group.leader.pid for group in listing.services for each in group.members}
    slowest = listing.slowest_visible
    document = {
        "time": listing.time,
        "seconds": listing.seconds,
        "slowest_visible_bytes_per_second": slowest if slowest < inf else None,
        "processes": [
            {
                "pid": each.pid,
                "name": each.name,
                "rss_bytes": each.rss_bytes,
                "private_bytes": each.private_bytes,
                "change_bytes": each.change_bytes,
                "growth_bytes_per_second": each.growth,
                "cgroup": each.cgroup,
                "age_seconds": each.age_seconds,
                "leader": leaders[each.pid],
                "sampled": each.is_sampled,
                "ended": each.has_ended,
            }
            for each in listing.processes
        ],
        "cgroups": [_limit(each) for each in listing.limits if each.limit.cgroup],
        "machine": next((_limit(each) for each in listing.limits if not each.limit.cgroup), None),
        "deaths": [death._asdict() for death in listing.deaths],
        "notes": listing.notes,
    }
    return json.dumps(document).encode() + b"\n"
