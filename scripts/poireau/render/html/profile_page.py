"""The profile as one page that needs no network: the answer, its picture, then the stacks."""

from collections.abc import Iterator
from dataclasses import replace

from poireau.analysis import blame, filters
from poireau.model.profile import Profile, Site
from poireau.model.stacks import Frames
from poireau.render import findings, headline, holders, memory
from poireau.render.html import charts, explorer, finding_tables, markup
from poireau.render.html.markup import part, tag, tags
from poireau.render.html.names import Names
from poireau.render.text.full_report import MEMORY_ONLY
from poireau.units import counted, duration_text, moment_text, rate_text, size_text

_VIEWS = {"live": "Live heap", "peak": "Heap at its peak", "allocated": "Allocated in all"}
_MOST_PROCESSES = 200


def subject(profile: Profile) -> str:
    processes = profile.processes
    if not processes:
        return "no process"
    others = f" and {counted(len(processes) - 1, 'other')}" * bool(processes[1:])
    eldest = max(processes, key=lambda process: process.observed_seconds or 0)
    return findings.process_name(eldest) + others


def about(profile: Profile) -> list[str]:
    """The process, the host and the moment. A file may have come from another machine."""
    where = [f"{'on' if profile.is_running else 'read on'} {profile.host}"] * bool(profile.host)
    when = [moment_text(profile.time)] if profile.time is not None else []
    return [subject(profile), *where, *when]


def _tone(profile: Profile) -> markup.Tone:
    if profile.growing or headline.ending(profile):
        return "alarm"
    if profile.occasion == MEMORY_ONLY:
        return "doubt" if profile.memory_cause else "plain"
    if profile.blind_spots or profile.memory_cause:
        return "doubt"
    if profile.view != "live" or profile.faults:
        return "plain"
    return "calm" if findings.is_cleared(profile) else "doubt"


def _verdict(profile: Profile) -> str:
    answer, rest = headline.parts(profile)
    notes = headline.other_notes(profile)
    if profile.occasion == MEMORY_ONLY:
        growth = [findings.verdict(profile)] * bool(profile.growing)
        answer, rest, notes = [*growth, profile.memory_cause or memory.largest(profile)], [], []
    elif not answer:
        answer, rest = rest[:1], rest[1:]
    jump = explorer.JUMP * bool(profile.growing)
    more = markup.prose([*rest, holders.summary(profile)]), markup.prose(notes, "note"), jump
    return markup.verdict(_tone(profile), answer[0], markup.prose(answer[1:], "strong"), *more)


def _figures(profile: Profile) -> Iterator[tuple[str, str, str]]:
    estimate, seconds = profile.estimate, profile.observed_seconds
    if estimate.samples or profile.occasion != MEMORY_ONLY:
        age = f" older than {duration_text(profile.min_age_seconds)}" * bool(
            profile.min_age_seconds
        )
        remark = f"{findings.interval(estimate)}, from {counted(estimate.samples, 'sample')}"
        yield _VIEWS[profile.view] + age, size_text(estimate.bytes), remark
    if growing := profile.growing:
        rate = sum(finding.growth_bytes_per_second or 0 for finding in growing)
        shortest = min(finding.growing_for_seconds or seconds or 0 for finding in growing)
        yield "Growing by", rate_text(rate, shortest), f"in {counted(len(growing), 'finding')}"
    if profile.peak_bytes and profile.view != "peak":
        yield "Heap's peak", size_text(profile.peak_bytes), "as sampled"
    if profile.rss_bytes:
        remarks = (
            "summed" * (len(profile.processes) > 1),
            "not at the peak" * (profile.view == "peak"),
        )
        yield "RSS", size_text(profile.rss_bytes), ", ".join(filter(None, remarks))
    if seconds is not None:
        states = dict.fromkeys(map(findings.state, profile.processes))
        yield "Observed for", duration_text(seconds), "; ".join(filter(None, states))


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
            findings.amount(process.estimate),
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
    small_print = (*findings.glossary(profile.sites), *findings.small_print(profile))
    names = Names(site for sites in profile.sites_by_kind.values() for site in sites)
    told = _as_in_the_table(profile, names)
    body = (
        part("answer", *_faults(profile), _verdict(told)),
        part("pictures", markup.figures(_figures(profile)), charts.heap(told), _memory(profile)),
        finding_tables.render(profile, names),
        part("processes", _processes(profile)),
        part("frees", _frees(profile)),
        part("small-print", markup.prose(small_print, "faint")),
    )
    title = f"{subject(profile)}: {_VIEWS[profile.view].lower()}"
    status = (
        "" if live_every is None else markup.live_status(live_every, is_running=profile.is_running)
    )
    return markup.document(title, about(profile), "".join(body), status)
