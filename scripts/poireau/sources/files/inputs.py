"""Opens a saved file as people really save it, and says what kind it is."""

import codecs
import contextlib
import gzip
import io
import itertools
import json
import os
import re
import select
import stat
import tempfile
import zlib
from collections.abc import Iterator
from typing import Any, Literal

from poireau.messages import PoireauError
from poireau.sources.ledger.decoder import MAGIC as LEDGER_MAGIC
from poireau.system import files
from poireau.system.pipes import PIECE_SIZE
from poireau.units import size_text

Kind = Literal["text", "json", "ledger", "perf.data", "trace", "pprof", "html", "binary"]
TRACE_MAGIC = b"poireau trace\n"
_SNIFFED = 4096
JSON_START = re.compile(rb'^[ \t]*\{\s*(?:"\w+"\s*:|\}|\Z)', re.MULTILINE)


class _Raw(io.RawIOBase):
    """A file or a pipe, whose start can be looked at before it is read."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._start = io.BytesIO()
        self.position = 0

    def look(self) -> bytes:
        start = b""
        while len(start) < _SNIFFED and (more := os.read(self._descriptor, _SNIFFED)):
            start += more
            if not select.select([self._descriptor], [], [], 0.1)[0]:
                break
        self._start = io.BytesIO(start)
        return start

    def readinto(self, buffer: Any) -> int:
        count = self._start.readinto(buffer) or os.readv(self._descriptor, [buffer])
        self.position += count
        return count

    def readable(self) -> bool:
        return True


class Input:
    """Undoes gzip, and gives text as UTF-8. "-" is standard input."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.label = "standard input" if path == "-" else path
        try:
            self._descriptor = os.dup(0) if path == "-" else files.open_input(path)
        except OSError as error:
            raise PoireauError(f"cannot read {path}: {error.strerror}. Check the path.") from error
        self._raw = _Raw(self._descriptor)
        status = os.fstat(self._descriptor)
        self.is_file = stat.S_ISREG(status.st_mode)
        self.size = status.st_size
        self.is_compressed = False
        self.is_truncated = False
        self._pieces: Iterator[bytes] = iter(())
        self._ahead = b""
        self.kind: Kind | None = None

    @property
    def position(self) -> int:
        return self._raw.position

    def fileno(self) -> int:
        return self._descriptor

    def close(self) -> None:
        os.close(self._descriptor)

    def is_ready(self) -> bool:
        """Whether read() has something to go on."""
        return self.is_file or bool(self._ahead or select.select([self], [], [], 0)[0])

    def _unpack(self) -> Iterator[bytes]:
        try:
            self.is_compressed = self._raw.look().startswith(b"\x1f\x8b")
            plain = gzip.open(self._raw) if self.is_compressed else io.BufferedReader(self._raw)  # noqa: SIM115
            buffer = memoryview(bytearray(PIECE_SIZE))  # a new one each time fragments the heap
            while count := plain.readinto1(buffer):
                yield bytes(buffer[:count])
        except (EOFError, gzip.BadGzipFile, zlib.error):
            self.is_truncated = True
        except OSError as error:
            raise PoireauError(f"cannot read {self.label}: {error.strerror}.") from error

    def read(self) -> bytes:
        """Some bytes. Empty at the end."""
        self.sniff()
        data, self._ahead = self._ahead or next(self._pieces, b""), b""
        return data

    @contextlib.contextmanager
    def unpacked(self, limit: int) -> Iterator[str]:
        """The path of a file that holds the plain bytes, for a reader that must seek."""
        if self.is_file and not self.is_compressed and not self.path.startswith(("-", "/dev/")):
            yield self.path
            return
        with tempfile.NamedTemporaryFile(prefix="poireau-", buffering=0) as copy:
            while piece := self.read():
                if copy.seek(len(piece), os.SEEK_CUR) > limit:
                    raise PoireauError(
                        f"{self.label} is over {size_text(limit)}. Unpack it to a file first."
                    )
                if piece.count(0) < len(piece):  # a ledger is mostly holes
                    os.pwrite(copy.fileno(), piece, copy.tell() - len(piece))
            copy.truncate()
            yield copy.name

    def sniff(self) -> Kind:
        if self.kind:
            return self.kind
        self._pieces = self._unpack()
        self._ahead = start = next(self._pieces, b"")
        self.kind = _binary_kind(start, is_compressed=self.is_compressed)
        if not self.kind and (encoding := json.detect_encoding(start)) != "utf-8":
            text = codecs.iterdecode(itertools.chain([start], self._pieces), encoding, "replace")
            self._pieces = map(str.encode, text)
            self._ahead = next(self._pieces, b"")
        self.kind = self.kind or _text_kind(self._ahead[:_SNIFFED])
        return self.kind


def _binary_kind(start: bytes, *, is_compressed: bool) -> Kind | None:
    if start.startswith(LEDGER_MAGIC[:15]):
        return "ledger"
    if start.startswith(TRACE_MAGIC):
        return "trace"
    if start.startswith(b"PERFILE2"):
        return "perf.data"
    return "pprof" if is_compressed and start.startswith(b"\x0a\x04\x08") else None


def _text_kind(start: bytes) -> Kind:
    if start.count(b"\0") > 2:
        return "binary"
    if start.lstrip().lower().startswith(b"<!doctype html"):
        return "html"
    return "json" if JSON_START.search(start) else "text"
