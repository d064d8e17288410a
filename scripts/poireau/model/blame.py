"""Picks the frame of a stack that its reader can act on."""

import os
import re
from functools import lru_cache

from poireau.model.stacks import Frame, Frames

# Functions whose only job is to get memory for their caller.
_WRAPPER = re.compile(
    r"""(?x)
    _*(?:[xzsep]|ztry|GI_+|(?:je|tc|mi|g|av|uv_|apr|ck|safe|my|checked)_(?:try_)?x?)?
        (?:[mcv]?alloc|realloc|memalign|strn?dup|memdup|reallocarray|free)
        (?:0|_n|_num|0_n|_usable|_usable_internal|_internal)?$
    | operator\ (?:new|delete)
    | __(?:rust|rdl|rg)_ | __rustc:: | _?Py(?:Mem|Object|Type)_\w*(?:[aA]lloc|New|Resize|Free)\w*$
    | v8::(?:internal::|ArrayBuffer::New) | Builtins_ | node::\w*Allocator::
    | Perl_(?:safesys|sv_grow) | (?:ruby|objspace)_x | sqlite3(?:Mem|Db|_)?(?i:malloc|realloc)
    | (?:RM|RedisModule)_(?:Try)?(?:Alloc|Calloc|Realloc|Strdup) | _?sds(?:new|MakeRoom|dup|cat)
    | ngx_(?:p?[nc]?alloc|p?memalign|pfree|create_pool|create_temp_buf) | CRYPTO_[mz]alloc
    """
)
# Code that belongs to a language's runtime rather than to the program.
_RUNTIME_FUNCTION = re.compile(
    r"(?:[\w:<>,*& ]*?[ *&])?<?(?:std|__gnu_cxx|alloc|core|hashbrown|v8|node)::"
    r"|<\w+ as (?:alloc|core|std)::|_?Py[A-Z_]|napi_|RM_|create\w*Object$|__libc_|_start$"
)
_RUNTIME_FILE = re.compile(r"/usr/include/|/rustc/|.*/include/c\+\+/")
_RUNTIME_MODULE = re.compile(
    r"(?:libc|libstdc\+\+|libc\+\+|libc\+\+abi|libpthread|ld-linux.*|libnode|libperl|libstd-\w+)"
    r"\.so|(?:lib)?python[\d.]*(?:\.so.*)?$|node$|perl[\d.]*$"
)
_DEEPEST_LEAD = 24
_PROCESS_START = re.compile(r"_start$|__libc_start_|start_thread$|_*(?:GI_+)?clone3?$")


@lru_cache(maxsize=65536)
def _distance(frame: Frame) -> int:
    """0 for the program's own code, 1 for its runtime's, 2 for a wrapper or a blank."""
    function = (frame.function or "")[:200]
    if _WRAPPER.match(function) or not (function or (frame.address and frame.module)):
        return 2
    return int(
        bool(
            _RUNTIME_FUNCTION.match(function)
            or _RUNTIME_FILE.match(frame.file or "")
            or _RUNTIME_MODULE.match(os.path.basename(frame.module or ""))
        )
    )


def lead(frames: Frames) -> int:
    """The index of the innermost frame that is neither a wrapper nor, if possible, the runtime."""
    distances = [_distance(frame) for frame in without_start(frames)[:_DEEPEST_LEAD]]
    for inner in reversed(range(len(distances) - 1)):
        # In a stripped program, what a wrapper calls has no name but is part of it.
        if not frames[inner].function and frames[inner].module == frames[inner + 1].module:
            distances[inner] = max(distances[inner], distances[inner + 1])
    return distances.index(min(distances)) if distances else 0


def title(frames: Frames) -> str:
    return frames[lead(frames)].label if frames else "[no stack]"


def without_start(frames: Frames) -> Frames:
    """Drops the outer frames that every process or thread has."""
    end = len(frames)
    while end > 1 and _PROCESS_START.match(frames[end - 1].name):
        end -= 1
    return frames[:end]
