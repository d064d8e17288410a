"""The profile as one page that needs no network. report.js draws the flame graph and the table."""

import json

from poireau.messages import printable
from poireau.model import blame
from poireau.model.profile import Profile
from poireau.model.stacks import Frames
from poireau.render import findings, headline, markup, memory
from poireau.render.markup import tag
from poireau.units import duration_text, size_text

_CONTROLS = """
<div class="bar"><h2>Flame graph</h2>
<input id="search" type="search" placeholder="Search functions and files" aria-label="Search">
<label><input id="invert" type="checkbox"> Invert</label>
<button id="reset" disabled>Reset zoom</button></div>
<div id="flame"></div><p id="status" class="faint"></p>
<h2>Sites</h2><table id="sites"><thead></thead><tbody></tbody></table>
<p><button id="more" hidden>Show more</button></p>
"""


def _data(profile: Profile) -> str:
    labels: dict[tuple[str, str], int] = {}
    owners = profile.owners()
    stacks = [
        findings.folded(site.frames, findings.lead(site, owners.get(index)))
        for index, site in enumerate(profile.sites)
    ]
    sites = [
        {
            "frames": [
                labels.setdefault((frame.brief, frame.place), len(labels)) for frame in frames
            ]
            or [labels.setdefault(("[no stack]", ""), len(labels))],
            "lead": lead,
            "bytes": site.estimate.bytes,
            "amount": findings.amount(site.estimate),
            "samples": site.estimate.samples,
            "verdict": printable(site.verdict or ""),
            "growing": bool(site.growing),
            "growth": site.growth_bytes_per_second or 0,
            "pace": findings.growth(site, profile) if site.growing else "",
            "oldest": site.oldest_seconds or 0,
            "age": duration_text(site.oldest_seconds) if site.oldest_seconds else "",
            "ages": site.bytes_by_age,
            "details": findings.site_details(site, profile.view),
        }
        for site, (frames, lead) in zip(profile.sites, stacks, strict=True)
    ]
    frames = [[printable(name), printable(place)] for name, place in labels]
    text = json.dumps({"frames": frames, "sites": sites}, separators=(",", ":"))
    return text.replace("<", "\\u003c").replace(">", "\\u003e").replace("&", "\\u0026")


def _stack(heading: str, frames: Frames) -> str:
    items = "".join(
        tag("li", frame.label) for frame in findings.folded(frames, blame.lead(frames))[0]
    )
    return f'{tag("p", heading + ":")}<ol class="stack">{items}</ol>'


def _incidents(profile: Profile) -> str:
    return "".join(
        f'<section class="alarm">{tag("h1", findings.fault(fault))}'
        f"{''.join(_stack(*step) for step in findings.fault_steps(fault))}</section>"
        for fault in profile.faults
    )


def _frees(profile: Profile) -> str:
    items = "".join(
        f"<details>{tag('summary', f'{blame.title(free.freed)}: {heading}')}"
        f"{_stack('Allocated', free.allocated)}{_stack('Freed', free.freed)}</details>"
        for heading, free in findings.grouped_frees(profile.recent_frees)
    )
    return f"<h2>Recent frees, latest first</h2>{items}" if items else ""


def _history(profile: Profile) -> str:
    series: list[markup.Series] = [("live heap", [(p.seconds, p.bytes) for p in profile.history])]
    if resident := [(p.seconds, p.anonymous_bytes) for p in profile.history if p.anonymous_bytes]:
        whose = " of the largest process" * (len(profile.processes) > 1)
        series.append((f"anonymous RSS{whose}", resident))
    return f"<h2>Heap over time</h2>{markup.chart(series)}" if profile.history else ""


def _memory(profile: Profile) -> str:
    parts = []
    if profile.memory:
        parts += ["<h2>Resident memory</h2>", markup.table(memory.rows(profile), right=(1, 2))]
        parts += [tag("p", text, "note") for text in [memory.caveat(profile)] if text]
    for kind in memory.TITLES:
        if stacks := memory.notable_stacks(profile, kind, 20):
            parts.append(tag("h2", memory.title(profile, kind)))
            parts += (_stack(heading, site.frames) for heading, site in stacks)
    return "".join(parts)


def _processes(profile: Profile) -> str:
    rows = [
        [
            findings.process_name(process),
            findings.amount(process.estimate),
            size_text(process.rss_bytes) if process.rss_bytes else "",
            findings.process_state(process),
        ]
        for process in profile.processes[:200]
    ]
    table = markup.table([["Process", "Heap", "RSS", "State"], *rows], right=(1, 2))
    return f"<h2>Processes</h2>{table}" if rows else ""


def render(profile: Profile) -> bytes:
    small_print = (*findings.glossary(profile.sites), *findings.small_print(profile))
    body = (
        _incidents(profile),
        f'<section class="{"alarm" if headline.is_alarming(profile) else "calm"}">',
        tag("h1", headline.text(profile)),
        tag("p", findings.totals(profile)),
        *(tag("p", note, "note") for note in headline.other_notes(profile)),
        "</section>",
        _memory(profile),
        _history(profile),
        _CONTROLS,
        _processes(profile),
        _frees(profile),
        f"<footer>{''.join(tag('p', line) for line in small_print)}</footer>",
        f'<script id="data" type="application/json">{_data(profile)}</script>',
        f"<script>{markup.asset('report.js')}</script>",
    )
    return markup.document(f"Poireau: {profile.view} heap", "".join(body))
