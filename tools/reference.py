"""Remakes the commands and options of docs/reference.md from the parser.

PYTHONPATH=scripts .venv/bin/python -m tools.reference
"""

import argparse
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from poireau.commands.main import COMMANDS, GROUPS, arguments_of, parser_for

PAGE = Path(__file__).resolve().parents[1] / "docs/reference.md"
_MARK = "<!-- tools/reference.py makes the rest of this page from the parser. -->\n"
_SHARED_FROM = 4  # commands that have the same option


def _value(argument: argparse.Action) -> str:
    name = "|".join(argument.choices) if argument.choices else str(argument.metavar)
    forms: dict[object, str] = {0: "", "?": f"[{name}]", "*": f"[{name}...]", "+": f"{name}..."}
    return forms.get(argument.nargs, name)


def _row(argument: argparse.Action) -> str:
    name = f"{', '.join(argument.option_strings)} {_value(argument)}".strip()
    cells = f"`{name}`", (argument.help or "") % vars(argument)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _table(rows: Iterable[str]) -> str:
    return "\n".join(["| Argument | Meaning |", "|---|---|", *rows])


def _description(text: str) -> Iterator[str]:
    """Indented lines are examples or lists, and become blocks of code."""
    for paragraph in re.sub(r"(?m)^examples?:\n", "", text).strip().split("\n\n"):
        prose, *listed = re.split(r"(?m)^(?=  )", paragraph, maxsplit=1)
        yield from filter(None, [prose.strip()])
        yield from (textwrap.indent(block, "  ") for block in listed)


def _command(name: str, parser: argparse.ArgumentParser, shared: list[str]) -> Iterator[str]:
    arguments = arguments_of(parser)
    options = [each for each in arguments if each.option_strings]
    operands = [_value(each) for each in arguments if not each.option_strings]
    yield f"### {name}"
    yield f"`{' '.join([parser.prog, *['[OPTION...]'] * bool(options), *operands])}`"
    yield from _description(parser.description or "")
    if own := [_row(each) for each in arguments if each.help and _row(each) not in shared]:
        yield _table(own)
    if flags := [f"`{each.option_strings[0]}`" for each in options if _row(each) in shared]:
        yield f"[Shared options](#shared-options): {', '.join(flags)}."


def _blocks() -> Iterator[str]:
    parsers = {name: parser_for(name) for name in COMMANDS}
    arguments = (each for parser in parsers.values() for each in arguments_of(parser))
    uses = Counter(_row(each) for each in arguments if each.option_strings)
    shared = [row for row, count in uses.items() if count >= _SHARED_FROM]
    yield "## Commands"
    for title, group in GROUPS.items():
        rows = (f"| [{name}](#{name}) | {summary} |" for name, summary in group.items())
        yield "\n".join([f"| {title.capitalize()} | |", "|---|---|", *rows])
    for name, parser in parsers.items():
        yield from _command(name, parser, shared)
    yield "## Shared options"
    yield _table(shared)


def remade() -> str:
    return PAGE.read_text().partition(_MARK)[0] + _MARK + "\n" + "\n\n".join(_blocks()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(remade())
