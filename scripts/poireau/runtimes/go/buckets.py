"""The runtime's heap profile: a list of buckets, one for each stack and size, that only grows."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from poireau.model.stacks import Frame, Stack, StackTable
from poireau.runtimes.go.program import Program
from poireau.runtimes.go.versions import UnreadableError
from poireau.target.memory import PAGE

MOST_BUCKETS = 500_000
_MOST_FRAMES = 16_000_000  # in all of them
_DEEPEST, _LARGEST_OBJECT = 1100, 2**48
_HEADER = struct.Struct("<8x5Q")  # the next bucket, type, hash, size and depth
_OF_MEMORY, _OF_WAITS = 1, (2, 3)
_CYCLES = 4  # the published one, and three to come
_WORD = 2**64 - 1
_RUNTIME = ("runtime.", "internal/runtime/")
_OUTERMOST = ("runtime.goexit", "runtime.mstart", "runtime.rt0_go", "runtime.mcall")


class Bucket(NamedTuple):
    stack: Stack
    size: int
    counts: int  # their address


class Counts(NamedTuple):
    """Of samples, as the runtime has published them."""

    buckets: list[tuple[Bucket, int, int]]  # with allocations and frees
    # The collection at whose end they held: the last but one, or the last after runtime.GC().
    # With 0 they are of now, and include garbage.
    as_of: int


def _hash(calls: Sequence[int], size: int) -> int:
    value = 0
    for word in (*calls, size):
        value = (value + word) * 1025 & _WORD
        value ^= value >> 6
    value = value * 9 & _WORD
    return value ^ value >> 11


def without_runtime(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """From the first frame outside the runtime, if there is one, as pprof has it."""
    own = (n for n, frame in enumerate(frames) if not frame.name.startswith(_RUNTIME))
    return tuple(frame for frame in frames[next(own, 0) :] if frame.function != _OUTERMOST[0])


class Buckets:
    def __init__(self, program: Program, stacks: StackTable) -> None:
        self._image, self._functions, self._stacks = program.image, program.functions, stacks
        self._cycle = program.layout.cycle_words
        self._candidates = program.variables("stkbucket")
        if not self._candidates:
            raise UnreadableError("its heap profile was not found")
        self._head: int | None = None
        self._known: dict[int, Bucket] = {}
        self._frames = 0

    def _parse(self, address: int) -> tuple[int, int, Sequence[int]] | None:
        """The next bucket, the size and the stack, if the hash is theirs."""
        after, kind, hashed, size, depth = _HEADER.unpack(self._image.read(address, _HEADER.size))
        if kind != _OF_MEMORY or depth > _DEEPEST or size > _LARGEST_OBJECT:
            return None
        calls = self._image.words(address + _HEADER.size, depth)
        return (after, size, calls) if _hash(calls, size) == hashed else None

    def _stack(self, calls: Sequence[int]) -> Stack:
        """The runtime has recorded an address for each inlined call too, up to its limit."""
        located = self._functions.located
        frames = [found[0] for call in calls[:-1] if (found := located(call - 1))]
        frames += self._functions.frames(calls[-1] - 1) if calls else ()
        is_cut = len(calls) >= 32 and not (frames and frames[-1].function in _OUTERMOST)
        return self._stacks.get(without_runtime(frames), is_cut)

    def _find_head(self) -> int | None:
        """None only while there is no bucket of memory. The first of any type maps a hash table."""
        words = {at: self._image.word(at) for at in self._candidates}
        if head := next((at for at, word in words.items() if self._parse(word)), None):
            return head
        kinds = {self._image.word(word + 16) for word in words.values()}
        has_table = any(word >= 2**32 and not word % PAGE for word in words.values())
        if has_table and (_OF_MEMORY in kinds or kinds.isdisjoint(_OF_WAITS)):
            raise UnreadableError("its heap profile is damaged")
        return None

    def _learn(self) -> None:
        """New buckets are at the front. None is kept unless all are sound."""
        self._head = self._head or self._find_head()
        address, frames = self._image.word(self._head) if self._head else 0, self._frames
        new: dict[int, Bucket] = {}
        while address and address not in self._known:
            if address in new or not (parsed := self._parse(address)):
                raise UnreadableError("its heap profile is damaged")
            after, size, calls = parsed
            frames += len(calls)
            if len(self._known) + len(new) >= MOST_BUCKETS or frames > _MOST_FRAMES:
                raise UnreadableError(
                    f"its heap profile has over {MOST_BUCKETS:,} stacks or {_MOST_FRAMES:,} frames"
                )
            new[address] = Bucket(self._stack(calls), size, address + _HEADER.size + 8 * len(calls))
            address = after
        self._known |= new
        self._frames = frames

    def _unpublished(self) -> list[tuple[Bucket, int, int]]:
        found = []
        for bucket in self._known.values():
            words = self._image.words(bucket.counts, _CYCLES * self._cycle)
            found.append((bucket, sum(words[:: self._cycle]), sum(words[1 :: self._cycle])))
        return found

    def read(self, collections: int) -> Counts:
        self._learn()
        # The counts that the next collection will publish.
        pending = self._cycle * (1 + (collections + 1) % (_CYCLES - 1))
        unpack = struct.Struct(f"<QQ{8 * pending - 16}xQQ").unpack
        read, size = self._image.read, 8 * pending + 16
        found, as_of = [], collections
        for bucket in self._known.values():
            allocations, frees, coming, going = unpack(read(bucket.counts, size))
            if coming or going:
                as_of = collections - 1
            if allocations:
                found.append((bucket, allocations, frees))
        if not found:  # pprof does likewise
            found, as_of = self._unpublished(), 0
        if not all(frees <= allocations <= _LARGEST_OBJECT for _, allocations, frees in found):
            raise UnreadableError("its heap profile is damaged")
        return Counts(found, max(as_of, 0))
