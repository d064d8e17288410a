"""Debian systems and packages, fetched from the mirror that apt uses and kept in the cache."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from field.harness import CACHE, building
from tools.support import TrialError

SUITES = {"11": "bullseye", "12": "bookworm", "13": "trixie", "sid": "sid"}

_PROGRAMS = """
    bc binutils bzip2 cpio curl e2fsprogs file gawk gdb gettext-base git gnupg iproute2 jq less
    lsof make nano openssh-client openssl patch php-cli postgresql-client procps psmisc python3
    rsync socat sqlite3 strace tmux unzip vim-tiny wget xz-utils zstd
"""
_DAEMONS = "gunicorn nginx-light postgresql python3-flask redis-server wrk"
_ALLOCATORS = "g++ libgoogle-perftools-dev libjemalloc2 libmimalloc-dev"
_COMPILER = "gcc libc6-dev"
_PACKAGES = {
    "11": f"{_PROGRAMS} {_COMPILER} linux-perf-5.10",
    "12": f"{_PROGRAMS} {_DAEMONS}",
    "13": f"{_PROGRAMS} {_DAEMONS} {_COMPILER} {_ALLOCATORS} linux-perf",
    "sid": f"{_PROGRAMS} {_COMPILER} {_ALLOCATORS}",
}


@cache
def mirror() -> str:
    asked = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    if found := subprocess.run(asked, capture_output=True, text=True, check=False).stdout.split():
        return found[0]
    raise TrialError("apt knows no Debian mirror. On Debian, run apt-get update first.")


def _step(command: Sequence[str | Path], log: Path) -> None:
    settings = {"DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C.UTF-8", "TMPDIR": "/tmp"}
    with log.open("a") as output:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | settings,
            check=False,
        )
    if done.returncode:
        last = log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise TrialError(f"an installation failed ({last}); see {log}")


def system(release: str, *only: str) -> Path:
    """The root of that release, with its usual packages; or one apart, with `only` these."""
    if os.geteuid():
        raise TrialError("debootstrap and namespaces need root: run this under sudo")
    root = CACHE / (f"debian-{release}-with-{only[0]}" if only else f"debian-{release}")
    stamp, packages = root / ".packages", list(only) or _PACKAGES[release].split()
    # What is mounted or started during an installation ends with it.
    apart = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
    with building(root.name) as log:
        if not stamp.exists():
            print(f"Building {root}, which takes some minutes.", flush=True)
            shutil.rmtree(root, ignore_errors=True)
            options = ["--variant=minbase", "--include=eatmydata,ca-certificates"]
            _step([*apart, "debootstrap", *options, SUITES[release], root, mirror()], log)
            (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
            (root / "usr/sbin/policy-rc.d").chmod(0o755)
            stamp.touch()
        if stamp.read_text().split() != packages:
            script = """mount -t proc proc /proc && dpkg --configure -a && apt-get update &&
                eatmydata apt-get install -y --no-install-recommends "$@" && apt-get clean"""
            _step([*apart, "chroot", root, "sh", "-c", script, "sh", *packages], log)
            stamp.write_text(" ".join(packages))
    return root


def unpacked(release: str, *packages: str, architecture: str = "") -> Path:
    """The files of some packages and of those that they need. This is quick, and needs no root."""
    place = CACHE / "-".join(filter(None, ("debian", release, architecture, *packages)))
    with building(place.name) as log:
        if not place.exists():
            work = CACHE / f"{place.name}.draft"
            shutil.rmtree(work, ignore_errors=True)
            for folder in ("lists", "archives"):
                (work / folder / "partial").mkdir(parents=True)
            (work / "sources.list").write_text(f"deb {mirror()} {SUITES[release]} main\n")
            settings = {
                "Dir::Etc::SourceList": work / "sources.list",
                "Dir::Etc::SourceParts": "-",
                "Dir::State::Lists": work / "lists",
                "Dir::State::Status": "/dev/null",
                "Dir::Cache": work,
                "Acquire::Languages": "none",
                # An expired release is refused, whatever this machine's own settings say.
                "Acquire::Check-Date": "true",
                "Acquire::Check-Valid-Until": "true",
                "Debug::NoLocking": "true",
            }
            if architecture:
                settings |= {"APT::Architecture": architecture, "APT::Architectures": architecture}
            apt = ["apt-get", *(f"-o{name}={value}" for name, value in settings.items())]
            _step([*apt, "update"], log)
            _step([*apt, "install", "-dy", "--no-install-recommends", *packages], log)
            for package in work.glob("archives/*.deb"):
                _step(["dpkg-deb", "--extract", package, work / "files"], log)
            (work / "files").rename(place)
            shutil.rmtree(work)
    return place


def loader(root: Path) -> list[str]:
    """The start of a command that runs one of that system's programs on this one."""
    (libc,) = root.glob("lib/*-linux-gnu/libc.so.6")
    program = next(path for path in libc.parent.glob("ld-*") if not path.is_symlink())
    return [str(program), "--library-path", f"{libc.parent}:{root}/usr/lib/{libc.parent.name}"]


def wrapped(root: Path, program: str, wrapper: Path) -> Path:
    command = shlex.join([*loader(root), f"{root}/usr/bin/{program}"])
    wrapper.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    wrapper.chmod(0o755)
    return wrapper
