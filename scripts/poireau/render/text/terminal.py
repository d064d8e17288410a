"""Lays plain text out for a terminal or a log. Whatever it is given stays text."""

import textwrap
from typing import NamedTuple

from poireau.analysis import blame
from poireau.messages import printable
from poireau.model.stacks import Frames
from poireau.render.findings import folded

BOLD, DIM, RED, YELLOW = "1", "2", "1;31", "33"
_PROSE_WIDTH = 100


class Style(NamedTuple):
    width: int | None = None  # None for a file, where no name is cut
    colour: bool = False
    top: int = 20  # 0 for all
    frames: int = 10  # 0 for all


def shortened(text: str, width: int) -> str:
    """Keeps both ends, since a C++ name has its class at one and its function at the other."""
    if len(text) <= width:
        return text
    head = max(width - 3, 2) // 2
    return f"{text[:head]}...{text[head + 3 - max(width, 6) :]}"


class Page:
    def __init__(self, style: Style) -> None:
        self.style = style
        self._lines: list[str] = []

    def line(self, text: str = "", colour: str = "") -> None:
        text = printable(text)
        if self.style.width:
            text = shortened(text, self.style.width)
        self._lines.append(f"\x1b[{colour}m{text}\x1b[0m" if colour and self.style.colour else text)

    def gap(self) -> None:
        if self._lines and self._lines[-1]:
            self.line()

    def prose(self, text: str, colour: str = "", indent: str = "") -> None:
        """In a file a sentence stays on one line, for grep."""
        width = self.style.width
        lines = (
            textwrap.wrap(
                printable(text), min(width, _PROSE_WIDTH) - len(indent), break_on_hyphens=False
            )
            if width
            else [text]
        )
        for line in lines:
            self.line(indent + line, colour)

    def table(self, rows: list[list[str]], right: tuple[int, ...] = ()) -> None:
        """The first row is the heading, and `right` lists the columns of numbers."""
        rows = [[printable(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for number, row in enumerate(rows):
            cells = (
                cell.rjust(widths[i]) if i in right else cell.ljust(widths[i])
                for i, cell in enumerate(row)
            )
            self.line(("  " + "  ".join(cells)).rstrip(), "" if number else DIM)

    def stack(self, frames: Frames, *, cut: bool = False, lead: int | None = None) -> None:
        """Marks the frame to act on, and keeps the wrappers beneath it to one line."""
        if not frames:
            self.line("      [no stack]", DIM)
            return
        lead = blame.lead(frames) if lead is None else lead
        limit = self.style.frames
        frames, lead = folded(frames, lead) if limit else (frames, lead)
        first = lead if limit else 0
        end = min(first + limit, len(frames)) if limit else len(frames)
        if first:
            via = " < ".join(frame.brief for frame in frames[:first])
            self.line(shortened(f"      via {via}", _PROSE_WIDTH), DIM)
        for index in range(first, end):
            frame = frames[index]
            place = f" ({frame.location})" if frame.location else ""
            place += " [inlined]" if frame.inlined else ""
            name = printable(frame.brief if limit else frame.name)
            if self.style.width:
                name = shortened(name, max(self.style.width - len(place) - 6, 16))
            self.line(f"    {'>' if index == lead else ' '} {name}{place}", BOLD * (index == lead))
        if end < len(frames):
            self.line(f"      ... and {len(frames) - end} more", DIM)
        elif cut:
            self.line("      ... (the stack was cut here)", DIM)

    def __len__(self) -> int:
        return len(self._lines)

    def encode(self, most_lines: int | None = None) -> bytes:
        return "".join(f"{line}\n" for line in self._lines[:most_lines]).encode()
