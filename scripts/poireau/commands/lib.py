"""Print the path of libpoireau.so, for LD_PRELOAD.

example:
  LD_PRELOAD=$(poireau lib) ./server
"""

import argparse
import shlex

from poireau.messages import PoireauError
from poireau.system import library


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options."""


def main(arguments: argparse.Namespace) -> int:
    path = library.own_file(library.LIBRARY)
    if not library.can_preload(path):
        raise PoireauError(
            "LD_PRELOAD cannot hold a path with a space, a colon or a $. Use `poireau run`, or "
            f"preload a copy: sudo install -m 755 {shlex.quote(str(path))} /usr/local/lib/"
        )
    print(path)
    return 0
