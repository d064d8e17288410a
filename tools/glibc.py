"""Versions of glibc, by the number after "2."."""

import re
import subprocess
from pathlib import Path

OLDEST = 17


def needed_by(file: Path) -> int:
    headers = subprocess.check_output(["objdump", "-p", file], text=True)
    return max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers)))
