"""Virtual machines with Debian 13's own kernels, in which drivers/guest.py tries the product.

They are emulated, so they need no rights. Their clocks count instructions, so a busy host does not
make a guest's budgets run out.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from field import debian
from field.harness import CACHE, Check, building, checks_in
from tools.support import ROOT, TrialError

_PACKAGES = ("python3-numpy", "busybox-static", "binutils", "redis-server", "ruby")
_JAVA_AND_NODE = ("default-jre-headless", "nodejs")
_UNUSED = ("boot", "usr/lib/modules", "usr/lib/linux-image*", "usr/share/doc", "usr/share/locale")
_MOST_SECONDS = 3600
_INIT = """#!/usr/bin/busybox sh
export PATH=/usr/bin:/usr/sbin:/busybox HOME=/tmp LANG=C.UTF-8 OPENBLAS_NUM_THREADS=1
busybox mkdir -p /busybox /proc /sys /dev /tmp
busybox --install -s /busybox
for name in bin lib lib64; do ln -s usr/$name /$name; done
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
mount -t cgroup2 none /sys/fs/cgroup; ip link set lo up
ln -s $(cd /usr/lib/*-linux-gnu; echo $PWD/blas/lib* $PWD/lapack/lib*) /usr/lib
echo 1 >/proc/sys/kernel/yama/ptrace_scope
python3 /poireau/field/drivers/guest.py {trials}
poweroff -f
"""


class Machine(NamedTuple):
    architecture: str  # as Debian and Go call it
    processor: str  # as gcc and qemu do
    kernel: str
    options: str  # for qemu
    boot_words: str
    packages: Sequence[str]
    trials: str


_EVERYWHERE = "python ruby go redis threads ps attach killed_attach"
X86_64 = Machine(
    "amd64",
    "x86_64",
    "linux-image-cloud-amd64",
    "-cpu max",
    "console=ttyS0 proc_mem.force_override=ptrace",
    _PACKAGES,
    f"strict_kernel {_EVERYWHERE}",
)
ARM64 = Machine(
    "arm64",
    "aarch64",
    "linux-image-arm64-16k",
    "-machine virt -cpu max,pauth-impdef=on,sve256=on",
    "console=ttyAMA0",
    _PACKAGES + _JAVA_AND_NODE,
    f"hardened_processor {_EVERYWHERE} java node",
)


def _call(*command: str | Path, cwd: Path | None = None, **settings: str) -> None:
    options = {"cwd": cwd, "env": os.environ | settings}
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)  # type: ignore[call-overload]
    if done.returncode:
        raise TrialError(f"{command[0]} failed: {done.stderr.strip()[-300:]}")


def _compile_python(*folders: Path) -> None:
    """With the same release, for this machine: compiling in the guest takes minutes."""
    root = debian.unpacked("13", "python3", "base-files")
    command = [*debian.loader(root), f"{root}/usr/bin/python3", "-m", "compileall", "-q"]
    _call(
        *command,
        "--invalidation-mode=unchecked-hash",
        "-x",
        "/tests?/",
        *folders,
        PYTHONHOME=f"{root}/usr",
    )


def _archive(folder: Path, archive: Path, *left_out: str) -> None:
    pruned = " ".join(f"-path './{path}' -prune -o" for path in left_out)
    _call(
        "sh", "-ec", f'find . {pruned} -print | cpio -o -H newc -R 0:0 >>"$0"', archive, cwd=folder
    )


def _system(machine: Machine) -> tuple[Path, Path]:
    """Its kernel, and an archive of its root."""
    packages = (machine.kernel, *machine.packages)
    root = debian.unpacked("13", *packages, architecture=machine.architecture)
    archive = root.with_name(f"{root.name}.cpio")
    with building(archive.name):
        if not archive.exists():
            _compile_python(*root.glob("usr/lib/python3*"))
            (draft := archive.with_suffix(".part")).unlink(missing_ok=True)
            _archive(root, draft, *_UNUSED)
            draft.rename(archive)
    return next(root.glob("boot/vmlinuz-*")), archive


def _build(machine: Machine, place: Path) -> None:
    """The product and the programs that the trials need, as a checkout."""
    for folder in ("scripts", "field/drivers"):
        shutil.copytree(ROOT / folder, place / folder, ignore=shutil.ignore_patterns("*.pyc"))
    _compile_python(place / "scripts")
    compiler = f"{machine.processor}-linux-gnu-gcc"
    flags = ["-mbranch-protection=standard"] if machine is ARM64 else []
    _call(ROOT / "make.sh", cwd=place, CC=compiler, CFLAGS=" ".join(flags))
    for name in ("borrowed", "stacks"):
        source = ROOT / f"tests/programs/{name}.c"
        _call(
            compiler,
            *flags,
            "-g",
            "-O1",
            "-w",
            "-D_GNU_SOURCE",
            "-fno-builtin",
            source,
            "-o",
            place / name,
        )
    go = {"GOARCH": machine.architecture, "CGO_ENABLED": "0"}
    _call("go", "build", "-o", place / "leak-go", ROOT / "field/drivers/leak.go", cwd=None, **go)
    _call("javac", "-d", place, ROOT / "field/drivers/Leak.java")


def boot(machine: Machine) -> Iterator[Check]:
    """TRIALS, in the environment, picks some of them."""
    kernel, system = _system(machine)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        extra, memory_disk = Path(folder, "root"), Path(folder, "initrd")
        _build(machine, extra / "poireau")
        (extra / "init").write_text(_INIT.format(trials=os.environ.get("TRIALS", machine.trials)))
        (extra / "init").chmod(0o755)
        _archive(extra, Path(shutil.copy(system, memory_disk)))
        command = ["timeout", str(_MOST_SECONDS), f"qemu-system-{machine.processor}"]
        command += [*machine.options.split(), "-accel", "tcg", "-icount", "shift=0,sleep=off"]
        command += ["-smp", "1", "-m", "3G", "-nic", "none", "-nographic", "-no-reboot"]
        command += ["-kernel", str(kernel), "-initrd", str(memory_disk)]
        command += ["-append", f"{machine.boot_words} quiet panic=-1 cryptomgr.notests"]
        with subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as guest:
            try:
                yield from checks_in(guest.stdout or ())
            finally:
                guest.terminate()
