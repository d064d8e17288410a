"""Copies perf record's stream to perf script, and mends two of perf script's habits.

It holds events back until a later round ends, so an idle target's last ones would never arrive.
And it keeps a process's mappings across exec, which cuts most of the new program's stacks.

The relay also adds marks, each of which says that every event before its time has come.
"""

import array
import contextlib
import fcntl
import os
import select
import signal
import struct
import termios
import time
from typing import IO

from poireau.system.pipes import PipeReader

_STREAM_HEADER = 16
_RECORD = struct.Struct("=IHH")
_LOST, _COMM, _FORK, _ATTR, _TRACING_DATA, _FINISHED_ROUND = 2, 3, 7, 64, 66, 68
_ON_EXEC = 0x2000
_END_ROUNDS = 2 * _RECORD.pack(_FINISHED_ROUND, 0, _RECORD.size)
_SILENCE, _PING_SECONDS = 0.15, 0.2
# The bits of sample_type for the words that end a record, in their order. The second is the time.
_TRAILING_WORDS = (1 << 1, 1 << 2, 1 << 6, 1 << 9, 1 << 7, 1 << 16)


def unread(pipe: int) -> int:
    count = array.array("i", [0])
    fcntl.ioctl(pipe, termios.FIONREAD, count)
    return count[0]


def _mark(sample_type: int, moment: float) -> bytes:
    """A loss of no events, which perf script sorts by its time and prints."""
    words = [0, 0, *(0 for bit in _TRAILING_WORDS if sample_type & bit)]
    words[3] = int(moment * 1e9)
    return _RECORD.pack(_LOST, 0, _RECORD.size + 8 * len(words)) + array.array("Q", words).tobytes()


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


class Relay:
    """Pings perf, which then empties the kernel's ring. It does so between any two commands, so
    by its second answer it has written all that came before the first ping."""

    def __init__(self, source: IO[bytes], sink: IO[bytes], control: int, acks: int) -> None:
        self._source, self._sink = source, sink
        self._control, self._acks = os.dup(control), os.dup(acks)
        self._reader = PipeReader(source.fileno())
        self._left, self._first = b"", _STREAM_HEADER
        self._sample_type = 0
        self._heard: float | None = None  # None while no round is open
        self._pinged, self._owed = 0.0, 0
        self.has_answer = False

    def run(self) -> None:
        """Runs until either end closes, then closes both."""
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # the main thread's
        with contextlib.suppress(OSError, ValueError, EOFError), self._source, self._sink:
            while True:
                self._step()
                self._sink.flush()
        os.close(self._control)
        os.close(self._acks)

    def _step(self) -> None:
        if not self._owed and time.monotonic() >= self._pinged + _PING_SECONDS:
            self._pinged, self._owed = time.monotonic(), 2
            os.write(self._control, b"ping\n" * 2)
        due = time.monotonic() + 60 if self._owed else self._pinged + _PING_SECONDS
        if self._heard and not self._left:
            due = min(due, self._heard + _SILENCE)
        waiter = select.poll()
        waiter.register(self._source, select.POLLIN)
        waiter.register(self._acks, select.POLLIN)
        ready = dict(waiter.poll(max(due - time.monotonic(), 0) * 1000))
        if self._source.fileno() in ready:
            self._copy()
        elif self._heard and not self._left and time.monotonic() >= self._heard + _SILENCE:
            self._sink.write(_END_ROUNDS)
            self._heard = None
        if self._acks in ready:
            self.has_answer = True
            self._owed = max(self._owed - os.read(self._acks, 4096).count(b"\n"), 0)
            if not self._owed:
                self._add_mark()

    def _copy(self) -> int:
        if not (data := self._reader.read()):
            raise EOFError
        self._left += data
        if self._first and len(self._left) >= _STREAM_HEADER + 40:
            kind, sample_type = struct.unpack_from("=I28xQ", self._left, _STREAM_HEADER)
            self._sample_type = sample_type if kind == _ATTR else 0
        elif self._first:
            return len(data)
        pieces, self._left = mend(self._left, self._first)
        self._first, self._heard = 0, time.monotonic()
        self._sink.writelines(pieces)
        return len(data)

    def _add_mark(self) -> None:
        waiting = unread(self._source.fileno())
        while waiting > 0:
            waiting -= self._copy()
        if self._sample_type:
            self._sink.write(_mark(self._sample_type, self._pinged))
            self._sink.write(b"" if self._heard else _END_ROUNDS)
