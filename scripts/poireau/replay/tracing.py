"""Runs a job under the recorder, and tidies its traces."""

import contextlib
import fcntl
import glob
import os
import re
import shlex
import struct
import tempfile

from poireau.messages import PoireauError, say
from poireau.sources.files.inputs import TRACE_MAGIC
from poireau.system import files
from poireau.target import job as jobs
from poireau.target import library, obstacles
from poireau.units import counted, size_text

_HEADER = struct.Struct("<16s4xIQ")


def _siblings(path: str) -> set[str]:
    found = glob.glob(glob.escape(path) + ".*")
    return {name for name in found if re.fullmatch(r"(\.\d+){1,2}", name.removeprefix(path))}


def _finish(path: str) -> int:
    """Gives back the space claimed ahead, unless the writer lives on. Returns the size."""
    with (
        contextlib.suppress(OSError, struct.error),
        open(files.open_regular(path, follow=False, flags=os.O_RDWR), "r+b") as file,
    ):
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


def trace(command: list[str], output: str) -> int:
    """Returns the job's status."""
    program = jobs.locate(command)
    if output == "-" or files.is_stream(output):
        raise files.cannot_write(output, "a trace must be a regular file")
    path = files.check_writable(output)
    if path == os.path.realpath(program):
        raise files.cannot_write(path, "it is the command")
    for kind in obstacles.in_program(program):
        say(f"{program} is {obstacles.KINDS[kind][0]}. The trace will miss its calls.")
    if reason := obstacles.against_tracing(program):
        raise PoireauError(f"{program} is {reason}, and cannot be traced. Use `poireau run`.")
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
    next_step = shlex.quote(output + largest.removeprefix(path))
    say(f"wrote {output} ({size_text(sizes[path])}){others}. Next: poireau replay {next_step}")
    return job.status
