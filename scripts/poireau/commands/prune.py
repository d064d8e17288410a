"""Remove old ledgers from a POIREAU_LEDGER_DIR, keeping those of the latest deaths.

A running process's ledger is never removed, and counts towards neither limit.

example:
  poireau prune /var/lib/poireau --keep 10 --max-size 200M
"""

import argparse
from collections import Counter

from poireau.commands import options
from poireau.messages import printable, say
from poireau.session.control import pruning
from poireau.sources.ledger import directory
from poireau.units import counted, size_text


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("directory", metavar="DIR")
    add("--keep", type=options.count, default=20, metavar="N", help="ledgers to keep (20)")
    add("--max-size", type=options.size, metavar="SIZE", help="disk space that they may take")
    add("--dry-run", action="store_true", help="list the files, and remove nothing")


def main(arguments: argparse.Namespace) -> int:
    files = list(directory.files(arguments.directory))
    surplus = pruning.surplus(files, arguments.keep, arguments.max_size)
    for file in surplus:
        if arguments.dry_run:
            print(printable(file.path))
        else:
            pruning.remove(file)
    left = Counter(file.fate for file in set(files) - set(surplus))
    say(
        f"{'would remove' if arguments.dry_run else 'removed'} {counted(len(surplus), 'file')} "
        f"({size_text(sum(file.disk_bytes for file in surplus))}), leaving {left['killed']} "
        f"killed, {left['exited']} exited and {left['running']} running."
    )
    if left["unknown"]:
        say(
            f"left alone {counted(left['unknown'], 'file')} that could not be read as ledgers; "
            "`poireau report FILE` says why."
        )
    return 0
