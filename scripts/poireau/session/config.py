"""What the user asked for, as the commands hand it inward."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from poireau.analysis.grouping import Selection

PERIOD_VARIABLE = "POIREAU_SAMPLE_PERIOD_BYTES"
Source = Literal["auto", "ledger", "perf"]


@dataclass(frozen=True)
class ProfileConfig:
    selection: Selection
    ignored: Sequence[re.Pattern[str]] = ()
    debug_directories: Sequence[str] = ()


@dataclass(frozen=True)
class OutputConfig:
    path: str | None = None  # "-" is standard output
    format: str | None = None  # by default, as the path suggests
    top: int = 0
    frames: int = 0
    is_brief: bool = False  # text takes one screen


@dataclass(frozen=True)
class ReportConfig:
    profile: ProfileConfig
    output: OutputConfig
    fails_on_growth: bool = False
    most_bytes: int | None = None  # it fails above this


@dataclass(frozen=True)
class FollowConfig:
    every: float  # seconds between reports of old samples, or 0
    old_age: float
    least_peak: int | None = None  # peaks are reported only if this is given


@dataclass(frozen=True)
class WatchConfig:
    pid: int | None  # None for every process
    source: Source = "auto"
    uses_ledgers: bool = True
    libraries: Sequence[str] = ()  # to probe, in place of those that are found


@dataclass(frozen=True)
class RunConfig:
    command: Sequence[str]
    settings: dict[str, str]  # for the job's environment
    source: Source = "auto"
    runtime: str | None = None  # whose settings it gets too
