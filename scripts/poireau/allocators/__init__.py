"""The implementations of malloc. Nothing outside this package names one."""

from poireau.allocators.base import Allocator
from poireau.allocators.glibc import Glibc
from poireau.allocators.jemalloc import Jemalloc
from poireau.allocators.mimalloc import Mimalloc
from poireau.allocators.tcmalloc import Tcmalloc
from poireau.target.components import Detector

# Sought in every process, and recognised by its own structures: a static program has no symbols.
DEFAULT: Allocator = Glibc()
OTHERS: tuple[Allocator, ...] = (Jemalloc(), Tcmalloc(), Mimalloc())

ALL = (DEFAULT, *OTHERS)
BY_NAME = {allocator.name: allocator for allocator in ALL}
detect = Detector(OTHERS)
