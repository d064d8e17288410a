"""The flags that link the sampler into a program. Its wrap_*.c files define these wrappers."""

import shlex

from poireau.target import library

ARCHIVE, HEADER = "libpoireau.a", "poireau.h"

_PROCESS = (
    *("_exit", "_Exit", "exit", "quick_exit", "daemon", "prctl"),
    *("execve", "execv", "execvp", "execvpe", "fexecve", "execl", "execlp", "execle"),
)
_MALLOC = ("malloc", "calloc", "realloc", "free")
_ALIGNED = ("posix_memalign", "aligned_alloc", "memalign")
_ALIGN, _NOTHROW = "St11align_val_t", "RKSt9nothrow_t"
_NEW = (
    *(
        name + more
        for name in ("_Znwm", "_Znam", "_ZdlPv", "_ZdaPv")
        for more in ("", _NOTHROW, _ALIGN, _ALIGN + _NOTHROW)
    ),
    *(name + more for name in ("_ZdlPvm", "_ZdaPvm") for more in ("", _ALIGN)),
)
WRAPPED = {"malloc": [_MALLOC, _ALIGNED], "new": [_MALLOC, _ALIGNED, _NEW]}


def _wrapping(names: tuple[str, ...]) -> str:
    # Undefined from the start, the function is taken from the program's own allocator, and its
    # wrapper from our archive, wherever each is on the command line.
    wraps = ",".join(f"--wrap={name}" for name in names)
    return f"-Wl,-u,{names[0]},-u,__wrap_{names[0]},{wraps}"


def flags(wrap: str | None) -> str:
    words = [f"-I{library.own_file(HEADER).parent}", "-Wl,--eh-frame-hdr,--build-id"]
    words += map(_wrapping, [_PROCESS, *WRAPPED.get(wrap or "", [])])
    if wrap == "new":  # a shared one would delete blocks where no wrapper can see it
        words.append("-static-libstdc++")
    return shlex.join([*words, str(library.own_file(ARCHIVE)), "-pthread"])
