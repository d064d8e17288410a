"""The tcmalloc of gperftools."""

from poireau.allocators.base import Allocator
from poireau.target.components import Plumbing
from poireau.target.memory import Region


class Tcmalloc(Allocator):
    name, prefix = "tcmalloc", "tc"
    symbols = ("tc_version",)
    plumbing = Plumbing(pools=r"tcmalloc::|tc_(?:new|\w*alloc)|TCMalloc_|\w+SysAllocator::")
    files = r"libtcmalloc.*"
    library, package = "libtcmalloc_minimal.so*", "libtcmalloc-minimal4"

    def owns(self, region: Region) -> bool:
        return region.path == "[heap]"
