"""Which object owns each sample, and what extensions keep in their own blocks."""

from collections.abc import Iterator, Sequence

import numpy as np

from poireau.runtimes.python.heap.reader import Array, Reader, among, expand
from poireau.runtimes.python.heap.references import Contents, Shapes, Spans, is_alive
from poireau.target.memory import PAGE

# How a sample belongs to its object. The surest has the highest number.
LOOSELY, AS_TABLE, AS_BODY = 1, 2, 3
_LONGEST_PREFIX = 32  # what Python puts before an object in its block
_DEEPEST = 3
_LARGEST_POOLED = 512


class Samples:
    def __init__(self, blocks: Sequence[tuple[int, int]]) -> None:
        """Takes addresses and sizes, in order. The arrays begin with an empty block at zero."""
        self.starts, self.sizes = np.array([(0, 0), *blocks], np.int64).T.copy()
        self.owners = np.zeros(len(self.starts), np.int64)  # the addresses of objects
        self.how = np.zeros(len(self.starts), np.uint8)

    def containing(self, addresses: Array) -> tuple[Array, Array]:
        """The indexes of the addresses that lie in samples, and of those samples."""
        at = (np.searchsorted(self.starts, addresses, "right") - 1).clip(min=0)
        offsets = addresses - self.starts[at]
        which = np.flatnonzero((offsets >= 0) & (offsets < self.sizes[at]))
        return which, at[which]

    def give(self, samples: Array, owners: Array, how: int) -> None:
        is_surer = self.how[samples] <= how
        samples, owners = samples[is_surer][::-1], owners[is_surer][::-1]  # so the first wins
        self.owners[samples], self.how[samples] = owners, how

    def note(self, contents: Contents) -> None:
        for span in contents.spans:
            if span.outside is not None:
                which, at = self.containing(span.starts)
                self.give(at, contents.addresses[span.owners[which]], AS_TABLE)
        which, at = self.containing(contents.addresses)
        is_first = contents.addresses[which] - self.starts[at] <= _LONGEST_PREFIX
        self.give(at[is_first], contents.addresses[which[is_first]], AS_BODY)


class Owned:
    """Follows the pointers of extension types into blocks whose size their allocator tells.

    Such a block may be a buffer that was never cleared, so what it points to is held only loosely.
    """

    def __init__(self, reader: Reader, shapes: Shapes, samples: Samples) -> None:
        self._reader, self._shapes, self._samples = reader, shapes, samples
        self._pool = 4096 if shapes.layout.minor < 10 else 16384
        self._allowance = 2 * len(reader.pages) * PAGE
        self._large: set[int] = set()
        self._next: list[Array] = []

    def note(self, owners: Array, words: Array) -> None:
        """Takes what was read from the spans."""
        which = np.flatnonzero((words % 16 == 0) & (words > PAGE))
        which = which[among(words[which] // PAGE, self._reader.pages)[0]]
        self._next.append(np.stack([owners[which], words[which]]))

    def _sizes(self, at: Array) -> Array:
        """Zero for an object, and for what is not the start of a block of Python's or glibc's."""
        reader, types = self._reader, self._shapes.classes.addresses
        header, count, kind, *later = reader.fields(at, -8, 0, 8, 16, 24)
        pool = at - at % self._pool
        size_class, last = reader.fields(pool, 32, 40) >> 32
        pooled = 16 * (size_class + 1)
        is_pooled = (last + pooled == self._pool) & (pooled > 0) & (pooled <= _LARGEST_POOLED)
        pooled *= (at - pool - 48) % pooled.clip(min=16) == 0
        chunk = np.where((header >= 32) & (header < self._allowance), header & ~7, 0)
        is_mapped = (header & 2 != 0) & (at % PAGE == 16) & (chunk % PAGE == 0)
        follower = reader.words((at + chunk - 8) * (chunk > 0))
        is_chunk = is_mapped | ((follower & 1 != 0) & (follower > 32) & (follower < 2**36))
        sizes = np.where(is_pooled, pooled, (chunk - 16 + 8 * ~is_mapped) * is_chunk)
        which, samples = self._samples.containing(at)
        sizes[which] = self._samples.sizes[samples] * (self._samples.starts[samples] == at[which])
        # A pointer to the start of a collected object's block is a link of some list.
        for first, second in ((count, kind), later):
            sizes[is_alive(first) & among(second, types)[0]] = 0
        return np.asarray(sizes.clip(min=0))

    def spans(self, contents: Contents) -> Iterator[Spans]:
        """The caller gives the words of each to note() before it takes the next."""
        first, end = (
            each[contents.types] for each in (self._shapes.kind_size, self._shapes.native_size)
        )
        which = np.flatnonzero(end > first)
        owners, at = expand(contents.addresses[which] + first[which], (end - first)[which] // 8, 8)
        self._next, seen = [], np.zeros(0, np.int64)
        self.note(which[owners], self._reader.words(at))
        for _ in range(_DEEPEST):
            owners, at = np.concatenate(self._next or [np.zeros((2, 0), np.int64)], axis=1)
            at, firsts = np.unique(at, return_index=True)
            is_new = ~np.isin(at, seen)
            owners, at, self._next = owners[firsts][is_new], at[is_new], []
            if not len(at):
                return
            which, samples = self._samples.containing(at)
            is_near = at[which] - self._samples.starts[samples] <= 64  # it may have been aligned
            self._samples.give(
                samples[is_near], contents.addresses[owners[which[is_near]]], LOOSELY
            )
            seen, sizes = np.concatenate([seen, at]), self._sizes(at)
            for n in np.flatnonzero(sizes > PAGE).tolist():  # many objects may share one
                sizes[n] *= int(at[n]) not in self._large
                self._large.add(int(at[n]))
            sizes *= np.cumsum(sizes) <= self._allowance
            self._allowance -= int(sizes.sum())
            yield Spans(owners, at, sizes // 8)
