import contextlib
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.live.watching import need_perf
from tests.support import CLI, LIBRARY, lacks, need, need_root, run


@pytest.fixture
def serve(spawn):
    def start(*words):
        server = spawn([*CLI, "serve", *words, "--listen", "0"], stderr=subprocess.PIPE)
        return re.search(r"http://(127\.0\.0\.1:\d+)/", server.stderr.readline())[1]

    return start


@pytest.fixture
def library(scratch):
    """A copy that only this test's processes map, so that no other is traced."""
    need_perf()
    return Path(shutil.copy(LIBRARY, scratch))


@pytest.fixture(params=["ext4", "tmpfs", "overlay"])
def mounted(request, scratch):
    """An empty directory that anyone may write to, on each kind of file system."""
    need_root()
    kind, backing, point = request.param, scratch / "backing", scratch / "mounted"
    for directory in (backing, point):
        directory.mkdir()
    with contextlib.ExitStack() as stack:

        def mount(*words):
            if run(["mount", *words], status=None).returncode:
                lacks(f"a mount of {kind}")
            stack.callback(run, ["umount", "--lazy", words[-1]])

        mount("-t", "tmpfs", "none", backing)
        if kind == "ext4":
            need("mkfs.ext4")
            run(["mkfs.ext4", "-q", backing / "disk", "64M"])
            mount("-o", "loop", backing / "disk", point)
            (point / "lost+found").rmdir()
        elif kind == "overlay":
            layers = {name: backing / name for name in ("lowerdir", "upperdir", "workdir")}
            for layer in layers.values():
                layer.mkdir()
            options = ",".join(f"{name}={layer}" for name, layer in layers.items())
            mount("-t", "overlay", "-o", options, "none", point)
        else:
            mount("--bind", backing, point)
        point.chmod(0o1777)
        yield point
