"""Picks the command, and turns any error into a message and a status."""

import argparse
import difflib
import gc
import importlib
import os
import signal
import sys
from types import ModuleType
from typing import NoReturn

from poireau import __version__
from poireau.messages import PoireauError, printable, say

GROUPS = {
    "most people need these": {
        "ps": "which process is growing, and how near its limit it is",
        "explain": "why it is growing: the line, what holds the memory, and what to do",
        "exec": "start a service so that it can be explained, even after a kill",
        "run": "run a job or a test, and report on what it kept",
    },
    "one part of the answer": {
        "snapshot": "what is live in a process now",
        "memory": "what a process's RSS is made of; needs no library",
        "why": "whether a process's memory is lost, or what holds it",
    },
    "over time": {
        "top": "a live view of a process",
        "watch": "follow a process, or all of them, and report now and then",
        "serve": "serve pprof, Prometheus metrics and HTML",
        "report": "read perf text, a perf.data, ledgers or a saved profile",
        "diff": "rank the growth between two saved profiles",
    },
    "change a running process": {
        "attach": "sample a process that was started without the library",
        "detach": "stop sampling an attached process",
        "period": "show or change its sampling period",
    },
    "set-up": {
        "doctor": "check the set-up, and say how to fix it",
        "env": "print the recommended settings, for a daemon's environment",
        "lib": "print the library's path, for LD_PRELOAD",
        "prune": "remove old ledgers, keeping those of the latest deaths",
        "probes": "register, list or remove the probes by hand",
        "completion": "print a script that completes commands in bash",
    },
    "try other allocators": {
        "trace": "record every allocation of a command",
        "replay": "compare allocators on a trace",
    },
}
COMMANDS = {name: summary for group in GROUPS.values() for name, summary in group.items()}
_HELP = """\
usage: poireau COMMAND [OPTION...]
       poireau PID         the same as `poireau explain PID`
       poireau [FILE...]   the same as `poireau report`, also with --track-high-water-mark

Poireau is a sampling heap profiler that is safe to leave on in production.

example:
  poireau exec -- ./server &
  poireau $!
{commands}

`poireau COMMAND --help` has the options, and `poireau --version` the version.
"""
_PACKAGES = {
    "numpy": "numpy",
    "rich": "rich",
    "prometheus_client": "prometheus-client",
    "uvicorn": "uvicorn",
}
_ONE_LOOK = ("explain", "snapshot", "why")
_PEAK_FLAG = "--track-high-water-mark"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise PoireauError(f"{message}. See `{self.prog} --help`.")


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"poireau.commands.{name}")


def parser_for(name: str) -> argparse.ArgumentParser:
    parser = _Parser(
        prog=f"poireau {name}",
        description=_module(name).__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # or a new option could break a script
    )
    _module(name).configure(parser)
    return parser


def arguments_of(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    """Those that its help shows, but for --help itself."""
    shown = (each for each in parser._actions if each.help != argparse.SUPPRESS)
    return [each for each in shown if each.dest != "help"]


def _split(words: list[str]) -> tuple[str, list[str]]:
    if words and words[0] in COMMANDS:
        return words[0], words[1:]
    if words and words[0].isascii() and words[0].isdigit() and not os.path.exists(words[0]):
        return "explain", words
    if words and words[0].isalpha() and not os.path.exists(words[0]):
        for guess in difflib.get_close_matches(words[0], COMMANDS, n=1, cutoff=0.7):
            raise PoireauError(f"{words[0]} is no command or file. Did you mean `poireau {guess}`?")
    return "report", words


def _with_peak_value(words: list[str]) -> list[str]:
    """The flag's value is optional, so a file after it must not be taken for one."""
    return [
        f"{word}=0"
        if word == _PEAK_FLAG and (os.path.exists(after) or not after[:1].isdigit())
        else word
        for word, after in zip(words, [*words[1:], ""], strict=False)
    ]


def _dispatch(words: list[str]) -> int:
    if words[:1] in (["-h"], ["--help"], ["help"]) or (not words and os.isatty(0)):
        listing = "".join(
            f"\n{title}:" + "".join(f"\n  {name:<10}{summary}" for name, summary in group.items())
            for title, group in GROUPS.items()
        )
        print(_HELP.format(commands=listing), end="")
        return 0
    if words[:1] == ["--version"]:
        print(f"poireau {__version__}")
        return 0
    name, words = _split(words)
    command, parser = _module(name), parser_for(name)
    if name in _ONE_LOOK:
        gc.set_threshold(10_000_000)  # nearly all that they make is kept to the end
    if name in ("exec", "run", "trace"):
        return int(command.main(parser.parse_args(words)))
    return int(command.main(parser.parse_intermixed_args(_with_peak_value(words))))


def main() -> int:
    gc.set_threshold(200_000)  # samples are many, long-lived and seldom in cycles
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # we were started with it closed
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    try:
        status = _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except PoireauError as error:
        say(str(error))
        return error.status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except ModuleNotFoundError as error:
        package = _PACKAGES.get((error.name or "").partition(".")[0])
        if not package:
            raise
        say(f"this command needs {package}. Run ./make.sh setup, or pip install {package}.")
        return 2
    except (OSError, MemoryError) as error:
        say(
            f"the system refused: {printable(str(error)) or 'out of memory'}. `poireau doctor` "
            "may say why."
        )
        return 2
    gc.freeze()  # or Python would search all of it for garbage on the way out
    return status
