"""What the analyzer asks of a runtime that keeps its own profile, and so needs no library."""

from typing import NamedTuple, Protocol

from poireau.messages import PoireauError
from poireau.model.polls import Sums
from poireau.model.profile import BlindSpot


class UnreadableError(PoireauError):
    """Its records are not as expected, so no figure may come from them. The message is a clause."""

    step = "Use the runtime's own profiler."

    def refusal(self, pid: int) -> PoireauError:
        return PoireauError(f"process {pid} cannot be read: {self}. {self.step}")


class OwnReading(NamedTuple):
    sums: list[Sums]  # of each heap that is being sampled
    blind_spots: list[BlindSpot]  # whose messages have {who} and {pid}
    collection_seconds: float | None = None  # the usual time between two, if any has run


class OwnProfile(Protocol):
    """Each raises UnreadableError, or OSError once the process has gone."""

    def read(self) -> OwnReading: ...

    def attach(self) -> str:
        """Turns sampling on, and says what was done. Only this and detach() write."""

    def detach(self) -> str: ...

    def close(self) -> None: ...
