"""The difference between two profiles, as text or JSON."""

from poireau.analysis import blame
from poireau.analysis.diff import Change, Comparison
from poireau.model.breakdown import PARTS
from poireau.model.profile import FORMAT, BlindSpot
from poireau.render.export import json_profile
from poireau.render.text.terminal import BOLD, DIM, RED, YELLOW, Page, Style
from poireau.units import counted, size_text

SMALL_PRINT = "Ranges are 95% intervals. Sites are matched by their functions' names."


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
    return "" if change.kind == "malloc" else f" in {change.kind}s"


def word(change: Change) -> str:
    if change.is_real:
        return ("grew" if change.grew else "shrank") + _outside(change)
    return "slight, or chance" if change.bytes else "unchanged"


def verdict(comparison: Comparison) -> str:
    if not (grown := comparison.grown):
        return "No site grew by more than sampling explains."
    opening = "1 site grew:" if len(grown) == 1 else f"{len(grown)} sites grew. The most:"
    most = grown[0]
    return f"{opening} {blame.title(most.frames)}, by {size_text(most.bytes)}{_outside(most)}."


def as_text(comparison: Comparison, style: Style) -> bytes:
    page = Page(style)
    page.prose(verdict(comparison), RED if comparison.grown else BOLD)
    for message in warnings(comparison):
        page.prose(message, YELLOW)
    if cause := comparison.memory_cause:
        page.prose(cause, RED)
    page.gap()
    is_mixed = any(map(_outside, comparison.changes))
    page.prose(f"{'In the heap' if is_mixed else 'In all'}: {described(comparison.total)}.")
    if parts := comparison.memory_changes:
        moved = sorted(filter(parts.__getitem__, parts), key=lambda part: -abs(parts[part]))
        listed = "".join(f", {PARTS[part]} {signed(parts[part])}" for part in moved)
        page.prose(f"RSS: {signed(sum(parts.values()))}{listed}.")
    changed = [change for change in comparison.changes if change.bytes]
    largest = sorted(changed, key=lambda c: (not c.grew, -abs(c.bytes)))[: style.top or None]
    for change in sorted(largest, key=lambda change: -change.bytes):
        page.gap()
        page.line(f"{described(change)}: {word(change)}", RED if change.grew else BOLD)
        page.stack(change.frames, cut=change.cut)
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
    opening = {
        "format": FORMAT,
        "view": "diff",
        "memory_change": comparison.memory_changes or None,
        "memory_cause": comparison.memory_cause,
        "blind_spots": json_profile.plain(_blind_spots(comparison)),
    }
    return json_profile.encode(opening | fields(comparison.total) | lists)
