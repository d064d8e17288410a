"""The report that fits one screen: the answer, a table of findings, RSS, and the next step."""

import re
from typing import NamedTuple

from poireau import runtimes
from poireau.analysis import blame, filters
from poireau.analysis.growth import trends
from poireau.messages import printable
from poireau.model.heaps import MALLOC
from poireau.model.profile import Finding, Profile
from poireau.render import answer, findings, headline, holders, memory
from poireau.render.text import full_report
from poireau.render.text.terminal import BOLD, DIM, RED, YELLOW, Page, Style, shortened
from poireau.units import duration_text, size_text

LINES, COLUMNS = 40, 100
_RESTART_HINTS = {runtime.restart_hint for runtime in runtimes.ALL}
_LAST_BRACKETS = re.compile(r"(?:<\.\.\.>)? ?\([^()]*\)(?: const)?$")
_LEAST_SHARE = 0.01  # of the largest row


class _Room(NamedTuple):
    rows: int
    frames: int
    notes: int


_ROOMS = (_Room(6, 7, 6), _Room(5, 5, 3), _Room(4, 3, 2), _Room(3, 2, 1), _Room(2, 0, 0))


def _rows(profile: Profile) -> list[Finding]:
    if profile.growing:
        return profile.growing
    found = profile.findings or filters.by_lead(dict(enumerate(profile.sites)))
    found = sorted(found, key=lambda finding: -finding.estimate.bytes)
    # An interval that reaches down to a fraction of the estimate rests on too few samples.
    sure = [each for each in found if 3 * each.estimate.bytes_low >= each.estimate.bytes > 0]
    return [each for each in sure if each.estimate.bytes >= _LEAST_SHARE * sure[0].estimate.bytes]


def _ending(name: str, width: int) -> str:
    """In a narrow column, the last part of a name says most, and what is in brackets least."""
    if len(name) > width:
        name = _LAST_BRACKETS.sub("", name) or name
    return name if len(name) <= width else f"...{name[-max(width - 3, 3) :]}"


def _title(finding: Finding, width: int) -> str:
    """A long name gives way, and never its file and line."""
    title, location = printable(findings.title(finding)), printable(finding.lead.location)
    if len(title) <= width or not location:
        return shortened(title, width)
    location = f" ({shortened(location, max(width - 12, 12))})"
    return _ending(printable(finding.lead.brief), width - len(location)) + location


def _holder(finding: Finding, profile: Profile) -> str:
    if finding.holder:
        return finding.holder.name
    if not (retention := holders.of(finding, profile)):
        return ""
    if 2 * retention.lost > retention.samples:
        return "nothing: it is lost"
    return root.name if (root := holders.chief_root(retention)) else "unknown"


def _cells(finding: Finding, profile: Profile) -> dict[str, str]:
    heap, seconds = runtimes.HEAPS.get(finding.kind, MALLOC), finding.growing_for_seconds
    is_told = not finding.growing and finding.verdict != trends.UNKNOWN
    return {
        "growing by": findings.growth(finding, profile) if finding.growing else "",
        "for": duration_text(seconds) if seconds and finding.growing else "",
        "allocated" if profile.view == "allocated" else "holds": size_text(finding.estimate.bytes),
        "in": "" if heap is MALLOC else heap.kind,
        "verdict": (finding.verdict or "") * is_told,
        "look at": "-",
        "held by": _ending(printable(_holder(finding, profile)), 28),
    }


def _table(page: Page, profile: Profile, most: int) -> None:
    found = _rows(profile)
    cells = [_cells(finding, profile) for finding in found[:most]]
    if not cells:
        return
    columns = [name for name in cells[0] if any(row[name] for row in cells)]
    others = (max(map(len, [n, *(row[n] for row in cells)])) + 2 for n in columns if n != "look at")
    width = max((page.style.width or COLUMNS) - sum(others) - 2, 20)
    for row, finding in zip(cells, found, strict=False):
        row["look at"] = _title(finding, width)
    page.gap()
    numbers = tuple(n for n, name in enumerate(columns) if name in ("for", "holds", "allocated"))
    page.table([columns, *([row[name] for name in columns] for row in cells)], right=numbers)
    if profile.growing[most:]:
        page.line(f"  ... and {len(found) - most:,} more", DIM)


def _stack(page: Page, profile: Profile) -> None:
    for finding in _rows(profile)[:1] if page.style.frames else ():
        for site in answer.sites_of(finding, profile)[:1]:
            page.gap()
            page.stack(site.frames, cut=site.cut, lead=blame.lead_for(site.frames, finding.lead))


def _processes(page: Page, profile: Profile, most: int) -> None:
    if profile.processes[1:] and most > 2:
        full_report.add_processes(page, profile, most - 1)


def _notes(profile: Profile) -> list[str]:
    told = " ".join(answer.explanation(profile))
    spots = [spot.message for spot in profile.blind_spots if spot.finding not in told]
    notes = [note for note in headline.other_notes(profile) if not note.startswith("malloc does")]
    if any(spot.kind == "late" for spot in profile.blind_spots):  # whose step shows all
        notes = [note for note in notes if note not in _RESTART_HINTS]
    return [*spots, *notes, *findings.caveats(profile)]


def _last_line(profile: Profile) -> str:
    step = answer.next_step(profile)
    stacks = any(profile.sites_by_kind.values())
    more = "Every stack: add -o heap.html, or --top 20." * stacks
    return f"{f'Next: {step} ' * bool(step)}{more}".strip()


def _page(profile: Profile, style: Style, room: _Room) -> Page:
    page = Page(style._replace(top=room.rows, frames=room.frames or 1))
    if profile.occasion == full_report.MEMORY_ONLY:
        full_report.add_memory(page, profile)
        return page
    page.style = page.style._replace(frames=room.frames)
    is_alarming = headline.is_alarming(profile) or profile.growth_bytes_per_second
    page.prose(" ".join(answer.opening(profile)), RED if is_alarming else BOLD)
    page.gap()
    page.prose(" ".join(answer.explanation(profile)), BOLD if profile.growing else "")
    _table(page, profile, room.rows)
    _stack(page, profile)
    _processes(page, profile, room.rows)
    if parts := memory.summary(profile):
        page.gap()
        page.prose(parts, indent="  ")
    notes = _notes(profile)
    for number, note in enumerate(notes[: room.notes]):
        if not number:
            page.gap()
        page.prose(note, YELLOW)
    if notes[room.notes :]:
        page.line(f"--top 20 shows {len(notes) - room.notes} more notes.", DIM)
    if last := _last_line(profile):
        page.gap()
        page.prose(last)
    return page


def render(profile: Profile, style: Style) -> bytes:
    if profile.faults:  # each of their three stacks matters
        return full_report.render(profile, style)
    style = style._replace(width=min(style.width or COLUMNS, COLUMNS))
    pages = (_page(profile, style, room) for room in _ROOMS)
    page = next((page for page in pages if len(page) <= LINES), None)
    return (page or _page(profile, style, _ROOMS[-1])).encode(LINES)
