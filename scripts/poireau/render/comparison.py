"""The difference between two profiles, as text or JSON."""

from poireau import runtimes
from poireau.analysis import blame
from poireau.analysis.diff import Change, Comparison
from poireau.model.breakdown import PARTS
from poireau.model.heaps import MALLOC
from poireau.model.profile import FORMAT, BlindSpot
from poireau.render.export import json_profile
from poireau.render.text.terminal import BOLD, DIM, RED, YELLOW, Page, Style
from poireau.units import counted, size_text

SMALL_PRINT = "Ranges are 95% intervals. Lines are matched across builds by their functions' names."


def signed(size: int) -> str:
    return ("-" if size < 0 else "+") + size_text(abs(size))


def described(change: Change) -> str:
    return (
        f"{signed(change.bytes)} ({signed(change.low)} to {signed(change.high)}), "
        f"from {size_text(change.old_bytes)} to {size_text(change.new_bytes)}"
    )


def _blind_spots(comparison: Comparison) -> list[BlindSpot]:
    return comparison.new.blind_spots + comparison.old.blind_spots


def warnings(comparison: Comparison) -> list[str]:
    return list(dict.fromkeys(spot.message for spot in _blind_spots(comparison)))


def _outside(change: Change) -> str:
    heap = runtimes.HEAPS[change.kind]
    return f" in {change.kind}s" if heap.is_address_space else heap.where


def word(change: Change) -> str:
    if change.is_real:
        return ("grew" if change.grew else "shrank") + _outside(change)
    return "slight, or chance" if change.bytes else "unchanged"


def verdict(comparison: Comparison) -> str:
    if not (grown := comparison.grown):
        return "No line grew by more than sampling explains."
    opening = "1 line grew:" if len(grown) == 1 else f"{len(grown)} lines grew. The most:"
    return f"{opening} {title(grown[0])}, by {size_text(grown[0].bytes)}{_outside(grown[0])}."


def title(change: Change) -> str:
    return blame.label(change.lead_frame, blame.native(change.frames))


def as_text(comparison: Comparison, style: Style) -> bytes:
    page = Page(style)
    page.prose(verdict(comparison), RED if comparison.grown else BOLD)
    for message in warnings(comparison):
        page.prose(message, YELLOW)
    if cause := comparison.memory_cause:
        page.prose(cause, RED)
    page.gap()
    totals = {kind: each for kind, each in comparison.totals.items() if each.bytes}
    for kind, total in (totals or {MALLOC.kind: comparison.total}).items():
        heap = runtimes.HEAPS[kind]
        if heap is MALLOC or any(change.kind == kind for change in comparison.findings):
            page.prose(f"{heap.title}: {described(total)}.")
    if parts := comparison.memory_changes:
        moved = sorted(filter(parts.__getitem__, parts), key=lambda part: -abs(parts[part]))
        listed = "".join(f", {PARTS[part]} {signed(parts[part])}" for part in moved)
        page.prose(f"RSS: {signed(sum(parts.values()))}{listed}.")
    changed = [change for change in comparison.findings if change.bytes]
    largest = sorted(changed, key=lambda c: (not c.grew, -abs(c.bytes)))[: style.top or None]
    rows = [
        [signed(change.bytes), title(change)] for change in comparison.grown[: style.top or None]
    ]
    if rows[1:]:
        page.gap()
        page.table([["grew by", "look at"], *rows], right=(0,))
    for change in sorted(largest, key=lambda change: (not change.grew, -change.bytes)):
        page.gap()
        stacks = f", through {len(change.stacks):,} stacks" * bool(change.stacks[1:])
        page.line(f"{described(change)}: {word(change)}{stacks}", RED if change.grew else BOLD)
        page.stack(change.frames, cut=change.cut, lead=change.lead)
    page.gap()
    if len(changed) > len(largest):
        page.line(
            f"And {counted(len(changed) - len(largest), 'smaller change')}; --top 0 shows all."
        )
    page.prose(SMALL_PRINT, DIM)
    return page.encode()


def as_json(comparison: Comparison) -> bytes:
    def fields(change: Change) -> dict[str, object]:
        return {
            "old_bytes": change.old_bytes,
            "new_bytes": change.new_bytes,
            "change_bytes": change.bytes,
            "change_bytes_low": change.low,
            "change_bytes_high": change.high,
            "grew": change.grew,
        }

    def listed(kind: str) -> list[dict[str, object]]:
        changes = (change for change in comparison.changes if change.kind == kind)
        return [{"frames": json_profile.plain(each.frames)} | fields(each) for each in changes]

    lists = {"sites": listed("malloc"), "mappings": listed("mapping"), "threads": listed("thread")}
    lists["findings"] = [
        {"kind": each.kind, "lead": json_profile.plain(each.lead_frame)} | fields(each)
        for each in comparison.findings
    ]
    opening = {
        "format": FORMAT,
        "view": "diff",
        "memory_change": comparison.memory_changes or None,
        "memory_cause": comparison.memory_cause,
        "blind_spots": json_profile.plain(_blind_spots(comparison)),
    }
    return json_profile.encode(opening | fields(comparison.total) | lists)
