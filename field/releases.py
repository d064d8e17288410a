"""Pinned releases from PyPI, Maven Central, npm and conda-forge, kept in the cache."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from field.harness import CACHE, building
from tools.support import TrialError

_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>field</groupId><artifactId>trial</artifactId><version>1</version>
<dependencies><dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>
</dependency></dependencies></project>"""


def fetched(name: str, command: Callable[[Path], list[str]]) -> Path:
    place = CACHE / name
    with building(name):
        if (whole := place / ".whole").exists():
            return place
        shutil.rmtree(place, ignore_errors=True)
        words = command(place)
        if not shutil.which(words[0]):
            raise TrialError(f"{name} cannot be fetched without {words[0]}")
        done = subprocess.run(words, cwd=CACHE, capture_output=True, text=True, check=False)
        if done.returncode:
            raise TrialError(f"{name} could not be fetched: {(done.stdout + done.stderr)[-300:]}")
        whole.touch()
    return place


def wheel(package: str, version: str) -> Path:
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary", ":all:"]
    return fetched(
        f"{package}-{version}-{sys.implementation.cache_tag}",
        lambda place: [*install, "--no-compile", f"--target={place}", f"{package}=={version}"],
    )


def source(package: str, version: str, *beside: str) -> Path:
    """A package in pure Python, which may have no wheel."""
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", *beside]
    return fetched(
        "-".join([package, version, *beside, sys.implementation.cache_tag]),
        lambda place: [*install, f"--target={place}", f"{package}=={version}"],
    )


def jar(group: str, artifact: str, version: str) -> Path:
    copy = ["mvn", "-q", "-B", "dependency:copy", f"-Dartifact={group}:{artifact}:{version}"]
    name = f"{artifact}-{version}"
    return fetched(name, lambda place: [*copy, f"-DoutputDirectory={place}"]) / f"{name}.jar"


def compiled(source: Path, artifact: str) -> str:
    """The class path of a program that needs group:artifact:version, and what that needs."""
    group, name, version = artifact.split(":")
    with tempfile.NamedTemporaryFile("w", suffix=".xml") as pom:
        pom.write(_POM.format(group, name, version))
        pom.flush()
        copy = ["mvn", "-q", "-B", "-f", pom.name, "dependency:copy-dependencies"]
        jars = fetched(f"{name}-{version}-all", lambda place: [*copy, f"-DoutputDirectory={place}"])
    javac = ["javac", "-proc:none", "-cp", f"{jars}/*", str(source), "-d"]
    stamp = f"{source.stem}-{version}-{source.stat().st_mtime_ns}"
    return f"{fetched(stamp, lambda place: [*javac, str(place)])}:{jars}/*"


def npm(package: str, version: str) -> Path:
    install = ["npm", "install", "--silent", "--ignore-scripts", f"{package}@{version}", "--prefix"]
    return fetched(f"{package}-{version}", lambda place: [*install, str(place)]) / "node_modules"


def conda(package: str, version: str) -> Path:
    create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
    return fetched(
        f"{package}-{version}", lambda place: [*create, f"--prefix={place}", f"{package}={version}"]
    )
