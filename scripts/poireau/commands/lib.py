"""Print the path of libpoireau.so, for LD_PRELOAD.

example:
  LD_PRELOAD=$(poireau lib) ./server
"""

import argparse

from poireau.target import library


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options."""


def main(arguments: argparse.Namespace) -> int:
    print(library.for_preload())
    return 0
