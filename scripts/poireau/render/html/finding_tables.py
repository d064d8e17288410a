"""A profile's findings and their stacks, as the explorer's tables."""

from collections.abc import Iterator, Mapping, Sequence

from poireau import runtimes
from poireau.analysis import filters
from poireau.analysis.growth import trends
from poireau.messages import printable
from poireau.model.heaps import MALLOC
from poireau.model.profile import Finding, Profile, Site
from poireau.render import findings, holders, memory
from poireau.render.html import charts, markup
from poireau.render.html.explorer import Cell, Column, Explorer, Row, Stack, Tab, Table
from poireau.render.html.names import Names
from poireau.units import duration_text, size_text

_HEAP = MALLOC.kind
_WIDTHS = {"live": "live bytes", "peak": "bytes at the peak", "allocated": "bytes ever allocated"}
_DOUBTS = (trends.STOPPED, trends.LEVELLING, trends.UNCLEAR)
_COLUMNS = (Column("bytes", "Bytes"), Column("samples", "Samples"))
_VERDICTS = (Column("verdict", "Verdict", is_number=False), Column("growth", "Growth"))


def _gathered(profile: Profile, kind: str) -> Iterator[tuple[Finding, Sequence[int]]]:
    """Each finding with its stacks. Stacks that have none are gathered by their lead."""
    sites = profile.sites_of(kind)
    left = dict(enumerate(sites))
    for finding in profile.findings:
        own = finding.members if finding.kind == kind else ()
        if indexes := [index for index in own if left.pop(index, None)]:
            yield finding, indexes
    rest = sorted(filters.by_lead(left), key=lambda f: (not f.growing, -f.estimate.bytes))
    yield from ((finding, finding.sites) for finding in rest)


def _tone(finding: Finding) -> markup.Tone:
    return "alarm" if finding.growing else "doubt" if finding.verdict in _DOUBTS else "plain"


def _cells(finding: Finding, profile: Profile) -> list[Cell]:
    estimate, rate = finding.estimate, finding.growth_bytes_per_second or 0
    cells = [
        Cell(size_text(estimate.bytes), estimate.bytes, findings.interval(estimate)),
        Cell(f"{estimate.samples:,}", estimate.samples),
    ]
    if profile.view == "live":
        word, seconds = finding.verdict or "", finding.growing_for_seconds
        rank = [*trends.MEANINGS, word].index(word)
        since = f"for {duration_text(seconds)}" if seconds and finding.growing else ""
        pace = Cell(findings.growth(finding, profile), rate, since) if finding.growing else Cell()
        cells += [Cell(printable(word), rank), pace]
    return cells


def _holding(subject: Site | Finding, profile: Profile) -> list[str]:
    """Without the pointer to `poireau why`, which stands once, under the headline."""
    is_known = holders.of(subject, profile)
    return [*map(printable, holders.sentences(subject, profile))] if is_known else []


def _stack(explorer: Explorer, rank: int, site: Site, finding: Finding, profile: Profile) -> Stack:
    frames, lead = explorer.frames(site.frames, findings.lead(site, finding), cut=site.cut)
    is_alone = len(finding.members) == 1
    grows = site.growing or (finding.growing and (is_alone or site.growing is None))
    heading = f"#{rank} {findings.amount(site.estimate)}"
    if site.verdict and not is_alone:
        shares = grows and not site.growing
        heading += ", growing with the others" if shares else f", {printable(site.verdict)}"
    details = findings.site_details(site, profile.view)
    pids = site.pids or sorted({block.pid for block in site.blocks if block.pid})
    if len(profile.processes) > 1 and pids:
        details += f", in pid {pids[0]}" if len(pids) == 1 else f", in {len(pids)} processes"
    if site.holding and not is_alone:
        details = " ".join([f"{details}.", *_holding(site, profile)])
    size = site.estimate.bytes
    return Stack(frames, lead, [size], size if grows else 0, heading, details, site.cut)


def _table(explorer: Explorer, profile: Profile, kind: str) -> Table:
    sites = profile.sites_of(kind)
    rows: list[Row] = []
    stacks: list[Stack] = []
    for finding, indexes in _gathered(profile, kind):
        first = len(stacks)
        for index in sorted(indexes, key=lambda n: (not sites[n].growing, n)):
            stacks.append(_stack(explorer, index + 1, sites[index], finding, profile))
        rows.append(
            Row(
                explorer.frame(finding.lead),
                explorer.frame(finding.native) if finding.native else None,
                [*range(first, len(stacks))],
                _cells(finding, profile),
                _tone(finding),
                charts.finding_points(finding),
                _holding(finding, profile) if kind == _HEAP else (),
            )
        )
    if profile.view == "live":
        return Table("finding", _COLUMNS + _VERDICTS, rows, stacks)
    return Table("place", _COLUMNS, rows, stacks)


def _meanings(profile: Profile) -> Mapping[str, str]:
    meanings = {heap.kind: _WIDTHS[profile.view] for heap in profile.sampled_heaps if heap.sites}
    return meanings | {
        kind: memory.unit(profile) for kind in memory.TITLES if profile.sites_of(kind)
    }


def render(profile: Profile, names: Names) -> str:
    """It opens on the kind of memory that the headline blames."""
    explorer, meanings = Explorer(names), _meanings(profile)
    blamed = profile.growing[0].kind if profile.growing else _HEAP
    for number, kind in enumerate(sorted(meanings, key=lambda kind: kind != blamed)):
        growing = sum(finding.kind == kind for finding in profile.growing)
        title = runtimes.HEAPS[kind].title if kind in runtimes.HEAPS else printable(kind)
        title += f" ({growing} growing)" * bool(growing)
        explorer.tables.append(_table(explorer, profile, kind))
        explorer.tabs.append(Tab(kind, title, number, 0, meanings[kind]))
    return explorer.render(charts.past_axis(profile))
