"""One screen of `poireau top`. Names go into Text, since as markup they would be read."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from poireau.analysis import blame
from poireau.messages import printable
from poireau.model.profile import Profile, Site
from poireau.render import findings, headline, memory
from poireau.units import duration_text, size_text

_BARS = " ▁▂▃▄▅▆▇█"
_STACK_ROWS = 7
_OTHER_ROWS = 10 + _STACK_ROWS
_ROOMY = 100
_WORDS = ("heap", "verdict", "born")


def listed(profile: Profile) -> list[tuple[str, Site]]:
    """The sites of every heap, largest first, each with its kind."""
    every = ((heap.kind, site) for heap in profile.sampled_heaps for site in heap.sites)
    return sorted(every, key=lambda row: -row[1].estimate.bytes)


def _births(site: Site) -> str:
    ages = site.bytes_by_age
    pairs = [sum(ages[index : index + 2]) for index in range(0, len(ages), 2)]
    highest = max(pairs, default=0) or 1
    return "".join(_BARS[-(-size * 8 // highest)] for size in pairs)


def _line(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style, no_wrap=True, overflow="ellipsis")


def _table(
    profile: Profile, sites: list[tuple[str, Site]], chosen: Site | None, *, roomy: bool
) -> Table:
    table = Table(box=None, expand=True, header_style="dim", pad_edge=False)
    table.add_column("site", ratio=1, no_wrap=True)
    headings = ["bytes", "verdict", "born"] + ["samples", "oldest"] * roomy
    headings[:0] = ["heap"] * bool(profile.heaps)
    for heading in headings:
        table.add_column(heading, justify="left" if heading in _WORDS else "right", no_wrap=True)
    for kind, site in sites:
        cells = [
            blame.title(site.frames),
            *[kind] * bool(profile.heaps),
            findings.amount(site.estimate) if roomy else size_text(site.estimate.bytes),
            f"+{findings.growth(site, profile)}" if site.growing else site.verdict or "",
            _births(site),
            f"{site.estimate.samples:,}",
            duration_text(site.oldest_seconds) if site.oldest_seconds else "",
        ]
        style = ("bold red" if site.growing else "") + (" reverse" if site is chosen else "")
        table.add_row(*map(_line, cells[: len(headings) + 1]), style=style.strip() or None)
    return table


def render(profile: Profile, selected: int, width: int, height: int) -> RenderableType:
    opening = headline.text(profile)
    rows = max(height - _OTHER_ROWS - max(len(opening) // width - 1, 0), 3)
    first = max(selected - rows + 1, 0)
    sites = listed(profile)
    chosen = sites[min(selected, len(sites) - 1)][1] if sites else None
    frames = blame.without_start(chosen.frames) if chosen else ()
    if chosen and frames and not blame.is_creator(frames[-1]):
        frames = frames[blame.lead(chosen.frames) :]
    who = [f"{findings.process_name(p)}: {findings.process_state(p)}" for p in profile.processes]
    return Group(
        Text(printable(opening), "bold red" if headline.is_alarming(profile) else "bold"),
        _line(findings.totals(profile)),
        _line(memory.summary(profile)),
        _line(who[0] if len(who) == 1 else f"{len(who)} processes"),
        _line("Up and down choose a site; q quits.", "dim"),
        Text(),
        _table(profile, sites[first : first + rows], chosen, roomy=width >= _ROOMY),
        Text(),
        _line(findings.site_details(chosen, profile.view) if chosen else "", "dim"),
        *(_line(f"  {frame.label}") for frame in frames[:_STACK_ROWS]),
    )
