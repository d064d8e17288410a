"""Where a chain of pointers begins, and each reason why that may be unknown."""

from typing import NamedTuple

from poireau.model import retention
from poireau.target.procfs import Mapping

# A sample goes to the first kind that reaches it.
KINDS = GLOBAL, THREAD, KERNEL, MAPPING, DOUBT = "global", "thread", "kernel", "mapping", "doubt"
_EITHER = "blocks, which may be live or free"


class Origin(NamedTuple):
    kind: str
    name: str = ""  # of a doubt, a clause that follows "because"
    module: Mapping | None = None  # of a global: the first mapping of its file
    address: int = 0  # of a global


def doubt(reason: str) -> Origin:
    return Origin(DOUBT, reason)


def unbounded(allocator: str) -> Origin:
    return doubt(f"the pointers to them lie among {allocator} {_EITHER}")


def is_unbounded(origin: Origin) -> bool:
    return origin.name.endswith(_EITHER)


def hidden_by(runtime: str) -> Origin:
    return doubt(f"no plain pointer reaches them, but {runtime} may keep one out of sight")


EPOLL = Origin(KERNEL, "an epoll set")
DEAD_STACK = doubt("only the unused part of a thread's stack leads to them, so they may be lost")
FREED_SLOT = doubt("only a block that seems to have been freed points to them")
DISGUISED = doubt("only what may be a tagged or unaligned pointer reaches them")
UNKNOWN_CACHE = doubt(
    "a thread reaches them, but perhaps through a cache of the allocator's that is not known"
)
TORN = doubt("the pointers to them lie in a part of the heap whose blocks could not be bounded")
UNPLACED = doubt("their own blocks could not be bounded")
SWAPPED = doubt("some of the process is swapped out, and was not read")
UNREADABLE = doubt("some of the process's memory could not be read")
ENDED = doubt("the process ended during the scan")
OLD_LIBRARY = doubt("the process has an older library, whose tables look like its own memory")
FREED = doubt(retention.FREED)
MOVED = doubt("pointers to them moved during the scan (--pause prevents that)")
REGISTERS = doubt("no memory points to them, but a register may (--pause reads those)")
