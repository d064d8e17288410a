"""Where a report goes, and in what form."""

import os
import shutil
import sys
from collections.abc import Callable
from pkgutil import resolve_name
from typing import TextIO

from poireau.messages import PoireauError
from poireau.model.profile import Profile
from poireau.render.text import full_report, one_screen
from poireau.render.text.terminal import Style
from poireau.session.config import OutputConfig
from poireau.system import files

_BY_EXTENSION = {
    "json": (".json", ".jsonl", ".ndjson"),
    "html": (".html", ".htm"),
    "pprof": (".pprof", ".pb", ".pb.gz", ".pprof.gz", ".prof"),
    "folded": (".folded", ".collapsed"),
    "samples": (".samples",),
}
_RENDERERS = {  # by name, so that a command loads only the one that it uses
    "json": "poireau.render.export.json_profile:render",
    "html": "poireau.render.html.profile_page:render",
    "pprof": "poireau.render.export.pprof:render",
    "folded": "poireau.render.export.lines:folded",
    "samples": "poireau.render.export.lines:samples",
}
_NARROWEST = 40


class Output:
    def __init__(self, config: OutputConfig, stream: TextIO | None = None) -> None:
        self.path: str | None = None if config.path == "-" else config.path
        self._stream = sys.stdout if config.path == "-" else stream or sys.stdout
        name = (self.path or "").lower()
        implied = (form for form, ends in _BY_EXTENSION.items() if name.endswith(ends))
        self.format: str = config.format or next(implied, "text")
        renderer = _RENDERERS.get(self.format)
        self._render: Callable[[Profile], bytes] | None = (
            resolve_name(renderer) if renderer else None
        )
        self._has_written, self._is_brief = False, config.is_brief
        terminal = not self.path and self._stream.isatty()
        if self.path:
            files.check_writable(self.path)
        elif terminal and self.format == "pprof":
            raise PoireauError("pprof is binary. Write it to a file, with -o heap.pb.gz.")
        width = None
        if terminal or (not self.path and os.environ.get("COLUMNS")):
            fallback = os.get_terminal_size(self._stream.fileno()).columns if terminal else 0
            width = max(shutil.get_terminal_size((fallback or 100, 0)).columns, _NARROWEST)
        colour = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self.style = Style(width, colour, config.top, config.frames)

    @property
    def holds_one_report(self) -> bool:
        """Reports in these formats cannot follow each other, so each replaces the last."""
        return self.format in ("html", "pprof", "folded")

    def require(self, *formats: str) -> None:
        if self.format not in formats:
            raise PoireauError(
                f"this command cannot write {self.format}. Use {' or '.join(formats)}."
            )

    def spare(self, inputs: list[str]) -> None:
        """Refuses to write over what is being read."""
        if not self.path or not os.path.isfile(self.path):
            return
        if any(os.path.isfile(path) and os.path.samefile(path, self.path) for path in inputs):
            raise files.cannot_write(self.path, "it is also an input")

    def write(self, content: bytes) -> None:
        try:
            if not self.path:
                self._stream.buffer.write(content)
                self._stream.buffer.flush()
            elif self._has_written and not self.holds_one_report:
                files.append(self.path, content)
            else:
                files.replace(self.path, content)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise files.cannot_write(self.path or "the report", error.strerror) from error
        self._has_written = True

    def show(self, profile: Profile) -> None:
        text = one_screen if self._is_brief else full_report
        self.write(self._render(profile) if self._render else text.render(profile, self.style))
