"""Builds the native files into a wheel, and leaves the tree clean."""

import platform
import runpy
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeFiles(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        subprocess.run(["bash", Path(self.root, "make.sh")], cwd=self._scratch.name, check=True)
        files = list(Path(self._scratch.name).iterdir())
        for built in files:
            build_data["force_include"][str(built)] = f"poireau/native/{built.name}"
        programs = [file for file in files if file.suffix not in (".a", ".h")]
        glibc = runpy.run_path(f"{self.root}/tools/glibc.py")
        minor = max(glibc["OLDEST"], *map(glibc["needed_by"], programs))
        machine = platform.machine()
        # The same files serve both C libraries.
        tag = f"py3-none-manylinux_2_{minor}_{machine}.musllinux_1_2_{machine}"
        build_data.update(pure_python=False, tag=tag)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
