"""Reads a pipe for as long as it takes, in flat memory."""

import os

# What a pipe holds. malloc would hand larger pieces back to the kernel, and fault them in again.
PIECE_SIZE = 65536


class PipeReader:
    """os.read allocates all that it may return and then shrinks it, which fragments the heap."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._buffer = memoryview(bytearray(PIECE_SIZE))

    def read(self) -> bytes:
        return bytes(self._buffer[: os.readv(self._descriptor, [self._buffer])])
