"""Report on perf text, a perf.data, a ledger file or directory, or a saved JSON profile.

With no INPUT it reads perf text from standard input, and answers signals as `watch` does.

examples:
  poireau report /var/lib/poireau
  perf script | poireau report --period 512K
  poireau report heap.json -o heap.html
"""

import argparse
import os

from poireau.commands import options
from poireau.messages import PoireauError, say
from poireau.session.follow import reading
from poireau.session.follow.follower import OLD_AGE
from poireau.session.reporter import Reporter
from poireau.units import size_text


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="*", metavar="INPUT")
    options.add_report(parser)
    options.add_following(parser)


def main(arguments: argparse.Namespace) -> int:
    paths = list(dict.fromkeys(arguments.inputs)) or ["-"]
    if not arguments.inputs and os.isatty(0):
        raise PoireauError("there is no input. Name a file, pipe perf's text in, or see --help.")
    reporter = Reporter(options.report_config(arguments))
    following = options.follow_config(arguments, arguments.min_age or OLD_AGE)
    has_assumed_period = reading.report(reporter, paths, following, arguments.view)
    if has_assumed_period and not isinstance(arguments.period, int):
        period = size_text(reporter.selection.period)
        say(f"these events carry no period, so {period} is assumed; --period SIZE corrects that.")
    return reporter.status
