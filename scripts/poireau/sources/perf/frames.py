"""Reads the call-graph lines of `perf script` and `perf trace`."""

import os
import re
from itertools import dropwhile, pairwise

from poireau.model.stacks import MAX_FRAMES, Frame, Stack, StackTable

# What follows an event or its stack, and is neither: source code, registers, sizes, instructions.
TRAILER = rb"\|\d+ |(?: +[0-9a-f]+)?(?: ABI:| ilen:| insn:| N/A| \d+[BKMG]\b| *\t (?:IPC|cycles))"
_TRAILER = re.compile(TRAILER + rb"| [ 0-9a-f]{15} *$")
_ADDRESS = re.compile(r"([0-9a-f]{1,16})(?: |$)")
_OFFSET = re.compile(r"\+0x([0-9a-f]{1,16})$")
_MODULE = re.compile(r"(?:^| )\(((?:[/\[].*)|inlined)\)$")
_END_OF_COPY = "ffffffffffffffff"
# Our frames, for when perf prints no module beside them.
_OWN_FUNCTION = re.compile(r"(?:probe|sampled?)_(?:[mc]alloc|realloc|allocate|free|fault|exit)")
_OWN_CALLER = re.compile(
    r"(?:entry_)?(?:(?:[mc]|re)alloc|free)|allocate|resize|\w+_slowly|(?:re)?allocate_sampled"
    r"|record_(?:birth|death|resize|request)|free_if_diverted|sample_unless_seen"
)
_TRACE_INDENT = b" " * 36
# What -F srcline puts under a frame. It takes over the mark of an inlined one.
_SOURCE_LINE = re.compile(
    rb"  (?=\S)(?:(.+?):(\d{1,9})\b(?: \(discriminator \d+\))?|.*?)( \(inlined\))? *"
)
_PERFS_DEPTH = 127  # kernel.perf_event_max_stack, and the default of --max-stack
_OUTERMOST = re.compile(r"_start|_*(?:GI___)?clone3?|thread_start")
_MOST_CACHED = 20_000


def _frame(line: bytes) -> Frame:
    text = line.decode(errors="backslashreplace").strip()
    address = None
    if not line.startswith(_TRACE_INDENT) and (match := _ADDRESS.match(text)):
        address, text = int(match[1], 16), text[match.end() :]
    module = None
    if match := _MODULE.search(text):
        module, text = match[1], text[: match.start()]
    offset = None
    if match := _OFFSET.search(text):
        offset, text = int(match[1], 16), text[: match.start()]
    elif re.fullmatch(r"\[0x[0-9a-f]{1,16}\]", text):
        address, text = int(text[1:-1], 16), ""
    inlined = module == "inlined"
    if module in ("inlined", "[unknown]"):
        module = None
    if text in ("", "[unknown]"):
        return Frame(module=module, address=address)
    return Frame(text.partition("@")[0] or text, module=module, offset=offset, inlined=inlined)


def _with_source(frame: Frame, source: re.Match[bytes]) -> Frame:
    frame = frame._replace(inlined=frame.inlined or bool(source[3]))
    if not int(source[2] or 0):
        return frame
    return frame._replace(file=source[1].decode(errors="backslashreplace"), line=int(source[2]))


def _reached_perfs_limit(frames: list[Frame], lines: list[bytes]) -> bool:
    """perf leaves no mark. Calls that were inlined share an address, and count as one."""
    if len(frames) < _PERFS_DEPTH or _OUTERMOST.fullmatch(frames[-1].function or ""):
        return False
    places = pairwise(line.split()[0] for line in lines)
    inlined = sum(f.inlined and a == b for f, (a, b) in zip(frames, places, strict=False))
    return len(frames) - inlined in (_PERFS_DEPTH, MAX_FRAMES) or len(frames) == _PERFS_DEPTH


def _is_named_like_ours(frame: Frame) -> bool:
    name = (frame.function or "").partition(".")[0]  # a compiler's copies have suffixes
    return bool(_OWN_FUNCTION.match(name) or _OWN_CALLER.fullmatch(name))


def _without_ours(frames: list[Frame]) -> list[Frame]:
    """The innermost frames are the library's, under whatever name it was installed."""
    module = next((frame.module for frame in frames if not frame.inlined), None)
    named_ours = bool(frames and _OWN_FUNCTION.match(frames[0].function or ""))
    if module and (named_ours or "poireau" in os.path.basename(module)):
        ours = [i for i, frame in enumerate(frames) if frame.module == module]
        # An inlined frame belongs to the next one that has a module.
        last = next(
            (i for i, f in enumerate(frames) if f.module != module and not f.inlined), len(frames)
        )
        frames = frames[max(i for i in ours if i < last) + 1 :]
        return [frame for frame in frames if frame.module != module]
    return list(dropwhile(_is_named_like_ours, frames)) if named_ours else frames


def without_trampoline(stack: Stack) -> Stack:
    """A fault's probe fires in a signal handler, which returns through libc or the vDSO."""
    first = stack.frames[0] if stack.frames else Frame("")
    is_nameless = first.function is None and re.search(r"libc[.-]|vdso", first.module or "")
    if is_nameless or first.function in ("__restore_rt", "__kernel_rt_sigreturn"):
        return Stack(stack.frames[1:], stack.cut)
    return stack


class FrameReader:
    """Parses each distinct stack once."""

    def __init__(self, table: StackTable) -> None:
        self._table = table
        self.known: dict[bytes, Stack] = {}
        self._lines: dict[bytes, Frame] = {}

    def stack(self, text: bytes) -> Stack:
        if known := self.known.get(text):
            return known
        if len(self.known) + len(self._lines) > _MOST_CACHED:
            self.known.clear()
            self._lines.clear()
        frames: list[Frame] = []
        lines: list[bytes] = []
        for line in (line[:4096] for line in text.split(b"\n") if line.strip()):
            if len(frames) > MAX_FRAMES + 16:
                break
            if line[0] != ord("\t") and _TRAILER.match(line):
                continue
            if source := _SOURCE_LINE.fullmatch(line):
                frames[-1:] = [_with_source(frame, source) for frame in frames[-1:]]
            else:
                frames.append(self._lines.get(line) or self._lines.setdefault(line, _frame(line)))
                lines.append(line)
        if cut := bool(frames) and frames[-1].address == int(_END_OF_COPY, 16):
            frames.pop()
        cut = cut or _reached_perfs_limit(frames, lines)
        stack = self._table.get(tuple(_without_ours(frames)), cut)
        self.known[text] = stack
        return stack
