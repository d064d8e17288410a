"""Sizes, durations and counts, as people type and read them."""

import re
import time
from typing import Final, Literal

KIB, MIB, GIB = 2**10, 2**20, 2**30
DEFAULT_PERIOD = 32 * MIB
LARGEST_PERIOD = 2**40
AUTO: Final = "auto"

Period = int | Literal["auto"]

_NUMBER = r"(\d+\.?\d*(?:e\+?\d{1,2})?|\.\d+)"
_SIZE = re.compile(_NUMBER + r"\s*(?:([kmgt])i?)?(?:b|bytes?)?")
_DURATION_PART = re.compile(_NUMBER + r"\s*([a-z]*)[\s,]*")
_SIZE_NAMES = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
_SECONDS = {
    name: seconds
    for names, seconds in {
        "ms msec millisecond milliseconds": 0.001,
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86400,
        "w week weeks": 7 * 86400,
    }.items()
    for name in names.split()
}


def parse_size(text: str) -> int:
    """Every unit is binary, as in the library: 1 KB, 1K and 1 KiB are all 1,024 bytes."""
    plain = re.sub(r"(?<=\d)[,_](?=\d{3}(?!\d))", "", text.strip().lower())
    match = _SIZE.fullmatch(plain) if len(plain) < 40 else None
    if not match:
        raise ValueError(f"{text!r} is not a size; write it like 524288, 1e6, 512K or '32 MiB'")
    return round(float(match[1]) * (1 << 10 * " kmgt".index(match[2] or " ")))


def parse_period(text: str) -> Period:
    if text.strip().lower() == AUTO:
        return AUTO
    try:
        period = parse_size(text)
    except ValueError as error:
        raise ValueError(f"{error}, or auto") from error
    if not 1 <= period <= LARGEST_PERIOD:
        raise ValueError(f"{text!r} is out of range; a period is from 1 byte to 1 TiB")
    return period


def parse_duration(text: str) -> float:
    plain = text.strip().lower()
    parts = _DURATION_PART.findall(plain) if len(plain) < 40 else []
    if len(parts) == 1 and not parts[0][1]:
        parts = [(parts[0][0], "s")]
    if not parts or _DURATION_PART.sub("", plain) or any(u not in _SECONDS for _, u in parts):
        raise ValueError(f"{text!r} is not a duration; write it like 90, 30s, 5m, 1h30m or 2d")
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


def _scale(size: float) -> int:
    power = 0
    while abs(size) >= 999.5 * KIB**power and power < len(_SIZE_NAMES) - 1:
        power += 1
    return power


def _scaled(size: float, power: int) -> str:
    value = size / KIB**power
    return f"{value:.1f}" if power and abs(value) < 9.95 else f"{value:.0f}"


def size_text(size: float) -> str:
    power = _scale(size)
    return f"{_scaled(size, power)} {_SIZE_NAMES[power]}"


def interval_text(size: float, low: float, high: float) -> str:
    """Like "1.2 GiB (1.0 to 1.4)"."""
    if not size:
        return f"0 B (at most {size_text(high)})"
    power = _scale(size)
    return f"{size_text(size)} ({_scaled(low, power)} to {_scaled(high, power)})"


def duration_text(seconds: float) -> str:
    if seconds < 0.001:
        return f"{seconds * 1e6:.0f} us"
    for limit, unit, name in ((1, 0.001, "ms"), (120, 1, "s"), (7200, 60, "min"), (2e5, 3600, "h")):
        if seconds < limit:
            value = seconds / unit
            return f"{value:.1f} {name}" if value < 9.95 else f"{value:.0f} {name}"
    return f"{seconds / 86400:.1f} days"


def moment_text(seconds: float) -> str:
    """From seconds since 1970, which may be any number."""
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(min(max(seconds, 0), 2**35)))


def rate_text(bytes_per_second: float, observed_seconds: float) -> str:
    """In a unit of time that the observation can speak for."""
    for needed, unit, name in (
        (3 * 86400, 86400, "a day"),
        (1800, 3600, "an hour"),
        (60, 60, "a minute"),
    ):
        if observed_seconds >= needed:
            return f"{size_text(bytes_per_second * unit)} {name}"
    return f"{size_text(bytes_per_second)} a second"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
