"""Print the path of libpoireau.so, for LD_PRELOAD; or the flags that link the sampler in.

examples:
  LD_PRELOAD=$(poireau lib) ./server
  cc server.c $(poireau lib --link-flags)
  cc -static server.c $(poireau lib --link-flags --wrap malloc)
"""

import argparse

from poireau.target import library, linking


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--link-flags",
        action="store_true",
        help="print the flags for a program that includes poireau.h; they go after its sources",
    )
    parser.add_argument(
        "--wrap",
        choices=linking.WRAPPED,
        help="add flags that sample malloc, or C++'s new as well, with no change of source",
    )


def main(arguments: argparse.Namespace) -> int:
    wants_flags = arguments.link_flags or arguments.wrap
    print(linking.flags(arguments.wrap) if wants_flags else library.for_preload())
    return 0
