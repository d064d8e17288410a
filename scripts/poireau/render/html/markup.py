"""What every HTML page shares: the shell, escaping and tables."""

import html
import json
import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import resources
from typing import Literal

from poireau.messages import printable

# Green is only for what was shown to be well.
Tone = Literal["alarm", "doubt", "calm", "plain"]
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"
_COMMAND = re.compile(r"(?<![^\s(>])`([^`\s][^`]*)`")  # a name may have a stray backtick
_STYLES = ("page", "charts", "explorer")
# Each uses only those before it.
_SCRIPTS = (
    *("dom", "units", "chart", "bars"),
    *("view", "stacks", "callers", "search", "flame", "table", "explorer"),
    *("start", "live"),
)


@cache
def _assets(names: tuple[str, ...], extension: str) -> str:
    folder = resources.files("poireau.render.html").joinpath("assets")
    return "".join(folder.joinpath(f"{n}.{extension}").read_text(encoding="utf-8") for n in names)


def tag(name: str, text: str, kind: str = "") -> str:
    """An element that holds untrusted text."""
    attribute = f' class="{kind}"' if kind else ""
    return f"<{name}{attribute}>{html.escape(printable(text))}</{name}>"


def tags(name: str, texts: Iterable[str], kind: str = "") -> str:
    return "".join(tag(name, text, kind) for text in texts)


def prose(texts: Iterable[str], kind: str = "", name: str = "p") -> str:
    """A paragraph for each text that is not empty, with its `commands` set apart."""
    return "".join(
        _COMMAND.sub(r"<code>\1</code>", tag(name, text, kind)) for text in texts if text
    )


def data(value: object, kind: str) -> str:
    """For a script to read. Its strings must already be printable."""
    text = json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
    return f'<script type="application/json" class="{kind}">{text}</script>'


def part(name: str, *content: str) -> str:
    """A stretch of the page that a refresh replaces as a whole."""
    return f'<div id="{name}" class="part">{"".join(content)}</div>'


def table(rows: list[list[str]], right: tuple[int, ...] = ()) -> str:
    def row(name: str, cells: list[str]) -> str:
        return "<tr>" + "".join(tag(name, c, "number" * (i in right)) for i, c in enumerate(cells))

    body = row("th", rows[0]) + "".join(row("td", cells) for cells in rows[1:])
    return f'<div class="scrolls"><table>{body}</table></div>'


def verdict(tone: Tone, answer: str, *more: str) -> str:
    return f'<section class="{tone}">{prose([answer], name="h1")}{"".join(more)}</section>'


def figures(items: Iterable[tuple[str, str, str]]) -> str:
    """Each is a name, a value and a remark."""
    listed = "".join(
        f"<div>{tag('dt', name)}{tag('dd', value)}{tag('dd', remark, 'faint')}</div>"
        for name, value, remark in items
    )
    return f'<dl class="figures">{listed}</dl>'


def live_status(every: float, *, is_running: bool) -> str:
    """`every` is the seconds between the server's readings."""
    facts = f'data-following="{"yes" if is_running else "no"}" data-every="{every:.0f}"'
    return f'<p id="live" {facts}><span></span><button>Pause</button></p>'


def document(title: str, about: Sequence[str], body: str, status: str = "") -> bytes:
    """`about` says what it shows. With a `live_status` it may fetch itself, and nothing else."""
    policy = _POLICY + "; connect-src 'self'" * bool(status)
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,">{tag("title", f"{title} - Poireau")}'
        f"<style>{_assets(_STYLES, 'css')}</style></head><body>"
        f"<header><b>Poireau</b>{part('about', tags('p', about))}{status}</header>"
        f"<main>{body}<noscript>The charts and stacks need scripts to be enabled.</noscript></main>"
        f'<script>"use strict";\n{_assets(_SCRIPTS, "js")}</script></body></html>\n'
    ).encode()
