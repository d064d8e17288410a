"""Runs the analyzer, and reads its JSON."""

import json
import subprocess
from typing import Any

from tools.support import CLI, TrialError

Json = dict[str, Any]


def profile(command: str, *words: object) -> Json:
    asked = [*CLI, command, "--format", "json", *map(str, words)]
    done = subprocess.run(asked, capture_output=True, text=True, timeout=300, check=False)
    if done.returncode:
        raise TrialError(f"poireau {command} failed: {done.stderr.strip()}")
    return dict(json.loads(done.stdout))


def sites_under(report: Json, function: str) -> list[Json]:
    sites = report["sites"]
    return [site for site in sites if any(f["function"] == function for f in site["frames"])]


def bytes_under(report: Json, function: str) -> int:
    return round(sum(site["bytes"] for site in sites_under(report, function)))
