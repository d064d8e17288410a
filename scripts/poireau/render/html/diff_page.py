"""The difference between two profiles as a page, with a differential flame graph."""

from collections.abc import Iterator

from poireau.analysis import blame
from poireau.analysis.diff import Change, Comparison
from poireau.model.breakdown import PARTS
from poireau.model.heaps import MALLOC
from poireau.render import comparison
from poireau.render.comparison import signed
from poireau.render.html import charts, markup, profile_page
from poireau.render.html.explorer import JUMP, Cell, Column, Explorer, Row, Stack, Tab, Table
from poireau.render.html.markup import part
from poireau.render.html.names import Names
from poireau.units import size_text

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


def _stack(explorer: Explorer, change: Change, line: Change) -> Stack:
    lead = blame.lead_for(change.frames, line.lead_frame)
    frames, lead = explorer.frames(change.frames, lead, cut=change.cut)
    widths = abs(change.bytes), max(change.old_bytes, change.new_bytes)
    heading = f"{signed(change.bytes)}, {comparison.word(change)}"
    heat = change.bytes if change.is_real or line.is_real else 0
    amounts = {"change": change.bytes, "old": change.old_bytes, "new": change.new_bytes}
    details = comparison.described(change)
    return Stack(frames, lead, widths, heat, heading, details, change.cut, amounts)


def _cells(line: Change) -> list[Cell]:
    return [
        Cell(signed(line.bytes), line.bytes, f"{signed(line.low)} to {signed(line.high)}"),
        Cell(size_text(line.old_bytes), line.old_bytes),
        Cell(size_text(line.new_bytes), line.new_bytes),
        Cell(comparison.word(line), 0 if line.grew else 1 if line.is_real else 2),
    ]


def _urgency(change: Change) -> tuple[bool, bool, int]:
    return not change.grew, not change.is_real, -abs(change.bytes)


def _explorer(result: Comparison, names: Names) -> str:
    explorer = Explorer(names)
    rows: list[Row] = []
    stacks: list[Stack] = []
    for line in sorted(result.findings, key=_urgency):
        first, native = len(stacks), blame.native(line.frames)
        stacks += [_stack(explorer, each, line) for each in sorted(line.stacks, key=_urgency)]
        lead, via = explorer.frame(line.lead_frame), explorer.frame(native) if native else None
        tone: markup.Tone = "alarm" if line.grew else "plain"
        rows.append(Row(lead, via, [*range(first, len(stacks))], _cells(line), tone, []))
    explorer.tables.append(Table("line", _COLUMNS, rows, stacks))
    if stacks:  # chance alone should not fill the graph
        explorer.tabs += _TABS if any(change.is_real for change in result.findings) else _TABS[::-1]
    return explorer.render(colours=("grew", "shrank"))


def _verdict(result: Comparison) -> str:
    rest = [*filter(None, [result.memory_cause]), *comparison.warnings(result)]
    tone: markup.Tone = "alarm" if result.grown else "doubt" if rest else "calm"
    if tone == "calm" and (
        any(total.grew for total in result.totals.values()) or not result.changes
    ):
        tone = "doubt"
    jump = JUMP * bool(result.grown)
    return markup.verdict(tone, comparison.verdict(result), markup.prose(rest), jump)


def _figures(result: Comparison) -> Iterator[tuple[str, str, str]]:
    """One for each heap that changed, so that none stands for what it does not count."""
    changed = {kind: total for kind, total in result.totals.items() if total.bytes}
    for kind, total in (changed or {MALLOC.kind: result.total}).items():
        remark = comparison.described(total).partition("(")[2].replace(")", "")
        yield charts.heap_title(kind), signed(total.bytes), remark
    if parts := result.memory_changes:
        yield "RSS", signed(sum(parts.values())), ""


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
    names = Names(
        site
        for each in (result.old, result.new)
        for sites in each.sites_by_kind.values()
        for site in sites
    )
    body = (
        part("answer", _verdict(result)),
        part("figures", markup.figures(_figures(result))),
        part("pictures", _memory(result)),
        _explorer(result, names),
        part("small-print", markup.prose([comparison.SMALL_PRINT], "faint")),
    )
    title = f"{profile_page.subject(result.new)}: difference"
    return markup.document(title, [f"before: {old}", f"after: {new}"], "".join(body))
