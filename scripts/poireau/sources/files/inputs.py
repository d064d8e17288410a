"""Opens a saved file as people really save it, and says what kind it is."""

import codecs
import contextlib
import os
import re
import select
import stat
import tempfile
import zlib
from collections.abc import Callable, Iterator
from typing import Literal

from poireau.messages import PoireauError
from poireau.sources.ledger import version1 as ledger_format
from poireau.system.pipes import PIECE_SIZE, PipeReader
from poireau.units import size_text

Kind = Literal["text", "json", "ledger", "perf.data", "trace", "pprof", "html", "binary"]
TRACE_MAGIC = b"poireau trace\n"
_SNIFFED = 4096
JSON_START = re.compile(rb'^[ \t]*\{\s*(?:"\w+"\s*:|\}|\Z)', re.MULTILINE)


class Input:
    """Undoes gzip, a byte-order mark and UTF-16. "-" is standard input."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.label = "standard input" if path == "-" else path
        try:
            self._descriptor = os.dup(0) if path == "-" else os.open(path, os.O_RDONLY)
        except OSError as error:
            raise PoireauError(f"cannot read {path}: {error.strerror}. Check the path.") from error
        self._reader = PipeReader(self._descriptor)
        status = os.fstat(self._descriptor)
        self.is_file = stat.S_ISREG(status.st_mode)
        self.size = status.st_size
        self.position = 0
        self.is_compressed = False
        self.is_truncated = False
        self._inflater = zlib.decompressobj(31)
        self._decode: Callable[[bytes], str] | None = None
        self._ahead = b""
        self.kind: Kind | None = None

    def fileno(self) -> int:
        return self._descriptor

    def close(self) -> None:
        os.close(self._descriptor)

    def is_ready(self) -> bool:
        """Whether read() has something to go on."""
        if self.is_file or self._ahead or self._inflater.unconsumed_tail:
            return True
        return bool(select.select([self], [], [], 0)[0])

    def _raw(self) -> bytes:
        try:
            data = self._reader.read()
        except OSError as error:
            raise PoireauError(f"cannot read {self.label}: {error.strerror}.") from error
        self.position += len(data)
        return data

    def _inflate(self, data: bytes = b"") -> bytes:
        while not self.is_truncated:
            inflater = self._inflater
            data = data or (inflater.unused_data if inflater.eof else inflater.unconsumed_tail)
            data = data or self._raw()
            if inflater.eof and not data.strip(b"\0"):
                break
            if inflater.eof:  # files may be joined end to end
                inflater = self._inflater = zlib.decompressobj(31)
            try:
                if plain := inflater.decompress(data, PIECE_SIZE):
                    return plain
                self.is_truncated = not data
            except zlib.error:
                self.is_truncated = True
            data = b""
        return b""

    def _next(self) -> bytes:
        return self._inflate() if self.is_compressed else self._raw()

    def read(self) -> bytes:
        """Some bytes, as UTF-8 if they are text. Empty at the end."""
        if self.kind is None:
            self.sniff()
        data, self._ahead = self._ahead or self._next(), b""
        return self._decode(data).encode() or (data and self.read()) if self._decode else data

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
        data = self._raw()
        while 0 < len(data) < _SNIFFED and select.select([self], [], [], 0.1)[0]:
            if not (more := self._raw()):
                break
            data += more
        if data.startswith(b"\x1f\x8b"):
            self.is_compressed = True
            data = self._inflate(data)
        self._ahead = start = data.removeprefix(codecs.BOM_UTF8)
        if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            self._decode = codecs.getincrementaldecoder("utf-16")("replace").decode
            start = data[:_SNIFFED].decode("utf-16", "replace").encode()
        self.kind = _kind(start[:_SNIFFED], is_compressed=self.is_compressed)
        return self.kind


def _kind(start: bytes, *, is_compressed: bool) -> Kind:
    if start.startswith(ledger_format.MAGIC[:15]):
        return "ledger"
    if start.startswith(TRACE_MAGIC):
        return "trace"
    if start.startswith(b"PERFILE2"):
        return "perf.data"
    if is_compressed and start.startswith(b"\x0a\x04\x08"):
        return "pprof"
    if start.count(b"\0") > 2:
        return "binary"
    if start.lstrip().lower().startswith(b"<!doctype html"):
        return "html"
    return "json" if JSON_START.search(start) else "text"
