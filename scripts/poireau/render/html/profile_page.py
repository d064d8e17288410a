"""The profile as one page that needs no network: the answer, then processes, RSS and stacks."""

from collections.abc import Iterator
from dataclasses import replace

from poireau.analysis import blame, filters
from poireau.model.breakdown import PARTS
from poireau.model.heaps import MALLOC
from poireau.model.profile import Profile, Site
from poireau.model.stacks import Frames
from poireau.render import answer, findings, headline, holders, memory
from poireau.render.html import charts, explorer, finding_tables, markup
from poireau.render.html.markup import part, tag, tags
from poireau.render.html.names import Names
from poireau.render.text.full_report import MEMORY_ONLY
from poireau.units import MIB, counted, duration_text, moment_text, size_text

_VIEWS = {"live": "Live heap", "peak": "Heap at its peak", "allocated": "Allocated in all"}
_MOST_PROCESSES = 200
_TRIFLE = 16 * MIB


def subject(profile: Profile) -> str:
    return findings.subject(profile).removesuffix(",")


def about(profile: Profile) -> list[str]:
    """The process, the host and the moment. A file may have come from another machine."""
    where = [f"{'on' if profile.is_running else 'read on'} {profile.host}"] * bool(profile.host)
    when = [moment_text(profile.time)] if profile.time is not None else []
    return [subject(profile), *where, *when]


def _tone(profile: Profile) -> markup.Tone:
    if profile.growing or profile.growth_bytes_per_second or headline.ending(profile):
        return "alarm"
    if profile.occasion == MEMORY_ONLY:
        return "doubt" if profile.memory_cause else "plain"
    if profile.blind_spots or profile.memory_cause:
        return "doubt"
    if profile.view != "live" or profile.faults:
        return "plain"
    return "calm" if findings.is_cleared(profile) else "doubt"


def _verdict(profile: Profile) -> str:
    """The same sentences as on the screen, in the same order."""
    if profile.occasion == MEMORY_ONLY:
        opening = [findings.verdict(profile)] * bool(profile.growing)
        opening.append(profile.memory_cause or memory.largest(profile))
        return markup.verdict(_tone(profile), opening[0], markup.prose(opening[1:], "strong"))
    opening, found = answer.opening(profile), " ".join(answer.explanation(profile))
    step = answer.next_step(profile)
    notes = [spot.message for spot in profile.blind_spots if spot.finding not in found]
    if profile.growing:
        notes.append(profile.memory_cause or "")
        if any(site.holding and site.holding.lost for site in profile.sites):
            notes.append(holders.summary(profile))
    return markup.verdict(
        _tone(profile),
        opening[0],
        markup.prose([" ".join(opening[1:])]),
        markup.prose([found], "strong"),
        markup.prose([f"Next: {step}" * bool(step)], "next"),
        markup.prose([*notes, *headline.other_notes(profile)], "note"),
        explorer.JUMP * bool(profile.growing),
    )


def _rss(profile: Profile) -> int:
    """The one that the opening gives."""
    return profile.memory.total if profile.memory else profile.rss_bytes or 0


def _figures(profile: Profile) -> Iterator[tuple[str, str, str]]:
    age = f" older than {duration_text(profile.min_age_seconds)}" * bool(profile.min_age_seconds)
    for heap in (heap for heap in profile.sampled_heaps if heap.estimate.samples):
        estimate = heap.estimate
        name = _VIEWS[profile.view] if heap.kind == MALLOC.kind else charts.heap_title(heap.kind)
        remark = f"{findings.interval(estimate)}, from {counted(estimate.samples, 'sample')}"
        yield name + age, size_text(estimate.bytes), remark
    if profile.peak_bytes and profile.view != "peak":
        yield "Heap's peak", size_text(profile.peak_bytes), "as sampled"
    if rss := _rss(profile):
        sharing = "shared pages counted once" if profile.memory else "summed"
        remarks = (
            sharing * bool(profile.processes[1:]),
            "not at the peak" * (profile.view == "peak"),
        )
        yield "RSS", size_text(rss), ", ".join(filter(None, remarks))
    if profile.observed_seconds is not None:
        states = filter(None, dict.fromkeys(map(findings.state, profile.processes)))
        yield "Observed for", duration_text(profile.observed_seconds), "; ".join(states)


def _gap(profile: Profile) -> str:
    """Why the RSS is far above the figures beside it, if it is."""
    sampled = max(sum(h.estimate.bytes for h in profile.sampled_heaps), profile.peak_bytes or 0)
    if not sampled or _rss(profile) < 2 * sampled + _TRIFLE or profile.view == "allocated":
        return ""
    opening = "The RSS is larger because the heap's figures count only sampled allocations."
    if not profile.memory:
        return f"{opening} It also has code, stacks, mappings and the allocator's free memory."
    part = max(profile.memory.sizes, key=profile.memory.sizes.__getitem__)
    return f"{opening} Its largest part: {PARTS[part]}."


def _stack(heading: str, frames: Frames) -> str:
    frames, lead = findings.folded(frames, blame.lead(frames))
    items = "".join(
        f"<li{' class=lead' * (n == lead)}>{tag('span', frame.name)} "
        f"{tag('span', frame.location, 'faint')}</li>"
        for n, frame in enumerate(frames)
    )
    return f'{tag("p", heading + ":")}<ol class="stack">{items}</ol>'


def _faults(profile: Profile) -> Iterator[str]:
    for fault in profile.faults:
        stacks = (_stack(*step) for step in findings.fault_steps(fault))
        yield markup.verdict("alarm", findings.fault(fault), *stacks)


def _frees(profile: Profile) -> str:
    items = "".join(
        f"<details>{tag('summary', f'{blame.title(free.freed)}: {heading}')}"
        f"{_stack('Allocated', free.allocated)}{_stack('Freed', free.freed)}</details>"
        for heading, free in findings.grouped_frees(profile.recent_frees)
    )
    return f"<h2>Recent frees, latest first</h2>{items}" if items else ""


def _memory(profile: Profile) -> str:
    if not profile.memory:
        return ""
    (whole, total, *_), *rows = memory.rows(profile)
    sizes = sorted(filter(None, profile.memory.sizes.values()), reverse=True)
    least = profile.memory.total / 100
    bars = (
        charts.Bar(
            name,
            [size],
            f"{value}, {share}",
            f"of which {inside}" * (size > least and bool(inside)),
        )
        for size, (name, value, share, inside) in zip(sizes, rows, strict=True)
    )
    return charts.bars(f"{whole}: {total}", bars, [memory.caveat(profile)])


def _processes(profile: Profile) -> str:
    if len(profile.processes) < 2:
        return ""
    rows = [
        [
            findings.process_name(process),
            findings.amount(process.estimate) if process.estimate.samples else "no samples",
            size_text(process.rss_bytes) if process.rss_bytes else "",
            findings.process_state(process),
        ]
        for process in profile.processes[:_MOST_PROCESSES]
    ]
    table = markup.table([["Process", "Heap", "RSS", "State"], *rows], right=(1, 2))
    cut = [f"Showing the {len(rows)} largest of {len(profile.processes):,} processes."]
    return f"<h2>Processes</h2>{table}{tags('p', cut * (len(rows) < len(profile.processes)))}"


def _as_in_the_table(profile: Profile, names: Names) -> Profile:
    """So that the headline and the chart speak of rows, by the names that those have."""
    if profile.view == "live" or not profile.sites:
        leads = [replace(each, lead=names.renamed(each.lead)) for each in profile.findings]
        return replace(profile, findings=leads)
    places = filters.by_lead(dict(enumerate(profile.sites)))
    largest = max(places, key=lambda place: place.estimate.bytes)
    return replace(profile, sites=[Site((names.renamed(largest.lead),), largest.estimate)])


def render(profile: Profile, *, live_every: float | None = None) -> bytes:
    """With `live_every`, it keeps itself up to date from the address that it was served at."""
    has_samples = any(profile.sites_by_kind.values())
    small_print = findings.small_print(profile) if has_samples else findings.caveats(profile)
    small_print[:0] = findings.glossary(profile.sites)
    names = Names(site for sites in profile.sites_by_kind.values() for site in sites)
    told = _as_in_the_table(profile, names)
    body = (
        part("answer", *_faults(profile), _verdict(told)),
        part("figures", markup.figures(_figures(profile)), markup.prose([_gap(profile)], "faint")),
        part("processes", _processes(profile)),
        part("pictures", _memory(profile), charts.heap(told)),
        finding_tables.render(profile, names),
        part("frees", _frees(profile)),
        part("small-print", markup.prose(small_print, "faint")),
    )
    title = f"{subject(profile)}: {_VIEWS[profile.view].lower()}"
    status = (
        "" if live_every is None else markup.live_status(live_every, is_running=profile.is_running)
    )
    return markup.document(title, about(profile), "".join(body), status)
