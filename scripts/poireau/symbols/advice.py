"""Says where the missing debug information of a binary can be had."""

import contextlib
import os
import platform
import re

from poireau.symbols import confined
from poireau.target import rights
from poireau.target.elf import Elf

_SECONDS = 5
_PACKAGE = re.compile(r"(\w[\w.+-]*)(?::\w+)?(?:: /.*)?")
_SERVERS = {
    "debian": "debuginfod.debian.net",
    "ubuntu": "debuginfod.ubuntu.com",
    "fedora": "debuginfod.fedoraproject.org",
    "arch": "debuginfod.archlinux.org",
}


def _is_installed_here(path: str, build_id: str) -> bool:
    """A container's file may share its path with another build of ours."""
    if not path.startswith(("/usr/", "/lib", "/bin/", "/sbin/", "/opt/")):
        return False
    with contextlib.suppress(OSError), open(rights.open_code(path, None), "rb") as file:
        return Elf(file.fileno()).build_id == build_id
    return False


def _debug_package(path: str) -> str | None:
    real = os.path.realpath(path)
    # Debian's lists have some files under /lib, from before it became a link.
    paths = [real, real.removeprefix("/usr")]
    for name, words, pattern in (
        ("dpkg-query", ["-S", *paths], "{0}-dbgsym or {0}-dbg"),
        ("rpm", ["-qf", "--qf", "%{NAME}\n", real], "{0}-debuginfo"),
    ):
        tool = confined.which(name)
        for line in confined.run([tool, *words], [], seconds=_SECONDS) if tool else []:
            if found := _PACKAGE.fullmatch(line):
                return pattern.format(found[1])
    return None


def for_stripped(path: str, build_id: str | None) -> str:
    name = os.path.basename(path)
    if not build_id:
        return f"{name} is stripped and has no build id. For names, run a build made with -g."
    start = f"{name} is stripped (build id {build_id}). For names and lines,"
    package = _is_installed_here(path, build_id) and _debug_package(path)
    if not package:
        return f"{start} point --debug-dir at its debug file, or DEBUGINFOD_URLS at its server."
    server = "debuginfod.elfutils.org"
    with contextlib.suppress(OSError):
        server = _SERVERS.get(platform.freedesktop_os_release()["ID"], server)
    return f"{start} install {package}, or debuginfod with DEBUGINFOD_URLS=https://{server}."
