"""Turns the text of `perf script` and `perf trace` into events.

A thread's name may hold anything, so a line is anchored on its event's name and read outwards.
"""

import re
from itertools import pairwise
from typing import NamedTuple

from poireau.messages import PoireauError
from poireau.model.estimates import weigh
from poireau.model.events import (
    FAULT_KINDS,
    Birth,
    Decline,
    Ending,
    Event,
    Fault,
    Moment,
    Release,
)
from poireau.model.stacks import Stack, StackTable
from poireau.sources.perf.frames import TRAILER, FrameReader, without_trampoline
from poireau.sources.perf.prefix import read_prefix
from poireau.sources.perf.values import Batch, Emitter, TaskExit, TaskStart, Who
from poireau.units import LARGEST_PERIOD, MIB

LONGEST_RECORD = MIB
_MOST_CACHED = 2000
_LONGEST_GUESS = 32768

_EVENT = re.compile(
    rb"poireau\w{0,64}:(\w+)(?:: +|\()(?:\([0-9a-f]+\)|__probe_ip: \w+,?|)"
    + b"".join(rb"(?: ?arg%d[=:] ?([0-9][0-9a-fx]{0,19}),?|)" % n for n in range(1, 9))
    + rb"(?![\w-])"
)
# A whole line in the form that most have, so that its prefix need not be parsed again.
# Without it, a recording takes about a third longer to read.
_USUAL_LINE = re.compile(
    rb"([^\n:]{1,80}) ([0-9]{1,12}\.[0-9]+): +(?:sdt_lib|)poireau\w{0,64}:(\w+): \(\w+\) "
    rb"arg1=N arg2=N arg3=N(?: arg4=N arg5=N(?: arg6=N(?: arg7=N(?: arg8=N|)|)|)|)(?=\n)".replace(
        b"N", rb"([0-9]{1,20})"
    )
)
_NO_RECORD = rb"(?![^\n]*(?:poireau\w{0,64}:|PERF_RECORD_| \d+\.\d+:? ))"
_SOURCE_OR_TRAILER = rb"(?:  [^ \n]|%s)%s" % (TRAILER, _NO_RECORD)
_CONTINUES = re.compile(
    rb"\t| {36}|(?: {4,}[0-9a-f]+ | [ 0-9a-f]{15}(?![^\n]))%s|%s" % (_NO_RECORD, _SOURCE_OR_TRAILER)
)
_NEW_RECORD = re.compile(rb"\n(?! *\n|%s)" % _CONTINUES.pattern)
_LOST = re.compile(rb"PERF_RECORD_LOST(?:_SAMPLES)? lost (\d{1,18})|^LOST (\d{1,18}) events!")
_TASK = re.compile(
    rb"PERF_RECORD_(?:(FORK|EXIT)\((\d{1,9}):(\d{1,9})\):\((\d{1,9}):"
    rb"|COMM exec: .*:(\d{1,9})/(\d{1,9})$)"
)
_HARMLESS = re.compile(rb"\s*$|#|.*(?:PERF_RECORD_|otel_memory:)|" + TRAILER)


class _Shape(NamedTuple):
    """Where an event keeps the id, address and size of its blocks, and then period and image."""

    ends: int | None
    begins: int | None
    emitter: int


_SHAPES = {
    b"malloc": _Shape(None, 1, 4),
    b"calloc": _Shape(None, 3, 6),
    b"realloc": _Shape(None, 3, 6),
    b"realloc_from_tracked": _Shape(1, 4, 7),
    b"realloc_to_regular": _Shape(1, None, 6),
    b"free": _Shape(1, None, 4),
    b"calloc_overflow": _Shape(None, None, 3),
    b"mmap_failed": _Shape(None, None, 5),
    b"fault": _Shape(None, None, 6),
    b"exit": _Shape(None, None, 1),
}


class PerfText:
    """Takes text in pieces of any size. An event is complete when the next one begins."""

    def __init__(self, stacks: StackTable, period: int) -> None:
        self._period = period  # for events that carry none
        self._emitters: dict[tuple[Who, bytes, bytes], Emitter] = {}
        self._frames = FrameReader(stacks)
        self._pending = b""
        self._shapes: dict[bytes, tuple[bytes, int | None, int | None, int]] = {}
        self._speakers: dict[bytes, Who] = {}
        self._earliest, self._latest = float("inf"), -1.0

    @property
    def span(self) -> tuple[float, float] | None:
        """The times of the earliest and the latest event."""
        return (self._earliest, self._latest) if self._latest >= 0 else None

    @property
    def awaits_frames(self) -> bool:
        """Whether perf script is in the middle of a stack, which it ends with a blank line."""
        return b"\n\t" in self._pending and not self._pending.endswith(b"\n\n")

    def feed(self, data: bytes, *, is_whole: bool = False) -> Batch:
        text = self._pending + data
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        end = len(text) if is_whole else _start_of_last_record(text)
        if len(text) - end > LONGEST_RECORD:
            end = len(text)
        self._pending = text[end:]
        return self._parse(text[:end])

    def flush(self, *, final: bool = False) -> Batch:
        """For when the input has paused or, if final, ended."""
        text, _, self._pending = self._pending.rpartition(b"\n")
        if not final or not self._pending.strip():
            return self._parse(text)
        last, self._pending = self._pending, b""
        if not _EVENT.search(last):
            return self._parse(text + b"\n" + last)
        batch = self._parse(text)
        # With no newline, its last number may have been cut. An image that we know shows it whole.
        images = {b"%d" % emitter.image for emitter in self._emitters.values() if emitter.image}
        if images and not any(image in last for image in images):
            batch.unparsed_lines += 1
            return batch
        return self._parse(last, batch)

    def restart(self) -> None:
        """For when the text continues from another perf."""
        self._pending = b""

    def _parse(self, text: bytes, batch: Batch | None = None) -> Batch:
        """A record is a line and its frames. Searching for one byte is far quicker than for a
        pattern, so guess that the next record is the next line with a byte that frames seldom
        have. If the frames up to there are a known stack, the guess was right."""
        batch = batch or Batch()
        known, rare = self._frames.known, b"=" if b"arg1=" in text else b","
        text += b"\n"
        start, length = 0, len(text)
        while start < length:
            usual = _USUAL_LINE.match(text, start)
            middle = usual.end() if usual else text.find(b"\n", start)
            guess = text.find(rare, middle, middle + _LONGEST_GUESS)
            end = text.rfind(b"\n", middle, guess)
            if guess < 0 or not (stack := known.get(text[middle:end])):
                following = _NEW_RECORD.search(text, middle)
                end = following.start() if following else length
                stack = self._frames.stack(text[middle:end])
            if usual and (who := self._speakers.get(usual[1])):
                self._read_event(usual.groups()[2:], who, float(usual[2]), stack, batch)
            elif match := _EVENT.search(text, start, middle):
                who, time = read_prefix(text[start : match.start()], text[match.end(1)] == ord("("))
                if usual:
                    self._remember(usual[1], who)
                self._read_event(match.groups(), who, time, stack, batch)
            elif not self._read_other(text[start:middle], batch):
                batch.unparsed_lines += 1 + len(stack.frames)
            start = end + 1
        if self._earliest == 0:
            _refuse_differences(batch)
        return batch

    def _remember(self, speaker: bytes, who: Who) -> None:
        if len(self._speakers) > _MOST_CACHED:
            self._speakers.clear()
        self._speakers[speaker] = who

    def _read_event(
        self,
        fields: tuple[bytes, ...],
        who: Who,
        time: float | None,
        stack: Stack,
        batch: Batch,
    ) -> None:
        try:
            kind, ends, begins, at = self._shapes.get(fields[0]) or self._shape(fields[0])
            key = (who, fields[at], fields[at + 1])
            emitter = self._emitters.get(key) or self._origin(key)
            thread, period = who[2], emitter[2]
            if ends:
                number, place = int(fields[ends], 0), int(fields[ends + 1], 0)
                size, moves = int(fields[ends + 2], 0) or 1, kind != b"free"
                release = _new(Release, (number, place, size, moves, time, thread, stack))
                batch.items.append((emitter, release))
            if begins:
                number, place = int(fields[begins], 0), int(fields[begins + 1], 0)
                size = int(fields[begins + 2], 0)
                weight = weigh(size, period)
                birth = _new(Birth, (number, place, size, weight, time, thread, stack, period))
                batch.items.append((emitter, birth))
            elif not ends and (event := _rare_event(kind, fields, Moment(time, thread, stack))):
                batch.items.append((emitter, event))
        except (KeyError, TypeError, ValueError, ZeroDivisionError):
            batch.unparsed_lines += 1
            return
        batch.events += 1
        if time is not None:
            if time > self._latest:
                self._latest = time
            if time < self._earliest:
                self._earliest = time

    def _origin(self, key: tuple[Who, bytes, bytes]) -> Emitter:
        who, period_text, image = key
        period = int(period_text, 0) if period_text and image else self._period
        if not 1 <= period <= LARGEST_PERIOD:
            raise ValueError(period)
        if len(self._emitters) > _MOST_CACHED:
            self._emitters.clear()
        return self._emitters.setdefault(
            key, Emitter(who, int(image, 0) if image else None, period)
        )

    def _shape(self, event: bytes) -> tuple[bytes, int | None, int | None, int]:
        """perf and we both add numbers to keep event names apart."""
        kind = event.rstrip(b"0123456789_")
        shape = (kind, *_SHAPES[kind])
        return self._shapes.setdefault(event, shape) if len(self._shapes) < _MOST_CACHED else shape

    def _read_other(self, line: bytes, batch: Batch) -> bool:
        """False if the line is not understood."""
        line = line[-4096:]
        if (match := _LOST.search(line)) and match[1] == b"0":
            batch.complete_until = read_prefix(line[: match.start()], is_trace=False)[1] or 0.0
        elif match:
            batch.lost_events += int(match[1] or match[2])
            batch.losses += 1
        elif match := _TASK.search(line):
            time = read_prefix(line[: match.start()], is_trace=False)[1]
            pid, thread = int(match[2] or match[5]), int(match[3] or match[6])
            if match[1] == b"EXIT":
                batch.items.append((None, TaskExit(pid, thread, time)))
            else:
                batch.items.append((None, TaskStart(pid, thread, int(match[4] or 0), time)))
        else:
            return bool(_HARMLESS.match(line))
        return True


_new = tuple.__new__  # skips NamedTuple's constructor, which is written in Python


def _refuse_differences(batch: Batch) -> None:
    """Only by going back half the time do the times of --deltatime differ from --reltime's."""
    times = [event.time for emitter, event in batch.items if emitter and event.time is not None]
    falls = sum(later < earlier for earlier, later in pairwise(times))
    rises = sum(later > earlier for earlier, later in pairwise(times))
    if falls > max(rises / 3, 1):
        raise PoireauError(
            "the events' times keep going back, so ages would be wrong. "
            "Run perf script without --deltatime."
        )


def _start_of_last_record(text: bytes) -> int:
    """Its frames may be yet to come."""
    end = min(text.rfind(b"\n"), len(text.rstrip()))
    while end > 0:
        start = text.rfind(b"\n", 0, end) + 1
        line = text[start:end]
        if line.strip() and (not _CONTINUES.match(line) or _EVENT.search(line)):
            return start
        end = start - 1
    return 0


def _rare_event(kind: bytes, fields: tuple[bytes, ...], moment: Moment) -> Event | None:
    if kind == b"exit":
        return Ending("exited", moment.time)
    if kind == b"mmap_failed":
        return Decline(moment.time)
    if kind == b"fault":
        code, address, identifier, block, size = (int(field or b"0", 0) for field in fields[1:6])
        moment = moment._replace(stack=without_trampoline(moment.stack))
        return Fault(FAULT_KINDS[code], identifier, address, block, size, moment.time, moment)
    return None
