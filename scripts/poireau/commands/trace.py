"""Record every malloc-family call of a command, for `poireau replay`. Exits with its status.

Each child gets a trace of its own, named FILE.PID.

example:
  poireau trace -o job.trace -- ./job --fast
"""

import argparse
import contextlib
import fcntl
import glob
import os
import re
import shlex
import struct
import tempfile

from poireau.commands import options
from poireau.messages import say
from poireau.sources.files.inputs import TRACE_MAGIC
from poireau.system import files, library
from poireau.system import job as jobs
from poireau.units import counted, size_text

_HEADER = struct.Struct("<16s4xIQ")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the trace")
    options.add_command(parser)


def _siblings(path: str) -> set[str]:
    found = glob.glob(glob.escape(path) + ".*")
    return {name for name in found if re.fullmatch(r"(\.\d+){1,2}", name.removeprefix(path))}


def _finish(path: str) -> int:
    """Gives back the space claimed ahead, unless the writer lives on. Returns the size."""
    with contextlib.suppress(OSError, struct.error), open(path, "r+b", opener=_no_link) as file:
        magic, stopped_by, end = _HEADER.unpack(file.read(_HEADER.size))
        if not magic.startswith(TRACE_MAGIC):
            return 0
        if stopped_by:
            say(
                f"recording to {path} stopped early ({os.strerror(stopped_by)}); its prefix is "
                "usable."
            )
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            file.truncate(end >> 16)
        return int(end >> 16)
    return 0


def _no_link(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW)


def main(arguments: argparse.Namespace) -> int:
    command = options.command(arguments)
    program, path = jobs.locate(command), os.path.realpath(arguments.output)
    if arguments.output == "-" or files.is_stream(path):
        raise files.cannot_write(arguments.output, "a trace must be a regular file")
    files.check_writable(path)
    if path == os.path.realpath(program):
        raise files.cannot_write(path, "it is the command")
    for obstacle in jobs.obstacles(program):
        say(obstacle)
    earlier = _siblings(path)
    with tempfile.TemporaryDirectory(prefix="poireau-") as scratch:
        environment = library.with_preload(
            library.preloadable(library.own_file(library.TRACER), scratch)
        )
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        job = jobs.Job(
            program,
            command,
            lambda pid: environment | {"POIREAU_TRACE": path, "POIREAU_TRACE_PID": str(pid)},
        )
        job.start()
        while job.runs_on(60):
            pass
    sizes = {name: _finish(name) for name in (path, *sorted(_siblings(path) - earlier))}
    largest = max(sizes, key=lambda name: sizes[name])
    if not sizes[largest]:
        say(
            f"nothing was recorded. Check that {command[0]} uses libc's malloc, and that the disk "
            "has room."
        )
        return job.status
    others = f", and {counted(len(sizes) - 1, 'other trace')} beside it" if len(sizes) > 1 else ""
    next_step = shlex.quote(arguments.output + largest.removeprefix(path))
    say(
        f"wrote {arguments.output} ({size_text(sizes[path])}){others}. Next: poireau replay "
        f"{next_step}"
    )
    return job.status
