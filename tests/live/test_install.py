"""Each way of installing gives a command that carries its library."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from poireau import __version__
from tests.support import ROOT, build, need, poireau, profile, run, samples_in


@pytest.fixture
def sources(tmp_path):
    """The working tree, as a repository of its own."""
    need("git")
    copy = tmp_path / "sources"
    # The built header has its source's name, and git leaves it out below.
    ignored = set((ROOT / ".gitignore").read_text().replace("/", "").split()) - {"poireau.h"}
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".git", *ignored))
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        run([*git, *words])
    return copy


@pytest.mark.parametrize("way", ["wheel from sdist", "git"])
def test_an_installed_command_finds_a_leak(way, sources, tmp_path):
    package = f"git+file://{sources}"
    if way != "git":
        run([sys.executable, "-m", "build", "--no-isolation", sources], timeout=300)
        (package,) = sources.glob("dist/*-py3-none-manylinux_*.whl")
        audit = run([sys.executable, "-m", "auditwheel", "show", package]).stdout
        tag = re.search(r"manylinux_\w+", package.stem)[0]
        assert "musllinux_1_2" in package.stem
        assert f'consistent with the following platform tag: "{tag}"' in " ".join(audit.split())
    place = tmp_path / ("plain" if way == "git" else "with space")
    run([sys.executable, "-m", "venv", "--without-pip", place])
    pip = [sys.executable, "-m", "pip", "--python", place / "bin/python"]
    run([*pip, "install", "--no-deps", package], timeout=300)
    shutil.rmtree(sources)
    options = {"cli": [place / "bin/poireau"], "cwd": tmp_path}
    assert poireau("--version", **options).stdout == f"poireau {__version__}\n"
    job = ["--", build("programs/puppet.c", "-O0")]
    assert (
        samples_in(profile("run", "--period", "16K", *job, input="a 3\n", **options), "leak_a") == 3
    )
    poireau("run", "-o", "heap.html", *job, **options)
    poireau("trace", "-o", "job.trace", *job, input="a 3\n", **options)
    assert "glibc" in poireau("replay", "job.trace", "--allocator", "glibc", **options).stdout
    flags = shlex.split(poireau("lib", "--link-flags", **options).stdout)
    build("programs/pools.c", *flags)
    agent = poireau("run", "--runtime", "java", "printenv", "JAVA_TOOL_OPTIONS", **options).stdout
    assert re.search(r"-agentpath:\S+/libpoireau-java\.so$", agent)
    assert "pip install rich" in poireau("top", os.getpid(), status=2, **options).stderr
    if way == "git":
        assert Path(poireau("lib", **options).stdout.strip()).is_relative_to(place)
    else:
        assert "cannot hold a path with a space" in poireau("lib", status=2, **options).stderr
