"""Rank the growth between two saved JSON profiles, also across restarts and rebuilds.

examples:
  poireau diff monday.json tuesday.json --fail-on-growth
  poireau diff monday.json tuesday.json -o diff.html
"""

import argparse
import contextlib

from poireau.analysis import filters
from poireau.analysis.diff import compare
from poireau.commands import options
from poireau.messages import PoireauError, say
from poireau.model.profile import Profile
from poireau.render import comparison
from poireau.render.html import diff_page
from poireau.session.output import Output
from poireau.session.reporter import status_for
from poireau.sources.files import saved
from poireau.sources.files.inputs import Input

_FORMATS = ("text", "json", "html")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD")
    parser.add_argument("new", metavar="NEW")
    options.add_output(parser, _FORMATS)
    options.add_ignore(parser)
    options.add_layout(parser)


def _load(path: str) -> Profile:
    with contextlib.closing(Input(path)) as source:
        if source.sniff() != "json":
            raise PoireauError(
                f"{path} is not a JSON profile. Make one with `poireau report {path} -o FILE.json`."
            )
        return saved.load(source)


def main(arguments: argparse.Namespace) -> int:
    output, ignored = Output(options.output_config(arguments)), options.ignored(arguments)
    output.require(*_FORMATS)
    output.spare([arguments.old, arguments.new])
    old, new = _load(arguments.old), _load(arguments.new)
    if old.view != new.view:
        raise PoireauError(f"one is a {old.view} view and one a {new.view} view. Save both alike.")
    if old.min_age_seconds != new.min_age_seconds or old.ignored_sites or new.ignored_sites:
        say("these were saved with --min-age or --ignore, so a site may only seem to change.")
    result = compare(filters.ignore(old, ignored), filters.ignore(new, ignored))
    renderer = {"json": comparison.as_json, "html": diff_page.render}.get(output.format)
    output.write(renderer(result) if renderer else comparison.as_text(result, output.style))
    spots = old.blind_spots + new.blind_spots
    return status_for(bool(result.grown), spots) if arguments.fail_on_growth else 0
