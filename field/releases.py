"""Pinned releases from PyPI, Maven Central and conda-forge, kept in the cache."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from field.harness import CACHE, FieldError


def _fetched(name: str, command: Callable[[Path], list[str]]) -> Path:
    place = CACHE / name
    if not (whole := place / ".whole").exists():
        shutil.rmtree(place, ignore_errors=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        words = command(place)
        if not shutil.which(words[0]):
            raise FieldError(f"{name} cannot be fetched without {words[0]}")
        done = subprocess.run(words, cwd=CACHE, capture_output=True, text=True, check=False)
        if done.returncode:
            raise FieldError(f"{name} could not be fetched: {(done.stdout + done.stderr)[-300:]}")
        whole.touch()
    return place


def wheel(package: str, version: str) -> Path:
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary", ":all:"]
    return _fetched(
        f"{package}-{version}-{sys.implementation.cache_tag}",
        lambda place: [*install, "--no-compile", f"--target={place}", f"{package}=={version}"],
    )


def source(package: str, version: str, *beside: str) -> Path:
    """A package in pure Python, which may have no wheel."""
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", *beside]
    return _fetched(
        "-".join([package, version, *beside, sys.implementation.cache_tag]),
        lambda place: [*install, f"--target={place}", f"{package}=={version}"],
    )


def jar(group: str, artifact: str, version: str) -> Path:
    copy = ["mvn", "-q", "-B", "dependency:copy", f"-Dartifact={group}:{artifact}:{version}"]
    name = f"{artifact}-{version}"
    return _fetched(name, lambda place: [*copy, f"-DoutputDirectory={place}"]) / f"{name}.jar"


def conda(package: str, version: str) -> Path:
    create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
    return _fetched(
        f"{package}-{version}", lambda place: [*create, f"--prefix={place}", f"{package}={version}"]
    )
