"""The difference between two profiles as a page, with a differential flame graph."""

from collections import defaultdict
from collections.abc import Iterator
from math import hypot

from poireau.analysis import blame
from poireau.analysis.diff import Change, Comparison
from poireau.model.breakdown import PARTS
from poireau.render import comparison
from poireau.render.comparison import signed
from poireau.render.html import charts, markup, profile_page
from poireau.render.html.explorer import JUMP, Cell, Column, Explorer, Row, Stack, Tab, Table
from poireau.render.html.markup import part
from poireau.render.html.names import Names
from poireau.units import counted, size_text

_COLUMNS = (
    Column("change", "Change"),
    Column("old", "Before"),
    Column("new", "After"),
    Column("verdict", "Verdict", is_number=False),
)
_TABS = (
    Tab("change", "By change", 0, 0, "bytes gained or lost", " gained or lost"),
    Tab(
        "size",
        "By size",
        0,
        1,
        "the larger of before and after",
        " at their larger size",
    ),
)


def _stack(explorer: Explorer, change: Change) -> Stack:
    frames, lead = explorer.frames(change.frames, blame.lead(change.frames), cut=change.cut)
    widths = abs(change.bytes), max(change.old_bytes, change.new_bytes)
    heading = f"{signed(change.bytes)}, {comparison.word(change)}"
    heat = change.bytes if change.is_real else 0
    amounts = {"change": change.bytes, "old": change.old_bytes, "new": change.new_bytes}
    details = comparison.described(change)
    return Stack(frames, lead, widths, heat, heading, details, change.cut, amounts)


def _cells(changes: list[Change]) -> list[Cell]:
    old, new = sum(c.old_bytes for c in changes), sum(c.new_bytes for c in changes)
    low = new - old - round(hypot(*(c.bytes - c.low for c in changes)))
    high = new - old + round(hypot(*(c.high - c.bytes for c in changes)))
    words = sorted({comparison.word(change) for change in changes if change.is_real})
    word = " and ".join(words) or comparison.word(changes[0])
    return [
        Cell(signed(new - old), new - old, f"{signed(low)} to {signed(high)}"),
        Cell(size_text(old), old),
        Cell(size_text(new), new),
        Cell(word, 2 if not words else 0 if words[0].startswith("grew") else 1),
    ]


def _urgency(change: Change) -> tuple[bool, bool, int]:
    return not change.grew, not change.is_real, -abs(change.bytes)


def _explorer(result: Comparison, names: Names) -> str:
    explorer, by_lead = Explorer(names), defaultdict(list)
    for change in sorted(result.changes, key=_urgency):
        by_lead[blame.lead_key(blame.lead_frame(change.frames))].append(change)
    rows: list[Row] = []
    stacks: list[Stack] = []
    for changes in by_lead.values():
        first, frames = len(stacks), changes[0].frames
        stacks += [_stack(explorer, change) for change in changes]
        lead, native = explorer.frame(blame.lead_frame(frames)), blame.native(frames)
        via = explorer.frame(native) if native else None
        tone: markup.Tone = "alarm" if changes[0].grew else "plain"
        rows.append(Row(lead, via, [*range(first, len(stacks))], _cells(changes), tone, []))
    explorer.tables.append(Table("place", _COLUMNS, rows, stacks))
    if stacks:  # chance alone should not fill the graph
        explorer.tabs += _TABS if any(change.is_real for change in result.changes) else _TABS[::-1]
    return explorer.render(colours=("grew", "shrank"))


def _verdict(result: Comparison) -> str:
    rest = [*filter(None, [result.memory_cause]), *comparison.warnings(result)]
    tone: markup.Tone = "alarm" if result.grown else "doubt" if rest else "calm"
    if tone == "calm" and (result.total.grew or not result.changes):
        tone = "doubt"
    jump = JUMP * bool(result.grown)
    return markup.verdict(tone, comparison.verdict(result), markup.prose(rest), jump)


def _figures(result: Comparison) -> Iterator[tuple[str, str, str]]:
    total = result.total
    yield "Change", signed(total.bytes), f"{signed(total.low)} to {signed(total.high)}"
    for name, profile in (("Before", result.old), ("After", result.new)):
        estimate = profile.estimate
        yield name, size_text(estimate.bytes), f"from {counted(estimate.samples, 'sample')}"
    if parts := result.memory_changes:
        yield "Change in RSS", signed(sum(parts.values())), ""


def _memory(result: Comparison) -> str:
    old, new, parts = result.old.memory, result.new.memory, result.memory_changes
    if not (old and new and any(parts.values())):
        return ""
    bars = (
        charts.Bar(PARTS[name], (old.sizes[name], new.sizes[name]), signed(parts[name]))
        for name in sorted(parts, key=lambda name: -abs(parts[name]))
        if parts[name]
    )
    return charts.bars("The parts of the RSS that changed", bars)


def render(result: Comparison) -> bytes:
    old, new = (", ".join(profile_page.about(profile)) for profile in (result.old, result.new))
    names = Names([*result.old.sites, *result.new.sites])
    body = (
        part("answer", _verdict(result)),
        part("pictures", markup.figures(_figures(result)), _memory(result)),
        _explorer(result, names),
        part("small-print", markup.prose([comparison.SMALL_PRINT], "faint")),
    )
    title = f"{profile_page.subject(result.new)}: difference"
    return markup.document(title, [f"before: {old}", f"after: {new}"], "".join(body))
