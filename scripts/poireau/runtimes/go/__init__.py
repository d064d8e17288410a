"""Go."""

from typing import ClassVar

from poireau.runtimes.base import Runtime
from poireau.target.elf import Elf
from poireau.target.memory import Region
from poireau.target.tally import Tally

GO_HEAP = "Go's heap"
_ARENAS = range(0xC0 << 32, 0x100 << 32)


class Go(Runtime):
    name = "go"
    regions: ClassVar = {GO_HEAP: "Go's own heap profile (runtime/pprof) lists what it holds."}

    def is_in(self, elf: Elf) -> bool:
        return ".go.buildinfo" in elf.sections

    def claim(self, tally: Tally, region: Region) -> None:
        if region.start in _ARENAS:
            tally.claim_rest(region, ("mappings", GO_HEAP))
