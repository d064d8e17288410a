"""The report for people: the verdict, the numbers, then the stacks."""

from poireau.model.profile import Finding, FreeSummary, HeapProfile, Profile, Site
from poireau.render import findings, headline, holders, memory
from poireau.render.text.terminal import BOLD, DIM, RED, YELLOW, Page, Style
from poireau.units import counted, duration_text, moment_text, size_text

FREES_ONLY, MEMORY_ONLY = "recent frees", "resident memory"
_MOST_PROCESSES = 12


def _faults(page: Page, profile: Profile) -> None:
    for fault in profile.faults:
        page.prose(findings.fault(fault), RED)
        for heading, frames in findings.fault_steps(fault):
            page.line(f"  {heading}:")
            page.stack(frames)
        page.gap()


def add_processes(page: Page, profile: Profile, most: int = _MOST_PROCESSES) -> None:
    if len(profile.processes) == 1:
        process = profile.processes[0]
        state = findings.process_state(process)
        page.prose(findings.process_name(process) + (f": {state}." if state else "."))
    elif profile.processes:
        rows = [["process", "heap", "RSS", "state"]]
        rows += (
            [
                findings.process_name(process),
                size_text(process.estimate.bytes),
                size_text(process.rss_bytes) if process.rss_bytes else "-",
                findings.process_state(process),
            ]
            for process in profile.processes[:most]
        )
        page.gap()
        page.table(rows, right=(1, 2))
        if len(profile.processes) > most:
            page.line(f"  ... and {len(profile.processes) - most:,} more", DIM)


def _growing(page: Page, profile: Profile) -> None:
    """Unless the headline and one stack say it all."""
    if sum(len(finding.members) for finding in profile.growing) < 2:
        return
    rows = [["growing by", "for", "holds", "stacks", "look at"]]
    rows += (
        [
            findings.growth(finding, profile),
            duration_text(finding.growing_for_seconds) if finding.growing_for_seconds else "-",
            size_text(finding.estimate.bytes),
            f"{len(finding.members):,}",
            findings.title(finding),
        ]
        for finding in profile.growing[: page.style.top or None]
    )
    page.gap()
    page.table(rows, right=(1, 2, 3))


def _site(page: Page, rank: int, site: Site, finding: Finding | None, profile: Profile) -> None:
    heading = f"#{rank} {findings.amount(site.estimate)}"
    shares_growth = bool(finding and finding.growing and site.growing is None)
    if site.growing:
        alone = finding if finding and len(finding.members) == 1 else site
        heading += f", growing by {findings.growth(alone, profile)}"
    elif site.verdict:
        heading += (
            ", one of several stacks that grow together" if shares_growth else f", {site.verdict}"
        )
    pids = site.pids or sorted({block.pid for block in site.blocks if block.pid})
    if len(profile.processes) > 1 and pids:
        heading += f", in pid {pids[0]}" if len(pids) == 1 else f", in {len(pids)} processes"
    page.gap()
    page.line(heading, RED if site.growing or shares_growth else BOLD)
    page.line("   " + findings.site_details(site, profile.view), DIM)
    for sentence in holders.sentences(site, profile) if site.holding else ():
        page.prose(sentence, indent="   ")
    page.stack(site.frames, cut=site.cut, lead=findings.lead(site, finding))


def _sites(page: Page, profile: Profile, heap: HeapProfile) -> list[Site]:
    """A growing finding has a stack shown, however small it is."""
    top = page.style.top or len(heap.sites)
    found = [finding for finding in profile.findings if finding.kind == heap.kind]
    owners = {index: finding for finding in found for index in finding.members}
    growing = {
        min(finding.members, key=lambda index: not heap.sites[index].growing, default=None)
        for finding in [each for each in found if each.growing][:top]
    }
    if profile.heaps and heap.sites:
        page.gap()
        page.line(f"{findings.heap_title(heap)}:", DIM)
    shown, rest = [], []
    for index, site in enumerate(heap.sites):
        if index < top or index in growing:
            _site(page, index + 1, site, owners.get(index), profile)
            shown.append(site)
        else:
            rest.append(site.estimate.bytes)
    if rest:
        page.gap()
        more = counted(len(rest), "smaller site")
        page.line(f"And {size_text(sum(rest))} at {more}; --top 0 shows all.")
    return shown


def _frees(page: Page, frees: list[FreeSummary]) -> None:
    page.gap()
    page.line("Recent frees and reallocs, latest first:" if frees else "No recent frees.", BOLD)
    for heading, latest in findings.grouped_frees(frees)[: page.style.top or None]:
        page.gap()
        page.prose(heading)
        page.line("  Allocated:")
        page.stack(latest.allocated)
        page.line("  Freed:")
        page.stack(latest.freed)


def add_memory(page: Page, profile: Profile) -> None:
    growth = [findings.verdict(profile)] * bool(profile.growing)
    opening = " ".join([*growth, profile.memory_cause or memory.largest(profile)])
    page.prose(opening, RED if growth else BOLD)
    names = [findings.process_name(process) for process in profile.processes]
    page.prose(f"{names[0] if len(names) == 1 else counted(len(names), 'process', 'processes')}.")
    memory.add_table(page, profile)
    memory.add_processes(page, profile)
    memory.add_stacks(page, profile)


def render(profile: Profile, style: Style) -> bytes:
    page = Page(style)
    if profile.occasion == MEMORY_ONLY:
        add_memory(page, profile)
        return page.encode()
    if profile.occasion:
        clock = moment_text(profile.time or 0).rpartition(" ")[0]
        page.line(f"== {clock}, {profile.occasion} ==", DIM)
    _faults(page, profile)
    shown = []
    if profile.occasion != FREES_ONLY:
        page.prose(headline.text(profile), RED if headline.is_alarming(profile) else BOLD)
        if answer := holders.summary(profile):
            page.prose(answer, BOLD)
        page.gap()
        page.prose(findings.totals(profile))
        if resident := memory.summary(profile):
            page.prose(resident)
        add_processes(page, profile)
        for note in headline.other_notes(profile):
            page.prose(note, YELLOW)
        _growing(page, profile)
        first = profile.growing[0].kind if profile.growing else None
        leads = first in memory.TITLES
        if leads:
            memory.add_stacks(page, profile)
        for heap in sorted(profile.sampled_heaps, key=lambda each: each.kind != first):
            shown += _sites(page, profile, heap)
        if not leads:
            memory.add_stacks(page, profile)
    if profile.recent_frees or profile.occasion == FREES_ONLY:
        _frees(page, profile.recent_frees)
    page.gap()
    for line in (
        *findings.glossary([s for s in shown if not s.growing]),
        *findings.small_print(profile),
    ):
        page.prose(line, DIM)
    if profile.occasion:
        page.gap()
    return page.encode()
