"""jemalloc."""

from poireau.allocators.base import Allocator
from poireau.target.components import Plumbing
from poireau.target.memory import Region


class Jemalloc(Allocator):
    name, prefix = "jemalloc", "je"
    symbols = ("mallctl", "je_mallctl", "_rjem_mallctl")
    plumbing = Plumbing(
        pools=r"_?_rjem_|je_(?!free)|imalloc|iallocztm|malloc_default|tcache_alloc|ehooks_"
        r"|arena_(?:malloc|bin_|extent_|slab_)|extent_(?:alloc|grow)|(?:os_)?pages_map"
    )
    files = r"libjemalloc.*"
    library, package = "libjemalloc.so*", "libjemalloc2"

    def owns(self, region: Region) -> bool:
        return "nr" in region.flags
