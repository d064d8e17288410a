"""Picks the frame of a stack that its reader can act on."""

import os
import re
from collections.abc import Hashable
from functools import lru_cache
from itertools import compress, takewhile
from operator import attrgetter

from poireau import allocators, runtimes
from poireau.model.stacks import GAP, GENERATED, Frame, Frames
from poireau.runtimes.base import Author

_PLUMBING = [each.plumbing for each in (*runtimes.ALL, *allocators.ALL)]
_PREFIXES = "|".join(filter(None, (allocator.prefix for allocator in allocators.ALL)))


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns if pattern))


# Functions whose only job is to get memory for their caller.
_WRAPPER = _any_of(
    rf"""(?x:
    _*(?:[xzsep]|ztry|GI_+|(?:{_PREFIXES}|g|av|uv_|apr|ck|safe|my|checked)_(?:try_)?x?)?
        (?:[mcv]?alloc|realloc|memalign|strn?dup|memdup|reallocarray|free)
        (?:0|_n|_num|0_n|_usable|_usable_internal|_internal)?$
    | operator\ (?:new|delete) | __(?:rust|rdl|rg)_ | __rustc::
    | __wrap_ | <?poireau(?:_|::)
    | Perl_(?:safesys|sv_grow) | sqlite3(?:Mem|Db|_)?(?i:malloc|realloc)
    | (?:RM|RedisModule)_(?:Try)?(?:Alloc|Calloc|Realloc|Strdup) | _?sds(?:new|MakeRoom|dup|cat)
    | ngx_(?:p?[nc]?alloc|p?memalign|pfree|create_pool|create_temp_buf)
    | Tclp?_?(?:Attempt)?(?:Alloc|Realloc)
    | luaM_ | l_alloc$ | zcalloc$ | xml(?:Strn?dup|CharStrn?dup|M(?:em)?alloc)
    | CRYPTO_(?:[mz]alloc|realloc|strn?dup|memdup) | google::protobuf::internal::ArenaString
    )""",
    *(each.wrappers for each in _PLUMBING),
)
# These take memory in large pieces, so whoever found the last piece full gets the blame.
_POOL = _any_of(
    r"""(?x:
    AllocSet | MemoryContext(?:Alloc|Str|Create) | (?:Slab|Generation|Bump)(?:Alloc|ContextCreate)
    | (?:re)?palloc | pstrdup$ | apr_p(?:c?alloc|ool_create|str) | ngx_p[nc]?alloc | _obstack_
    | _?upb_Arena_ | google::protobuf::(?:internal::\w*)?Arena(?:Impl)?::
    )""",
    *(each.pools for each in _PLUMBING),
)
# Code that belongs to a language's runtime rather than to the program.
_RUNTIME_FUNCTION = _any_of(
    r"<?(?:std|__gnu_cxx)::|RM_|create\w*Object$|__libc_|_start$",
    # In a static program, libc has no file of its own to be known by.
    r"_IO_|_*(?:v?asprintf|getdelim|getline|fd?open|opendir|alloc_dir|realpath|open_memstream)"
    r"(?:64|_internal|_chk)?$",
    *(each.functions for each in _PLUMBING),
)
_RUST_FUNCTION = re.compile(r"(?:<(?:\w+ as |[&*]\w* ?)?)?(?:std|alloc|core|hashbrown)::")
_RUNTIME_FILE = re.compile(r"/usr/include/|/rustc/|.*/include/c\+\+/")
_RUNTIME_MODULE = re.compile(
    r"(?:libc|libstdc\+\+|libc\+\+|libc\+\+abi|libpthread|ld-.*|libperl|libstd-\w+)\.so"
    r"|perl[\d.]*$"
)
_EVALUATORS = {runtime.evaluator for runtime in runtimes.ALL if runtime.evaluator}
_FOREIGN_CALL = _any_of("libffi", *(runtime.foreign_call_files for runtime in runtimes.ALL))
_EXTENSION = _any_of(*(runtime.extension_files for runtime in runtimes.ALL))
_SHARED = re.compile(r"\.so(?:\.[\w.]+)?$")
_DEEPEST_LEAD, _DEEPEST_POOL, _NEAR = 24, 48, 10
_NAME_MARK, _LONGEST_NAME = re.compile(r"\boperator\b|[<>() *&]"), 8192
_function, _language = attrgetter("function"), attrgetter("language")
_REPORTS_A_BLOCK = "poireau_record_alloc"
NOWHERE = Frame("[no stack]")
_PROCESS_START = re.compile(r"_start$|__libc_start_|start_thread$|_*(?:GI_+)?clone3?$")


def _qualified_name(function: str) -> str:
    """Without the return type and the arguments, where any namespace may turn up."""
    name, depth = function[:_LONGEST_NAME].replace("(anonymous namespace)", "_"), 0
    start = 0
    for mark in _NAME_MARK.finditer(name):
        if not depth and (mark[0] == "operator" or (mark[0] == "(" and mark.start() > start)):
            break
        depth += (mark[0] in "<(") - (mark[0] in ">)")
        if not depth and mark[0] in " *&":
            start = mark.end()
    return function if function.startswith("<") else name[start:]


@lru_cache(maxsize=65536)
def _is_pool(function: str | None) -> bool:
    return bool(_POOL.match((function or "")[:200]))


def pool(frames: Frames) -> Frame | None:
    """The outermost frame of a pool or a linked-in allocator, if the memory is for one."""
    outer = frames[:_DEEPEST_POOL][::-1]
    return next(compress(outer, map(_is_pool, map(_function, outer))), None)


@lru_cache(maxsize=65536)
def _distance(frame: Frame) -> int:
    """0 for the program's own code, 1 for its runtime's, 2 for a wrapper or a blank."""
    function = (frame.function or "")[:200]
    if _WRAPPER.match(function) or _is_pool(function):
        return 2
    if not (function or (frame.address and frame.module)):
        return 2
    return int(
        bool(
            _RUNTIME_FUNCTION.match(_qualified_name(frame.function or ""))
            or (_RUST_FUNCTION.match(function) and (frame.file or ".rs").endswith(".rs"))
            or _RUNTIME_FILE.match(frame.file or "")
            or _RUNTIME_MODULE.match(os.path.basename(frame.module or ""))
            or ((runtime := runtimes.of_frame(frame)) and runtime.has_extensions)
        )
    )


@lru_cache(maxsize=65536)
def author(frame: Frame) -> Author:
    """For a frame that has a language."""
    return runtimes.of_language(frame.language).author(frame)


def is_runtimes(frame: Frame) -> bool:
    """Whether it is in a language's own library."""
    return bool(frame.language) and author(frame) >= Author.STANDARD


def is_creator(frame: Frame) -> bool:
    return bool(frame.language) and author(frame) == Author.CREATOR


def may_hide_callees(frame: Frame) -> bool:
    return runtimes.of_language(frame.language).hides_inlined_callees


def may_hide_users_code(frames: Frames) -> bool:
    """From a lead outwards: all of the user's functions may be inlined in one of the runtime's."""
    return bool(frames) and may_hide_callees(frames[0]) and is_runtimes(frames[0])


def _beyond_linked_libraries(frames: Frames, index: int) -> int:
    """Where a program has lines for some of its code, the rest is taken to be others' archives."""
    if not frames or frames[index].line or _SHARED.search(module := frames[index].module or ""):
        return index
    outer = enumerate(frames[index:_DEEPEST_LEAD], index)
    return next((n for n, f in outer if f.line and f.module == module and not _distance(f)), index)


def lead(frames: Frames) -> int:
    """The index of the frame to look at. In a language, it is the innermost of the user's own."""
    if not any(map(_language, frames)):
        return _beyond_linked_libraries(frames, _native_lead(frames))
    return min((author(frame), index) for index, frame in enumerate(frames) if frame.language)[1]


def interpreter_frames(frames: Frames) -> set[int]:
    """The indexes of the native frames that the stack's language frames stand for."""
    if not any(frame.language for frame in frames):
        return set()
    hosts = {f.module for f in frames if f.function in _EVALUATORS or runtimes.of_frame(f)}
    hidden = {n for n, f in enumerate(frames) if f.module and (f.module in hosts or f == GENERATED)}
    # Some languages' frames follow the whole of the native stack.
    inner = frames[: next(n for n, frame in enumerate(frames) if frame.language)]
    return hidden.union(range(len(without_start(inner)), len(inner)))


def _is_other_extension(module: str, than: str) -> bool:
    return module != than and bool(_EXTENSION.search(module))


def native(frames: Frames) -> Frame | None:
    """The function that allocated, if a language called into an extension or a library to do so.

    For a task that is put on the statement that started it, this is where it waits.
    """
    if frames[1:] and is_creator(frames[-1]):
        return frames[lead(frames[:-1])]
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
    # One extension that uses another, as many use numpy, answers for what it gets from it.
    if _EXTENSION.search(outermost := called[-1].module or ""):
        others = (n for n, f in enumerate(called) if _is_other_extension(f.module or "", outermost))
        called = called[max(others, default=-1) + 1 :]
    best = called[_native_lead(called)]
    return called[-1] if _distance(best) else best


def label(frame: Frame, beside: Frame | None) -> str:
    return (
        f"{frame.label} via {beside.label if beside.line else beside.brief}"
        if beside
        else frame.label
    )


def _plain_lead(frames: Frames) -> int | None:
    """The usual case, in which the frames further out need no look."""
    for index, frame in enumerate(frames[:-1][:_DEEPEST_LEAD]):
        if frame.function == _REPORTS_A_BLOCK:
            break
        if not _distance(frame):
            return index if frame.function and not _is_start(frame) else None
    return None


def _native_lead(frames: Frames) -> int:
    """The index of the innermost frame that is neither a wrapper nor, if possible, the runtime."""
    if (entry := pool(frames[:-1])) and (inside := frames.index(entry)):
        return inside + _native_lead(frames[inside:])  # all that a pool calls is part of it
    if (index := _plain_lead(frames)) is not None:
        return index
    distances = [_distance(frame) for frame in without_start(frames)[:_DEEPEST_LEAD]]
    for inner in reversed(range(len(distances) - 1)):
        if frames[inner].function == _REPORTS_A_BLOCK:  # so its caller is an allocator
            distances[inner + 1] = 2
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


def lead_for(frames: Frames, chosen: Frame) -> int:
    """The index of a finding's frame in one of its stacks."""
    own = lead(frames)
    names = [frame.name for frame in frames[own:]]
    return own + names.index(chosen.name) if chosen.name in names else own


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
    is_further = here.language and (not there.language or author(there) > author(here))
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
    if pool(frames[:index]):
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


@lru_cache(maxsize=65536)
def _is_start(frame: Frame) -> bool:
    """A stripped libc has no names for some of them."""
    is_unnamed = not frame.function and (frame.module or "").endswith("/libc.so.6")
    return is_unnamed or bool(_PROCESS_START.match(frame.name))


def without_start(frames: Frames) -> Frames:
    """Drops the outer frames that every process or thread has."""
    end = len(frames)
    if end > 2 and frames[end - 2].name.startswith("__libc_start_"):
        end -= 1  # _start, even if it has no name
    while end > 1 and _is_start(frames[end - 1]):
        end -= 1
    return frames[:end]
