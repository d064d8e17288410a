"""What must be known of a process before a thread is borrowed, and the reasons to refuse one."""

import os
import platform
import re
from dataclasses import dataclass
from itertools import takewhile

from poireau.attach.arm64 import ArmStop
from poireau.attach.image import Image, Object, Symbol
from poireau.attach.stop import Stop
from poireau.attach.x86_64 import X86Stop
from poireau.messages import PoireauError
from poireau.system import files
from poireau.target import permissions, procfs

_OLDEST_LINUX = (5, 1)  # before it, ptrace gives the wrong signal mask of a thread in ppoll
_PROCESSORS: dict[str, type[Stop]] = {"x86_64": X86Stop, "aarch64": ArmStop}
_RTLD_NOW, _RTLD_DLOPEN = 2, 0x80000000
PRELOAD = "restart it with LD_PRELOAD=$(poireau lib)"


class RefusalError(PoireauError):
    def __init__(self, pid: int, reason: str, alternative: str = PRELOAD) -> None:
        super().__init__(
            f"cannot attach to process {pid} ({procfs.name(pid)}): {reason}. To sample it, "
            f"{alternative}. `poireau memory {pid}` says what its RSS is made of, and only reads."
        )


@dataclass(frozen=True)
class Host:
    image: Image
    processor: type[Stop]
    loader_state: int  # r_debug
    loader_data: Symbol  # _rtld_global, which holds its locks
    libc: list[range]  # its code
    allocators: list[range]  # the code of any allocator other than libc's
    delicate: list[range]  # all code that may run under a lock of libc, the loader or malloc
    stub: int  # an address with room for our stub
    dlopen: int
    dlopen_mode: int
    dlerror: int  # or 0
    errno_location: int


def processor_of(pid: int) -> type[Stop]:
    """Refuses a system on which attaching is not known to be safe."""
    with open(files.open_regular(f"/proc/{procfs.live_thread(pid)}/exe"), "rb") as program:
        header = program.read(20)
    processor, machine = _PROCESSORS.get(platform.machine()), int.from_bytes(header[18:], "little")
    if not processor or (header[:5], machine) != (b"\x7fELF\x02", processor.ELF_MACHINE):
        raise RefusalError(pid, "attaching works only on 64-bit x86 and Arm programs")
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < _OLDEST_LINUX:
        reason = f"attaching needs Linux 5.1, and this kernel or sandbox is {os.uname().release}"
        raise RefusalError(pid, reason)
    if problem := processor.unfit_processor():
        raise RefusalError(pid, problem)
    return processor


def check_thread(pid: int, thread: int, *, allows_seccomp: bool) -> None:
    status = procfs.status(thread)
    seccomp = status.get("Seccomp", ["0"])[0]
    if seccomp == "1" or (seccomp != "0" and not allows_seccomp):
        raise RefusalError(
            pid,
            "it has a seccomp filter, which may kill it for loading a library",
            f"{PRELOAD}; or add --allow-seccomp, if you know that its filter only returns errors",
        )
    if "shstk" in status.get("x86_Thread_features", []):
        raise RefusalError(pid, "it has a shadow stack, which forbids a borrowed thread's return")
    if (tracer := int(status.get("TracerPid", ["0"])[0])) not in (0, os.getpid()):
        reason = f"process {tracer} ({procfs.name(tracer)}) is tracing it"
        raise RefusalError(pid, reason, "wait until that lets go")
    if status.get("State", [""])[0] == "T":
        raise RefusalError(pid, "it is stopped", f"let it run first, with kill -CONT {pid}")


def no_permission(pid: int) -> RefusalError:
    reason, remedy = permissions.diagnose(pid)
    return RefusalError(pid, f"permission was refused, because {reason}", remedy or PRELOAD)


def _address(image: Image, owners: list[Object], name: str) -> int:
    return next((found.address for each in owners if (found := image.symbol(each, name))), 0)


def study(pid: int, image: Image, processor: type[Stop], stub_size: int) -> Host | None:
    """None while the loader is starting the program."""
    state = image.find_loader_state()
    if state is None:
        reason = "it is statically linked, or was started by naming the loader"
        raise RefusalError(pid, reason, "run it directly, or see docs/linking.md")
    objects = image.objects(state) if state else []
    if not objects or image.unpack("I", state + 24)[0]:
        return None
    image.read_areas()
    names = list(map(image.name_of, objects))
    if not {"libc.so.6", processor.LOADER} <= set(names):
        raise RefusalError(pid, "it does not use glibc", "restart it under `poireau exec`")
    libc, loader = (objects[names.index(name)] for name in ("libc.so.6", processor.LOADER))
    lasting = [*takewhile(loader.__ne__, objects), loader]  # later ones may be unloaded
    allocators = [each for each in lasting if each != libc and image.symbol(each, "malloc")]
    if objects[0] in allocators:
        raise RefusalError(
            pid,
            "its allocator is linked into the program, where calls cannot be redirected",
            "link the sampler in, as docs/linking.md shows",
        )

    def named(*prefixes: str) -> list[Object]:
        return [o for o, name in zip(objects, names, strict=True) if name.startswith(prefixes)]

    def code(owners: list[Object]) -> list[range]:
        return [span for each in owners for span in image.code_of(each)]

    glibc = named("libc.so.", "libpthread.so.", "libdl.so.", "librt.so.")
    spares = map(image.spare_code, [libc, loader, *lasting[1:]])
    stub = next((spare.start for spare in spares if len(spare) >= stub_size), 0)
    # Before glibc 2.34, dlopen is in a library that may be absent.
    public = _address(image, [libc], "dlopen")
    dlopen = public or _address(image, [libc], "__libc_dlopen_mode")
    errno_location = _address(image, [libc], "__errno_location")
    loader_data = image.symbol(loader, "_rtld_global")
    if not (stub and dlopen and errno_location and loader_data and libc in lasting):
        raise RefusalError(pid, "its glibc is laid out in a way that is not known to be safe")
    return Host(
        image,
        processor,
        state,
        loader_data,
        code(glibc),
        code(allocators),
        code([*glibc, *allocators, loader, *named("libgcc_s.", "libunwind", "linux-vdso.")]),
        stub,
        dlopen,
        _RTLD_NOW | (0 if public else _RTLD_DLOPEN),
        _address(image, [libc], "dlerror"),
        errno_location,
    )
