"""The implementations of malloc. Nothing outside this package names one."""

from poireau.allocators.base import Allocator
from poireau.allocators.glibc import Glibc
from poireau.allocators.jemalloc import Jemalloc
from poireau.allocators.mimalloc import Mimalloc
from poireau.allocators.musl import Musl
from poireau.allocators.tcmalloc import Tcmalloc
from poireau.target.components import Detector
from poireau.target.memory import ProcessMemory

# A C library's is recognised by its own structures: a static program has no symbols.
DEFAULT: Allocator = Glibc()
OTHERS: tuple[Allocator, ...] = (Jemalloc(), Tcmalloc(), Mimalloc())

ALL = (DEFAULT, Musl(), *OTHERS)
BY_NAME = {allocator.name: allocator for allocator in ALL}
detect = Detector(OTHERS)


def of_libc(memory: ProcessMemory) -> Allocator:
    """That of the process's C library, which also knows its threads."""
    return Musl() if Musl.is_in_use(memory) else DEFAULT
