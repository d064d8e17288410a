"""Reads a pipe for as long as it takes, in flat memory."""

import os

_PIPE_SIZE = 65536


class PipeReader:
    """os.read allocates all that it may return and then shrinks it, which fragments the heap."""

    def __init__(self, descriptor: int, most: int = _PIPE_SIZE) -> None:
        self._descriptor = descriptor
        self._buffer = memoryview(bytearray(most))

    def read(self) -> bytes:
        return bytes(self._buffer[: os.readv(self._descriptor, [self._buffer])])
