"""Has perf make text from a perf.data."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, cast

from poireau.messages import PoireauError
from poireau.sources.files.inputs import Input
from poireau.sources.perf import tool as perf_tool


@contextmanager
def scripted(path: str, label: str) -> Iterator[Input]:
    """The text of a perf.data. It holds raw stack memory, so it is best not passed around."""
    command = [perf_tool.binary(), "script", "--force", "-i", path, *perf_tool.SCRIPT_OPTIONS]
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
        ) as script:
            text = Input(f"/dev/fd/{cast(IO[bytes], script.stdout).fileno()}")
            text.label = label
            try:
                yield text
            finally:
                text.close()
        if script.returncode:
            errors.seek(0)
            said = " ".join(errors.read(400).decode(errors="replace").split())
            raise PoireauError(f"perf script could not read {label} ({said}). Record it again.")
