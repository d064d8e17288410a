"""The options that commands share, and the parsing of their values."""

import argparse
import os
import re
from collections.abc import Callable
from typing import TypeVar

from poireau import units
from poireau.analysis.grouping import Selection
from poireau.messages import PoireauError, say
from poireau.model.profile import VIEWS
from poireau.session.config import (
    PERIOD_VARIABLE,
    FollowConfig,
    OutputConfig,
    ProfileConfig,
    ReportConfig,
)
from poireau.sources.files.inputs import Input
from poireau.units import AUTO, DEFAULT_PERIOD, Period

FORMATS = ("text", "samples", "json", "folded", "pprof", "html")
_TOP, _FRAMES = 20, 10
_LARGEST_IGNORE_FILE = units.MIB
_Value = TypeVar("_Value")


def _checked(parse: Callable[[str], _Value]) -> Callable[[str], _Value]:
    def convert(text: str) -> _Value:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(
            f"{text[:80]!r} is not a regular expression ({error}); put \\ before a literal ( [ * "
            "or +"
        ) from error


def _count(text: str) -> int:
    if not re.fullmatch(r"\d{1,9}", text, re.ASCII):
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def _pid(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,8}", text.strip(), re.ASCII):
        raise ValueError(f"{text!r} is not one process id; `pgrep -o NAME` finds a program's")
    return int(text)


size, period = _checked(units.parse_size), _checked(units.parse_period)
duration, pattern = _checked(units.parse_duration), _checked(_pattern)
count, pid = _checked(_count), _checked(_pid)


def add_output(parser: argparse.ArgumentParser, formats: tuple[str, ...] = FORMATS) -> None:
    parser.add_argument("--format", choices=formats, help="default: by -o's extension, else text")
    parser.add_argument("-o", "--output", metavar="FILE", help="write the report there")


def add_layout(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--top", type=count, metavar="N", help=f"sites in a full text report ({_TOP}; 0 for all)")
    add("--frames", type=count, metavar="N", help=f"frames of each ({_FRAMES}; 0 for all)")
    add(
        "--fail-on-growth",
        action="store_true",
        help="exit with 1 for growth, or 2 if a blind spot could hide it",
    )


def add_ignore(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--ignore",
        type=pattern,
        action="append",
        default=[],
        metavar="REGEX",
        help="silence the sites with a matching function, file or module",
    )
    add("--ignore-file", action="append", default=[], metavar="FILE", help="one such REGEX a line")


def add_selection(parser: argparse.ArgumentParser, min_age: float = 0.0) -> None:
    add = parser.add_argument
    add("--view", choices=VIEWS, help="default: live")
    add(
        "--min-age",
        type=duration,
        default=min_age,
        metavar="TIME",
        help=f"in the live view, leave out younger samples ({min_age / 60:g}m)",
    )
    add("--comm", type=pattern, metavar="REGEX", help="only the processes with a matching name")
    add_ignore(parser)
    add(
        "--debug-dir",
        action="append",
        default=[],
        metavar="DIR",
        help="look there too for binaries and debug files",
    )
    add(
        "--period",
        type=period,
        metavar="SIZE|auto",
        help="bytes between samples, for run (512K) and for recordings that do not say",
    )


def add_report(
    parser: argparse.ArgumentParser, min_age: float = 0.0, *, is_brief: bool = False
) -> None:
    """A brief report takes one screen, unless --top, --frames or --frees asks for more."""
    parser.set_defaults(is_brief=is_brief)
    add_output(parser)
    add_selection(parser, min_age)
    add_layout(parser)
    parser.add_argument(
        "--fail-above",
        type=size,
        metavar="SIZE",
        help="exit with 1 if the view's bytes exceed this",
    )
    parser.add_argument("--frees", action="store_true", help="add the recent frees and reallocs")


def add_following(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--every",
        type=duration,
        default=600.0,
        metavar="TIME",
        help="time between reports of old samples (10m; 0 for never)",
    )
    add(
        "--track-high-water-mark",
        type=size,
        nargs="?",
        const=0,
        metavar="MIN_BYTES",
        help="also report the samples that were live at the heap's peak",
    )


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", nargs=argparse.REMAINDER, metavar="-- CMD...", help="what to run")


def command(arguments: argparse.Namespace) -> list[str]:
    words: list[str] = arguments.job
    return words[1:] if words[:1] == ["--"] else words


def chosen_period(arguments: argparse.Namespace, default: int = DEFAULT_PERIOD) -> Period:
    """From --period, then the environment, then the default."""
    given: Period | None = arguments.period
    if given:
        return given
    try:
        return units.parse_period(os.environ.get(PERIOD_VARIABLE) or str(default))
    except ValueError as error:
        say(f"ignoring {PERIOD_VARIABLE}: {error}.")
        return default


def _patterns_in(path: str) -> list[re.Pattern[str]]:
    source, data = Input(path), b""
    while piece := source.read():
        data += piece
        if len(data) > _LARGEST_IGNORE_FILE:
            raise PoireauError(
                f"{path} is over the limit of 1 MiB for an ignore file. Check the path."
            )
    source.close()
    patterns = []
    for number, line in enumerate(data.splitlines(), start=1):
        text = line.decode(errors="backslashreplace").strip()
        try:
            patterns += [_pattern(text)] if text and not text.startswith("#") else []
        except ValueError as error:
            raise PoireauError(f"{path}, line {number}: {error}.") from error
    return patterns


def ignored(arguments: argparse.Namespace) -> list[re.Pattern[str]]:
    return [*arguments.ignore, *(p for path in arguments.ignore_file for p in _patterns_in(path))]


def profile_config(arguments: argparse.Namespace, period: Period | None = None) -> ProfileConfig:
    """From the options of add_selection."""
    for directory in arguments.debug_dir:
        if not os.path.isdir(directory):
            raise PoireauError(f"--debug-dir {directory} is not a directory. Check the path.")
    period = period or chosen_period(arguments)
    selection = Selection(
        arguments.view or "live",
        arguments.min_age,
        arguments.comm,
        with_frees=getattr(arguments, "frees", False),
        period=DEFAULT_PERIOD if period == AUTO else period,  # under auto, each sample has its own
    )
    return ProfileConfig(selection, ignored(arguments), arguments.debug_dir)


def output_config(arguments: argparse.Namespace) -> OutputConfig:
    """From the options of add_output, and of add_layout where the command has them."""
    top, frames = getattr(arguments, "top", 0), getattr(arguments, "frames", 0)
    is_brief = getattr(arguments, "is_brief", False) and not arguments.frees
    is_brief = is_brief and top is None and frames is None
    top, frames = _TOP if top is None else top, _FRAMES if frames is None else frames
    return OutputConfig(arguments.output, arguments.format, top, frames, is_brief)


def report_config(arguments: argparse.Namespace, period: Period | None = None) -> ReportConfig:
    """From the options of add_report."""
    if arguments.fail_on_growth and arguments.view not in (None, "live"):
        raise PoireauError("--fail-on-growth judges the live view. Leave --view out.")
    profile = profile_config(arguments, period)
    return ReportConfig(
        profile, output_config(arguments), arguments.fail_on_growth, arguments.fail_above
    )


def follow_config(arguments: argparse.Namespace, old_age: float) -> FollowConfig:
    """From the options of add_following."""
    return FollowConfig(arguments.every, old_age, arguments.track_high_water_mark)
