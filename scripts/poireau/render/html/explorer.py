"""The flame graph and the table beneath it: their controls, and the data that assets/ draws."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from poireau.analysis import blame
from poireau.messages import printable
from poireau.model.stacks import Frame, Frames
from poireau.render import findings
from poireau.render.html import markup
from poireau.render.html.charts import Points
from poireau.render.html.names import Names

JUMP = '<p><button data-key="jump">Show its stack</button></p>'  # that of the first row
_CUT = Frame("[outer frames cut]")
_CONTROLS = """
<div id="explorer"><div class="controls"><h2>Stacks</h2><span id="tabs"></span>
<input id="search" type="search" placeholder="Search names and files ( / )" aria-label="Search">
<label><input id="invert" type="checkbox"> Invert</label>
<label><input id="whole" type="checkbox"> Whole names</label>
<button id="reset" disabled>Reset zoom</button></div>
<p id="key" class="legend"></p><div id="flame" role="tree" aria-label="Flame graph"></div>
<p id="status" class="faint"></p><p id="count" role="status"></p>
<table id="sites"><thead></thead><tbody></tbody></table><p id="rest" class="faint"></p></div>
"""


class Cell(NamedTuple):
    text: str = ""
    order: float = 0
    remark: str = ""


class Column(NamedTuple):
    key: str
    title: str
    is_number: bool = True


class Stack(NamedTuple):
    frames: list[int]  # innermost first
    lead: int  # an index into those
    widths: Sequence[int]  # one for each tab that shows it
    heat: int  # the bytes to colour: positive for growth, and negative for shrinkage
    heading: str
    details: str
    is_cut: bool
    amounts: Mapping[str, int] | None = None  # by column; that of "bytes" is its first width


class Row(NamedTuple):
    lead: int
    native: int | None
    stacks: Sequence[int]
    cells: Sequence[Cell]
    tone: markup.Tone
    history: Points
    notes: Sequence[str] = ()


class Table(NamedTuple):
    noun: str  # for a row
    columns: Sequence[Column]
    rows: Sequence[Row]  # what matters most comes first
    stacks: Sequence[Stack]


class Tab(NamedTuple):
    key: str
    title: str
    table: int
    width: int  # an index into each stack's widths
    meaning: str  # of a frame's width
    unit: str = ""  # follows a sum of widths


class Explorer:
    """Holds each frame once, with its whole name and path."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._indexes: dict[object, int] = {}
        self._frames: list[Frame] = []
        self.tables: list[Table] = []
        self.tabs: list[Tab] = []  # the first is shown first

    def frame(self, frame: Frame) -> int:
        index = self._indexes.setdefault(blame.lead_key(frame), len(self._frames))
        if index == len(self._frames):
            self._frames.append(frame)
        return index

    def frames(self, frames: Frames, lead: int, *, cut: bool) -> tuple[list[int], int]:
        """Those worth showing, and where the lead is among them."""
        frames, lead = findings.folded(frames, lead)
        indexes = [*map(self.frame, frames or [blame.NOWHERE])]
        lead = min(lead, len(indexes) - 1)
        return [*indexes, self.frame(_CUT)] if cut else indexes, lead

    def _described(self) -> Iterator[list[str]]:
        for frame in self._frames:
            shown, line = self._names.shown(frame), f":{frame.line}" * bool(frame.line)
            path = frame.file + line if frame.file else ""
            longer = ("", "") if shown == frame.name else (frame.brief, frame.name)
            texts = (shown, frame.location, path, frame.module, frame.language, *longer)
            yield [printable(text or "") for text in texts]

    def render(self, axis: str = "", colours: tuple[str, str] = ("growing", "")) -> str:
        """`colours` names positive and negative heat."""
        value = {
            "frames": list(self._described()),
            "tables": [table._asdict() for table in self.tables],
            "tabs": [tab._asdict() for tab in self.tabs],
            "axis": axis,
            "colours": colours,
        }
        return _CONTROLS + markup.part("data", markup.data(value, "stacks"))
