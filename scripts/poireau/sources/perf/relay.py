"""Copies perf record's stream to perf script, and mends two of perf script's habits.

It holds events back until a later round ends, so an idle target's last ones would never arrive.
And it keeps a process's mappings across exec, which cuts most of the new program's stacks.
"""

import contextlib
import select
import signal
import struct
from typing import IO

from poireau.system.pipes import PipeReader

_STREAM_HEADER = 16
_RECORD = struct.Struct("=IHH")
_COMM, _FORK, _TRACING_DATA, _FINISHED_ROUND = 3, 7, 66, 68
_ON_EXEC = 0x2000
_END_ROUNDS = 2 * _RECORD.pack(_FINISHED_ROUND, 0, _RECORD.size)
_SILENCE_MS = 150


def _fresh_start(comm: bytes) -> bytes:
    """A FORK record that tells perf script to forget the process which this COMM renames."""
    pid, thread = struct.unpack_from("=II", comm, _RECORD.size)
    name_end = comm.index(0, _RECORD.size + 8)
    body = struct.pack("=IIIIQ", pid, 0, thread, 0, 0) + comm[(name_end + 8) // 8 * 8 :]
    return _RECORD.pack(_FORK, _ON_EXEC, _RECORD.size + len(body)) + body


def mend(data: bytes, at: int) -> tuple[list[bytes], bytes]:
    """What to pass on, and the unfinished record that is left. Records start at `at`."""
    pieces: list[bytes] = []
    copied = 0
    while at + _RECORD.size <= len(data):
        kind, flags, size = _RECORD.unpack_from(data, at)
        if kind == _TRACING_DATA and at + size <= len(data):  # a payload follows the record
            size += struct.unpack_from("=I", data, at + _RECORD.size)[0]
        if size < _RECORD.size:
            raise ValueError("not a perf stream")
        if at + size > len(data):
            break
        if kind == _COMM and flags & _ON_EXEC:
            pieces += (data[copied:at], _fresh_start(data[at : at + size]))
            copied = at
        at += size
    return [*pieces, data[copied:at]], data[at:]


def relay(source: IO[bytes], sink: IO[bytes]) -> None:
    """Runs until either end closes, then closes both."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they are the main thread's
    with contextlib.suppress(OSError, ValueError), source, sink:
        reader, waiter = PipeReader(source.fileno()), select.poll()
        waiter.register(source, select.POLLIN)
        left, first, round_open = b"", _STREAM_HEADER, False
        while True:
            if round_open and not left and not waiter.poll(_SILENCE_MS):
                pieces, round_open = [_END_ROUNDS], False
            elif not (data := reader.read()):
                return
            elif len(left := left + data) >= first:
                (pieces, left), first, round_open = mend(left, first), 0, True
            else:
                continue
            sink.writelines(pieces)
            sink.flush()
