"""mimalloc."""

from poireau.allocators.base import Allocator
from poireau.target.memory import Region


class Mimalloc(Allocator):
    name, prefix = "mimalloc", "mi"
    symbols = ("mi_version",)
    files = r"libmimalloc.*"
    library, package = "libmimalloc.so*", "libmimalloc2.0"

    def owns(self, region: Region) -> bool:
        return "nr" in region.flags
