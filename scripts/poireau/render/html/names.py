"""Shortens names for showing, but never so that two of them read the same."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from poireau.model.profile import Site
from poireau.model.stacks import Frame

_WORD = re.compile(r"\w+")
_LONGEST_HINT = 48


def _hints(names: Sequence[str]) -> Iterator[str]:
    """For each of some names that shorten alike, the words that the others most lack."""
    words = [list(dict.fromkeys(_WORD.findall(name[:8192]))) for name in names]
    counts = Counter(word for each in words for word in each)
    hints = []
    for each in words:
        rare = sorted((word for word in each if counts[word] < len(names)), key=counts.__getitem__)
        hint = " ".join(rare[: 1 if rare and counts[rare[0]] == 1 else 2])
        hints.append(hint[:_LONGEST_HINT] + "..." * (len(hint) > _LONGEST_HINT))
    repeats = Counter(hints)
    for number, hint in enumerate(hints, start=1):
        yield hint if hint and repeats[hint] == 1 else f"{hint} #{number}".strip()


class Names:
    def __init__(self, sites: Iterable[Site]) -> None:
        alike = defaultdict(list)
        for name in sorted({frame.function or "" for site in sites for frame in site.frames}):
            alike[Frame(name).brief].append(name)
        self._hints: dict[str | None, str] = {}
        for names in alike.values():
            self._hints.update(zip(names, _hints(names), strict=True) if names[1:] else ())

    def shown(self, frame: Frame) -> str:
        hint = self._hints.get(frame.function)
        return f"{frame.brief} [{hint}]" if hint else frame.brief

    def renamed(self, frame: Frame) -> Frame:
        """For sentences that are shared with the text report."""
        return frame._replace(function=self.shown(frame)) if frame.function else frame
