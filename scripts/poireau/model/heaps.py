"""The kinds of memory that are sampled. A runtime declares those that are its own."""

from typing import NamedTuple

from poireau.model.breakdown import Category
from poireau.model.stacks import Frame, Frames


class Heap(NamedTuple):
    kind: str  # its name in JSON
    number: int | None  # its name in a ledger
    title: str
    where: str  # follows a size, as in "holds 5 MiB in mappings"
    category: Category  # the part of RSS that it accounts for
    has_addresses: bool = True  # else its objects move, or have none
    has_births: bool = True  # else only sums by stack are known
    is_address_space: bool = False  # so only the resident share of a sample counts
    holder_command: str = ""  # that names what holds its samples; {} stands for the pid
    is_collected: bool = False  # so its level includes garbage, but for a full collection
    seconds_to_hold: float = 0.0  # for each object, if its agent can search for holders
    is_counted: bool = False  # its members' sizes come and go, so their number is what is judged
    has_own_limit: bool = False  # at which its runtime gives up, whatever the machine has
    step: str = ""  # what to do about its growth, if not to look for a holder

    @property
    def frame(self) -> Frame:
        """It stands for the stacks that map this heap."""
        return Frame(self.title)


def rooted(frames: Frames, kind: str) -> Frames:
    """Under a frame that names a runtime's heap, for formats that hold every heap in one tree."""
    return frames if kind == MALLOC.kind else (*frames, Frame(f"[{kind} heap]"))


MALLOC = Heap("malloc", 0, "Heap", "", ("heap", ""), holder_command="poireau why {}")
MAPPINGS = Heap("mapping", 1, "Mappings", " in mappings", ("mappings", ""), is_address_space=True)
THREADS = Heap(
    "thread",
    2,
    "Threads",
    " in the stacks of unjoined threads",
    ("stacks", ""),
    is_address_space=True,
    step="Join or detach each thread that it starts.",
)
