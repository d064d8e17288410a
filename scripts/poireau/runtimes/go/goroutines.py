"""Counts goroutines by the `go` statement that started them, and sees where some of each wait."""

import random
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from poireau.model.estimates import Amount
from poireau.model.stacks import Frame, Frames, Stack, StackTable
from poireau.runtimes.go.buckets import without_runtime
from poireau.runtimes.go.program import Program
from poireau.runtimes.go.versions import UnreadableError

MOST_READ = 50_000  # of more, a random part is read
_MOST_UNWOUND = 16  # of those that are alike
_MOST_KINDS = 10_000
CREATED_BY = "created by "
_MOST_GOROUTINES, _LARGEST_STACK, _DEEPEST = 2**27, 2**31, 64
_RECORD_WORDS = 48
_SYSCALL, _WAITING, _LEAKED, _SCANNING = 3, 4, 10, 0x1000
_BLOCKED, _UNUSED = (_SYSCALL, _WAITING, _LEAKED), (0, 6, 11)
_STATUS_WORDS = (19, 18)  # where it may be; the goroutine's number comes next
_OWN_WORK = ("runtime.main", "runtime.corostart")
_LEFT_OUT, _RUNNING_MAIN = Frame("[frames left out]"), (Frame("[the main goroutine]"),)


class Goroutine(NamedTuple):
    bottom: int
    top: int
    stack_pointer: int
    resumes_at: int
    address: int  # its own
    status: int
    created_at: int
    function: int


class Group(NamedTuple):
    """Those of one `go` statement whose stacks are equally deep, and so most likely the same."""

    creator: Frames
    members: list[Goroutine]
    weight: int  # how many each stands for


class Goroutines:
    def __init__(self, program: Program) -> None:
        self._image, self._functions = program.image, program.functions
        self._is_arm = program.is_arm
        self._main = main = program.entry("main")
        for address in program.variables("allgadd"):
            array, length, capacity = self._image.words(address, 3)
            self.first = self._image.word(array)
            words = list(self._image.words(self.first, _RECORD_WORDS))
            status = next((n for n in _STATUS_WORDS if words[n + 1] == 1), None)
            if status and main and main in words[24:] and 0 < length <= capacity < 2**32:
                # Before the function come `ancestors`, and before that the `go` statement.
                gap = 8 * (words.index(main, 24) - 2 - status) - 4
                self._record = struct.Struct(f"<QQ40xQQQ{8 * status - 80}xI{gap}xQ8xQ")
                self._list = address
                return
        raise UnreadableError("its list of goroutines was not found")

    def _chosen(self) -> tuple[Sequence[int], int]:
        """One from each run of `stride`. The list only grows, so the choice is stable."""
        array, length = self._image.words(self._list, 2)
        if length > _MOST_GOROUTINES:
            raise UnreadableError(f"it has over {_MOST_GOROUTINES:,} goroutines")
        if length <= MOST_READ:
            return self._image.words(array, length), 1
        stride, choose = 1 << (length // MOST_READ).bit_length(), random.Random(0).randrange
        indexes = (start + choose(stride) for start in range(0, length, stride))
        return [self._image.word(array + 8 * n) for n in indexes if n < length], stride

    def _is_the_runtimes(self, function: int) -> bool:
        frames = self._functions.frames(function)
        return not frames or (
            frames[-1].name.startswith("runtime.") and frames[-1].name not in _OWN_WORK
        )

    def groups(self) -> list[Group]:
        """Without the runtime's own, as in pprof."""
        addresses, stride = self._chosen()
        read, size, unpack = self._image.read, self._record.size, self._record.unpack
        kinds: defaultdict[tuple[int, int, int], list[Goroutine]] = defaultdict(list)
        for address in addresses:
            one = Goroutine._make(unpack(read(address, size)))
            status, is_sound = one.status & ~_SCANNING, 0 < one.top - one.bottom < _LARGEST_STACK
            if is_sound and status not in _UNUSED and one.address == address:
                depth = one.top - one.stack_pointer if status in _BLOCKED else 0
                kinds[one.created_at, one.function, depth].append(one)
        if len(kinds) > _MOST_KINDS:
            raise UnreadableError(f"its goroutines have over {_MOST_KINDS:,} different stacks")
        return [
            Group(self._creator(created_at, function), members, stride)
            for (created_at, function, _), members in kinds.items()
            if not self._is_the_runtimes(function)
        ]

    def _creator(self, created_at: int, function: int) -> Frames:
        if function == self._main:
            return ()
        frames = self._functions.frames(created_at - 1)[:1]
        return tuple(f._replace(function=CREATED_BY + f.name, inlined=False) for f in frames)

    def sums(self, stacks: StackTable) -> dict[Stack, Amount]:
        """By where they wait, with the `go` statement as the outermost frame."""
        found: defaultdict[Stack, Amount] = defaultdict(Amount)
        for creator, members, weight in self.groups():
            step = -(-len(members) // _MOST_UNWOUND)
            for first in range(0, len(members), step):
                alike = members[first : first + step]
                frames, is_cut = self._waiting_at(alike[0])
                size = sum(one.top - one.bottom for one in alike)
                variance = weight * (weight - 1) * size**2 / len(alike)
                amount = Amount(len(alike), size, weight * size, variance, weight * len(alike))
                frames += (_LEFT_OUT,) * is_cut
                found[stacks.get(frames + creator or _RUNNING_MAIN)].merge(amount)
        return found

    def _calls(self, one: Goroutine) -> Iterator[int]:
        pointer, address = one.stack_pointer, one.resumes_at
        for _ in range(_DEEPEST):
            yield address - 1
            size = self._functions.frame_size(address - 1)
            if size < self._is_arm or not one.bottom <= pointer <= one.top - size - 8:
                return
            address = self._image.word(pointer if self._is_arm else pointer + size)
            pointer += size if self._is_arm else size + 8

    def _waiting_at(self, one: Goroutine) -> tuple[Frames, bool]:
        """And whether it is cut. No frames if it runs, or ran while its stack was read."""
        if one.status & ~_SCANNING not in _BLOCKED:
            return (), False
        frames: list[Frame] = []
        calls = list(self._calls(one))
        for call in calls:
            if not (found := self._functions.frames(call)):
                return (), False
            frames += (frame for frame in found if frame.file != "<autogenerated>")
            if found[-1].function == "runtime.goexit":
                return without_runtime(frames), False
        return (without_runtime(frames), True) if len(calls) == _DEEPEST else ((), False)
