"""jemalloc."""

from poireau.allocators.base import Allocator
from poireau.target.memory import Region


class Jemalloc(Allocator):
    name, prefix = "jemalloc", "je"
    symbols = ("mallctl",)
    files = r"libjemalloc.*"
    library, package = "libjemalloc.so*", "libjemalloc2"

    def owns(self, region: Region) -> bool:
        return "nr" in region.flags
