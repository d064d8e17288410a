"""Says what a chart shows. assets/chart.js and assets/bars.js draw it, at the reader's width."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from poireau import runtimes
from poireau.messages import printable
from poireau.model.profile import Finding, Profile
from poireau.render import findings
from poireau.render.html import markup
from poireau.render.html.markup import tag
from poireau.units import size_text

Points = list[tuple[float, int]]  # seconds and bytes; the past is negative
_MOST_LINES = 4


class Series(NamedTuple):
    name: str
    points: Points
    colour: int | None = None  # None for the colour of text
    style: Literal["line", "area", "dots"] = "line"
    dashes: int = 0  # a pattern, for a line that may lie on another


class Bar(NamedTuple):
    name: str
    sizes: Sequence[int]  # one, or a before and an after
    value: str
    remark: str = ""


def _figure(title: str, drawing: str, captions: Iterable[str]) -> str:
    return f"<figure>{tag('h2', title)}{drawing}{markup.prose(captions, 'faint')}</figure>"


def lines(
    title: str,
    axis: str,
    series: Iterable[Series],
    captions: Iterable[str] = (),
    *,
    is_share: bool = False,
) -> str:
    """With `is_share`, the points run from 0 to 1 of some whole, in place of seconds."""
    listed = [each._asdict() | {"name": printable(each.name)} for each in series if each.points]
    spec = markup.data(
        {"title": title, "axis": printable(axis), "isShare": is_share, "series": listed}, "lines"
    )
    return _figure(title, spec, captions) if listed else ""


def bars(title: str, rows: Iterable[Bar], captions: Iterable[str] = ()) -> str:
    listed = [bar._asdict() | {"remark": printable(bar.remark)} for bar in rows]
    return _figure(title, markup.data(listed, "bars"), captions)


def _past(levels: Iterable[tuple[float, int]]) -> Points:
    return [(-float(f"{seconds_ago:.5g}"), size) for seconds_ago, size in levels]


def finding_points(finding: Finding) -> Points:
    """Closes in on a growth that would be a sliver of the whole time."""
    history, seconds = finding.history, finding.growing_for_seconds
    if history and seconds and seconds < history[0].seconds_ago / 4:
        history = tuple(level for level in history if level.seconds_ago <= 2 * seconds)
    return _past(history)


def _have_ended(profile: Profile) -> list[bool]:
    return [process.state not in ("running", "recorded") for process in profile.processes]


def heap_title(kind: str) -> str:
    """A saved profile may name a heap that this version does not know."""
    return runtimes.HEAPS[kind].title if kind in runtimes.HEAPS else kind


def past_axis(profile: Profile) -> str:
    return "Time before this report" if profile.is_running else "Time before the end"


def _looks(profile: Profile) -> Iterable[Series]:
    """Dots, since nothing is known of the time between two looks."""
    end = profile.history[-1].seconds if profile.history else 0
    looks = [
        (end - p.seconds if p.seconds_ago is None else p.seconds_ago, p) for p in profile.history
    ]
    if not profile.levels:
        yield Series("live heap, at each look", _past((t, p.bytes) for t, p in looks), None, "dots")
    whose = " of the largest process" * (len(profile.processes) > 1)
    rss = _past((ago, point.anonymous_bytes) for ago, point in looks if point.anonymous_bytes)
    yield Series(f"anonymous RSS{whose}, at each look", rss, 1, "dots")


def heap(profile: Profile) -> str:
    levels, series, captions = profile.levels, [], []
    if any(level.highest_bytes for level in levels):
        means = _past((level.seconds_ago, level.bytes) for level in levels)
        highs = _past((level.seconds_ago, level.highest_bytes) for level in levels)
        series += [Series("brief highs", highs, None, "area")] * (highs != means)
        series.append(Series("live heap", means))
        if profile.is_running and profile.history and (profile.deaths or profile.processes[1:]):
            captions.append("The line is the past of the processes that are listed, not of others.")
        peak = profile.estimate.bytes if profile.view == "peak" else profile.peak_bytes or 0
        if peak > 1.5 * max(level.highest_bytes for level in levels):
            step = " `--view peak` shows what held it." * (profile.view != "peak")
            captions.append(f"The heap peaked at {size_text(peak)}, too briefly to draw.{step}")
    # A finding's past ends with its process, so those of several ends share no axis.
    if len(profile.processes) == 1 or not any(_have_ended(profile)):
        for finding, colour in zip(profile.growing[:_MOST_LINES], (0, 2, 3, 4), strict=False):
            is_heap = finding.kind == "malloc"
            name = f"{heap_title(finding.kind)}: " * (not is_heap) + findings.title(finding)
            series.append(Series(name, _past(finding.history), colour, dashes=int(not is_heap)))
    return lines("Heap over time", past_axis(profile), [*series, *_looks(profile)], captions)
