"""A bound on memory, and how near it is."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Limit:
    cgroup: str | None = None  # None for the machine
    limit_bytes: int = 0
    used_bytes: int = 0  # what cannot be reclaimed: tmpfs counts, and page cache does not
    tmpfs_bytes: int = 0  # with shared memory; a part of `used_bytes`
    cache_bytes: int = 0  # page cache, which the kernel gives up before it kills
    swap_room: int = 0  # what may still be swapped out, once the limit is met
    oom_kills: int = 0  # since the cgroup was made, or the machine started

    @property
    def room(self) -> int:
        return max(self.limit_bytes - self.used_bytes, 0)
