"""The table of CPython's layouts that the library is built with."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Layout(NamedTuple):
    """The fields of the library's `struct cpython_layout` that the analyzer uses."""

    minor: int
    thread_id: int
    thread_frame: int
    thread_cframe: int
    cframe_frame: int
    caller: int
    code: int
    position: int
    locals: int
    file: int
    name: int
    code_size: int
    ascii_text: int
    other_text: int


@cache
def known() -> list[Layout]:
    """The oldest comes first."""
    rows = re.findall(r"\{(.*?)\}", Path(__file__).with_suffix(".inc").read_text(), re.DOTALL)
    fields = (dict(re.findall(r"\.(\w+) = (\d+)", row)) for row in rows)
    return [Layout(*(int(each.get(name, 0)) for name in Layout._fields)) for each in fields]
