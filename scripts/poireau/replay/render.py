"""A replay as text, JSON or HTML."""

import dataclasses
import os
import time

from poireau.model.profile import FORMAT
from poireau.render.export import json_profile
from poireau.render.html import charts, markup
from poireau.render.text.terminal import BOLD, DIM, YELLOW, Page, Style
from poireau.replay.replayer import DEFAULT, settings_of
from poireau.replay.results import Replay, Trial
from poireau.units import MIB, counted, duration_text, moment_text, size_text

LIMITS = (
    "A replay makes the calls at full speed and writes to every page. It cannot predict what "
    "depends on idle time (background purging), on the program's use of its memory (cache misses, "
    "untouched pages), or on memory that is not from malloc. Time covers the calls and page faults "
    "alone. Confirm with a real run."
)
_NUMBERS = (1, 2, 3, 4)


def _is_worth(saved: int, whole: int) -> bool:
    return saved > max(whole / 10, 4 * MIB)


def recommendation(replay: Replay) -> str:
    """Memory comes first. Every allocator is compared with libc's own, or else with the first."""
    trials = replay.allocators
    base = next((trial for trial in trials if trial.name == DEFAULT), trials[0])
    if len(trials) == 1:
        return f"Only {base.name} was replayed. Install or name another allocator to compare."
    leanest = min(trials, key=lambda trial: trial.peak_rss_bytes)
    # A setting is easier to adopt than a library, so it wins unless it is clearly larger.
    remedies = sorted((t for t in trials if settings_of(t.name)), key=lambda t: t.peak_rss_bytes)
    for remedy in remedies[:1]:
        peak = remedy.peak_rss_bytes
        is_close = not _is_worth(peak - leanest.peak_rss_bytes, peak)
        if is_close and _is_worth(base.peak_rss_bytes - peak, base.peak_rss_bytes):
            leanest = remedy
    if _is_worth(base.peak_rss_bytes - leanest.peak_rss_bytes, base.peak_rss_bytes):
        saving = 1 - leanest.peak_rss_bytes / base.peak_rss_bytes
        return (
            f"Try {settings_of(leanest.name) or leanest.name}: its peak RSS is "
            f"{size_text(leanest.peak_rss_bytes)}, {saving:.0%} below {base.name}'s."
        )
    no_larger = [
        t
        for t in trials
        if not _is_worth(t.peak_rss_bytes - base.peak_rss_bytes, base.peak_rss_bytes)
    ]
    fastest = min(no_larger, key=lambda trial: trial.seconds)
    if fastest.seconds_high < 0.85 * base.seconds_low:
        return (
            f"No allocator lowers the peak much. For speed, try "
            f"{settings_of(fastest.name) or fastest.name}: it spends "
            f"{1 - fastest.seconds / base.seconds:.0%} less time on these calls than {base.name}."
        )
    return f"Keep {base.name}: no other is clearly smaller at the peak, or as small and faster."


def _facts(replay: Replay) -> list[str]:
    calls = ", ".join(f"{name} {count:,}" for name, count in replay.calls_by_function.items())
    return [
        f"{counted(replay.calls, 'call')} on {counted(replay.threads, 'thread')}: {calls}.",
        f"Live bytes: {size_text(replay.peak_live_bytes)} at the peak, "
        f"{size_text(replay.final_live_bytes)} at the end.",
    ]


def _rows(replay: Replay) -> list[list[str]]:
    def row(trial: Trial) -> list[str]:
        spread = f"{duration_text(trial.seconds_low)} to {duration_text(trial.seconds_high)}"
        return [
            trial.name,
            f"{duration_text(trial.seconds)} ({spread})",
            size_text(trial.peak_rss_bytes),
            f"{trial.peak_rss_bytes / max(replay.peak_live_bytes, 1):.2f}",
            size_text(trial.final_rss_bytes),
        ]

    return [
        ["allocator", "time (range)", "peak RSS", "over live", "final RSS"],
        *map(row, replay.allocators),
    ]


def as_text(replay: Replay, style: Style) -> bytes:
    page = Page(style)
    page.prose(recommendation(replay), BOLD)
    page.gap()
    for fact in _facts(replay):
        page.prose(fact)
    for note in replay.notes:
        page.prose(note, YELLOW)
    page.gap()
    page.table(_rows(replay), _NUMBERS)
    page.gap()
    page.prose(LIMITS, DIM)
    return page.encode()


def as_json(replay: Replay) -> bytes:
    document = dataclasses.asdict(replay)
    for entry, trial in zip(document["allocators"], replay.allocators, strict=True):
        entry["history"] = [moment._asdict() for moment in trial.history]
    return json_profile.encode(
        {"format": FORMAT, "recommendation": recommendation(replay)} | document
    )


def _evenly(sizes: list[int]) -> charts.Points:
    return [(n / max(len(sizes) - 1, 1), size) for n, size in enumerate(sizes)]


def as_html(replay: Replay, trace: str) -> bytes:
    """Each allocator takes its own time, so the curves are drawn against the place in the trace."""
    series = []
    for number, trial in enumerate(replay.allocators):
        points = _evenly([moment.rss_bytes for moment in trial.history])
        dashes = number if settings_of(trial.name) else 0  # it often lies on its allocator's line
        series.append(charts.Series(trial.name, points, number, dashes=dashes))
    live = _evenly([moment.live_bytes for moment in replay.allocators[0].history])
    series.append(charts.Series("live bytes", live, None, "area"))
    more = markup.prose(_facts(replay)), markup.prose(replay.notes, "note")
    body = (
        markup.verdict("plain", recommendation(replay), *more),
        charts.lines("RSS through the trace", "Share of the trace replayed", series, is_share=True),
        f"<h2>Allocators</h2>{markup.table(_rows(replay), _NUMBERS)}",
        markup.part("small-print", markup.prose([LIMITS], "faint")),
    )
    about = [f"a replay of {trace}", f"on {os.uname().nodename}", moment_text(time.time())]
    return markup.document(about[0], about, "".join(body))
