"""What every HTML page shares: the shell, escaping, tables and line charts."""

import html
from collections.abc import Sequence
from importlib import resources

from poireau.messages import printable
from poireau.units import duration_text, size_text

Series = tuple[str, Sequence[tuple[float, float]]]  # a name, and (seconds, bytes) points
_WIDTH, _HEIGHT, _LEFT, _BOTTOM = 1000, 200, 64, 22
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"


def asset(name: str) -> str:
    return resources.files("poireau.render").joinpath(name).read_text(encoding="utf-8")


def tag(name: str, text: str, kind: str = "") -> str:
    """An element that holds untrusted text."""
    attribute = f' class="{kind}"' if kind else ""
    return f"<{name}{attribute}>{html.escape(printable(text))}</{name}>"


def table(rows: list[list[str]], right: tuple[int, ...] = ()) -> str:
    def row(name: str, cells: list[str]) -> str:
        return "<tr>" + "".join(tag(name, c, "number" * (i in right)) for i, c in enumerate(cells))

    return f"<table>{row('th', rows[0])}{''.join(row('td', cells) for cells in rows[1:])}</table>"


def chart(series: Sequence[Series]) -> str:
    points = [point for _, line in series for point in line]
    longest = max((seconds for seconds, _ in points), default=0) or 1
    highest = max((size for _, size in points), default=0) * 1.05 or 1
    floor, width = _HEIGHT - _BOTTOM, _WIDTH - _LEFT - 30
    parts: list[str] = []
    for step in range(5):
        y, x = floor - step / 4 * (floor - 8), _LEFT + step / 4 * width
        size = size_text(highest * step / 4)
        when = duration_text(longest * step / 4) if step else "0"
        parts += (
            f'<line x1="{_LEFT}" x2="{_WIDTH - 30}" y1="{y}" y2="{y}"/>',
            f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{size}</text>',
            f'<text x="{x}" y="{_HEIGHT - 4}" text-anchor="middle">{when}</text>',
        )
    for index, (_, line) in enumerate(series):
        path = " ".join(
            f"{_LEFT + seconds / longest * width:.1f},{floor - y / highest * (floor - 8):.1f}"
            for seconds, y in line
        )
        parts.append(f'<polyline class="series{index % 5}" points="{path}"/>')
    legend = "".join(tag("span", name, f"series{i % 5}") for i, (name, _) in enumerate(series))
    return (
        f'<svg class="chart" role="img" viewBox="0 0 {_WIDTH} {_HEIGHT}">{"".join(parts)}</svg>'
        f'<p class="legend">{legend}</p>'
    )


def document(title: str, body: str) -> bytes:
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,">{tag("title", title)}<style>{asset("page.css")}</style>'
        f"</head><body><main>{body}</main></body></html>\n"
    ).encode()
