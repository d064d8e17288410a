"""What the analyzer asks of an implementation of malloc. Every answer has a default."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from poireau.model.breakdown import Category, Details, Parts
from poireau.target.components import Component
from poireau.target.memory import ProcessMemory, Region
from poireau.target.tally import Tally

if TYPE_CHECKING:
    from poireau.allocators.blocks import Bounds

Span = tuple[int, int]


class Extent(NamedTuple):
    """A stretch of blocks that lie end to end."""

    start: int
    first_block: int
    end: int
    slack: int  # after its end, into which it may grow before it is read


class Layout(NamedTuple):
    lists: Sequence[Span]  # its own pointers to free blocks, which hold nothing
    extents: Sequence[Extent]
    has_caches: bool = False  # threads keep lists of free blocks, in blocks of their own
    main_locals: Sequence[Span] = ()  # blocks that hold the main thread's thread-locals


class Allocator(Component):
    prefix = ""  # of its own names for malloc and the rest
    library: str | None = None  # a glob for the file that `replay` preloads; None for libc's own
    package = ""  # Debian's
    remedies: ClassVar[Mapping[str, Mapping[str, str]]] = {}  # settings for `replay`, by name

    def owns(self, region: Region) -> bool:
        """For an anonymous region, where its live and free space cannot be told apart."""
        return False

    def claim(self, tally: Tally, details: Details, seconds: float) -> int | None:
        """Names its regions. Returns the free bytes that it would give back, if they are known.

        It may be loaded and not be the one in use, so `details` names the largest.
        """
        category = ("heap", f"{self.name}, live and free")
        others = max(
            (size for (part, _), size in tally.resident.items() if part == "heap"), default=0
        )
        for region in tally.open_regions():
            if region.is_anonymous and self.owns(region):
                tally.claim_rest(region, category)
        if tally.resident[category] > others:
            details.allocator, details.is_split = self.name, False
        return None

    def mapped_block(self, words: Sequence[int]) -> tuple[int, Category] | None:
        """The size and name of the block with a mapping of its own, from its first two words."""
        return None

    def layout(self, memory: ProcessMemory) -> Layout | None:
        """None unless its blocks can be bounded."""
        return None

    def bounds(self, start: int, end: int) -> "Bounds":
        """For an extent of its layout. Needs numpy."""
        raise NotImplementedError

    def thread_stacks(
        self, memory: ProcessMemory, below: Region, region: Region
    ) -> Iterable[range]:
        """For a C library's own: the stacks in `region`, whose neighbour is `below`."""
        return ()

    def has_thread_descriptor(self, memory: ProcessMemory, page: int) -> bool:
        """Likewise. Thread-locals lie beside a descriptor."""
        return False

    def about_free_space(self, parts: Parts, details: Details) -> str:
        """What would reduce it, as a clause that follows its size."""
        return "."
