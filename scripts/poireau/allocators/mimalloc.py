"""mimalloc."""

from poireau.allocators.base import Allocator
from poireau.target.components import Plumbing
from poireau.target.memory import Region


class Mimalloc(Allocator):
    name, prefix = "mimalloc", "mi"
    symbols = ("mi_version",)
    plumbing = Plumbing(pools=r"_?mi_\w*(?:alloc|mmap|page_fresh|reserve|new)")
    files = r"libmimalloc.*"
    library, package = "libmimalloc.so*", "libmimalloc2.0"

    def owns(self, region: Region) -> bool:
        return "nr" in region.flags
