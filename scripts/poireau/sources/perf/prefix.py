"""Reads what stands before an event's name: who fired it, and when."""

import re
from datetime import datetime
from functools import lru_cache

from poireau.sources.perf.values import Who

# perf script's fields, any of which may be missing.
_SCRIPT = re.compile(
    rb"(?P<name>.*?)(?P<gap> *)(?<![^ ])"
    rb"(?:(?:(?P<pid>-?\d{1,9})/)?(?P<thread>-?\d{1,9}) +)?"
    rb"(?:\[-?\d+\] +)?"  # cpu
    rb"(?:(?=[KUHGgMESp ]{6})[KUHGgMESp]{1,4} +)?"  # misc
    rb"(?:(?P<day>\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)(?P<fraction>\.\d+) +)?"  # tod
    rb"(?:(?P<time>\d{1,12}\.\d+): +(?:\d+ +)?|(?<= {9})\d +)?"  # time and period
    rb"\w*"
)
_TRACE = re.compile(rb" *(\d{1,15}\.\d+) +(?:\( *[\d. ms]*\): )?(?:(.*)/(\d{1,9}) )?\w*")
_THREAD_WIDTH = 5


@lru_cache(maxsize=2000)
def _who(name: bytes | None, pid: bytes | None, thread: bytes | None) -> Who:
    text = (name or b"").strip().decode(errors="backslashreplace") or None
    return Who(text, int(pid) if pid else None, int(thread) if thread else None)


def _time(match: re.Match[bytes]) -> float | None:
    if match["time"] or not match["day"]:
        return float(match["time"]) if match["time"] else None
    try:
        return datetime.fromisoformat(match["day"].decode()).timestamp() + float(match["fraction"])
    except (ValueError, OverflowError):
        return None


def read_prefix(prefix: bytes, is_trace: bool) -> tuple[Who, float | None]:
    prefix = prefix[-256:]
    if is_trace and (match := _TRACE.fullmatch(prefix)):
        return _who(match[2], None, match[3]), float(match[1]) / 1000  # it prints milliseconds
    if not (match := _SCRIPT.fullmatch(prefix)):
        return Who(None, None, None), None
    name, gap, pid, thread = match.group("name", "gap", "pid", "thread")
    # perf pads its numbers. In text that still has padding, one without it ends the name.
    if name and thread and not pid and len(gap + thread) <= _THREAD_WIDTH and b"  " in prefix:
        name, thread = name + gap + thread, None
    elif thread and not pid and len(gap) >= 9:  # the period, which is wider
        thread = None
    return _who(name, pid, thread), _time(match)
