"""Picks the frame of a stack that its reader can act on."""

import os
import re
from collections.abc import Hashable
from functools import lru_cache
from itertools import takewhile

from poireau.analysis.languages import origin
from poireau.model.stacks import GAP, GENERATED, Frame, Frames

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
    | Tclp?_?(?:Attempt)?(?:Alloc|Realloc)
    | luaM_ | l_alloc$ | zcalloc$ | xml(?:Strn?dup|CharStrn?dup|M(?:em)?alloc)
    | CRYPTO_(?:realloc|strn?dup|memdup) | os::(?:m|re)alloc | (?:Rea|A)llocateHeap
    """
)
# These take memory in large pieces, so whoever found the last piece full gets the blame.
_POOL = re.compile(
    r"""(?x)
    AllocSet | MemoryContext(?:Alloc|Str|Create) | (?:Slab|Generation|Bump)(?:Alloc|ContextCreate)
    | (?:re)?palloc | pstrdup$ | apr_p(?:c?alloc|ool_create|str) | ngx_p[nc]?alloc | _obstack_
    | _?upb_Arena_ | google::protobuf::(?:internal::\w*)?Arena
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
_INTERPRETER = re.compile(r"(?:lib)?(?:python|ruby|php|jvm|node)(?:-fpm)?[-\d.]*(?:\.so[\d.]*)?$")
_EVALUATOR = "_PyEval_EvalFrameDefault"
_FOREIGN_CALL = re.compile(r"libffi|_ctypes\.|_cffi_backend\.")
_SHARED = re.compile(r"\.so(?:\.[\w.]+)?$")
_DEEPEST_LEAD, _NEAR = 24, 10
NOWHERE = Frame("[no stack]")
_PROCESS_START = re.compile(r"_start$|__libc_start_|start_thread$|_*(?:GI_+)?clone3?$")


@lru_cache(maxsize=65536)
def _distance(frame: Frame) -> int:
    """0 for the program's own code, 1 for its runtime's, 2 for a wrapper or a blank."""
    function = (frame.function or "")[:200]
    if _WRAPPER.match(function) or _POOL.match(function):
        return 2
    if not (function or (frame.address and frame.module)):
        return 2
    return int(
        bool(
            _RUNTIME_FUNCTION.match(function)
            or _RUNTIME_FILE.match(frame.file or "")
            or _RUNTIME_MODULE.match(os.path.basename(frame.module or ""))
        )
    )


def lead(frames: Frames) -> int:
    """The index of the frame to look at. In a language, it is the innermost of the user's own."""
    ranked = [(origin(frame), index) for index, frame in enumerate(frames) if frame.language]
    return min(ranked)[1] if ranked else _native_lead(frames)


def interpreter_frames(frames: Frames) -> set[int]:
    """The indexes of the native frames that the stack's language frames stand for."""
    if not any(frame.language for frame in frames):
        return set()
    # A program with another name may have an interpreter linked in.
    hosts = {frame.module for frame in frames if frame.function == _EVALUATOR}
    hosts.update(m for m in {f.module for f in frames} if _is_interpreter(m))
    hidden = {n for n, f in enumerate(frames) if f.module and (f.module in hosts or f == GENERATED)}
    # Ruby's frames follow the whole of the native stack.
    inner = frames[: next(n for n, frame in enumerate(frames) if frame.language)]
    return hidden.union(range(len(without_start(inner)), len(inner)))


@lru_cache(maxsize=4096)
def _is_interpreter(module: str | None) -> bool:
    return bool(_INTERPRETER.match(os.path.basename(module or "")))


def native(frames: Frames) -> Frame | None:
    """The function that allocated, if a language called into an extension or a library to do so."""
    end = next((index for index, frame in enumerate(frames) if frame.language), 0)
    hidden = interpreter_frames(frames)
    called = tuple(
        takewhile(
            lambda frame: not _FOREIGN_CALL.match(os.path.basename(frame.module or "")),
            (
                frame
                for index, frame in enumerate(frames[:end])
                if index not in hidden and frame != GAP
            ),
        )
    )
    if not called:
        return None
    best = called[_native_lead(called)]
    return called[-1] if _distance(best) else best


def label(frame: Frame, beside: Frame | None) -> str:
    return (
        f"{frame.label} via {beside.label if beside.line else beside.brief}"
        if beside
        else frame.label
    )


def _native_lead(frames: Frames) -> int:
    """The index of the innermost frame that is neither a wrapper nor, if possible, the runtime."""
    distances = [_distance(frame) for frame in without_start(frames)[:_DEEPEST_LEAD]]
    for inner in reversed(range(len(distances) - 1)):
        # In a stripped program, what a wrapper calls has no name but is part of it.
        if not frames[inner].function and frames[inner].module == frames[inner + 1].module:
            distances[inner] = max(distances[inner], distances[inner + 1])
    index = distances.index(min(distances)) if distances else 0
    if distances and not frames[index].function:
        is_shared = _SHARED.search(frames[index].module or "")
        for outer in range(index + 1, min(index + _NEAR, len(distances))):
            frame = frames[outer]
            # A stripped program's own code is closer to home than the event loop that calls it.
            is_home = is_shared or (frame.module == frames[index].module and frame.name != "main")
            if frame.function and is_home and distances[outer] <= distances[index]:
                return outer
    return index


def lead_frame(frames: Frames) -> Frame:
    return frames[lead(frames)] if frames else NOWHERE


def title(frames: Frames) -> str:
    return label(lead_frame(frames), native(frames))


def caller(frames: Frames, index: int) -> int:
    """The index of the next frame out that could be a lead, or one past the end."""
    outer = without_start(frames)[index + 1 :]
    if not outer:
        return len(frames)
    found = index + 1 + lead(outer)
    here, there = frames[index], frames[found]
    is_further = here.language and (not there.language or origin(there) > origin(here))
    return len(frames) if is_further else found


def lead_key(frame: Frame) -> Hashable:
    """Equal for frames that a reader could not tell apart."""
    return frame[:4] if frame.function else frame


def inside_call(frames: Frames, index: int) -> Frames:
    """From a lead outwards, the frames that may be one call into a pool's user or a library.

    Code that has source lines is the reader's own, so each of its lines is worth a look. Code
    that lacks them, in a program that has them, is a library that was linked in.
    """
    near = without_start(frames)[index : index + _DEEPEST_LEAD]
    if near and near[0].language:
        return ()
    if any(_POOL.match((frame.function or "")[:200]) for frame in frames[:index]):
        near = near[:_NEAR]
    elif near and not near[0].line:
        near = tuple(takewhile(lambda frame: frame.module == frames[index].module, near))
        if own := next((n for n, frame in enumerate(near) if frame.line), None):
            near = near[: own + 2]
        else:
            near = near[:_NEAR] if _SHARED.search(near[0].module or "") else ()
    else:
        return ()
    return tuple(frame for frame in near if frame.function and not _distance(frame))


def without_start(frames: Frames) -> Frames:
    """Drops the outer frames that every process or thread has."""
    end = len(frames)
    while end > 1 and _PROCESS_START.match(frames[end - 1].name):
        end -= 1
    return frames[:end]
