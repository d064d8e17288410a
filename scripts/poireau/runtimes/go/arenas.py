"""Names the resident pages of Go's heap from the runtime's own index of it.

The heap lies anywhere, in arenas of 64 MiB. A sparse table has a record for each, which holds the
span of each page, and a bit for each span that has objects.
"""

from collections.abc import Iterator
from itertools import groupby, permutations

from poireau.model.breakdown import Category
from poireau.runtimes.go.goroutines import Goroutines
from poireau.runtimes.go.program import Program
from poireau.runtimes.go.versions import UnreadableError
from poireau.target.memory import PAGE
from poireau.target.tally import Tally
from poireau.units import KIB, MIB

HEAP = ("mappings", "Go's heap")
FREE = ("mappings", "free in Go's heap")
STACKS = ("mappings", "goroutines' stacks")
RECORDS = ("mappings", "Go's own records")
_ARENA, _GO_PAGE, _ARENAS = 64 * MIB, 8 * KIB, 2**22
_PAGES = _ARENA // _GO_PAGE
_BEFORE_SPANS = (0, MIB + 16 * KIB, 2 * MIB)  # a bitmap: none, Go 1.20's and 1.21's, and 1.19's
_SLOTS = 179_999
_CHUNK, _MOST_CHUNKS = 256 * KIB, 2**18  # of memory that the runtime keeps for good


class Arenas:
    def __init__(self, program: Program, inside: int) -> None:
        """`inside` is an address that is known to be in the heap."""
        self._image = image = program.image
        self._zero = 0 if program.is_arm else _ARENAS // 2  # the index of address 0
        for table in map(image.word, program.variables("findObject")):
            record = image.word(table + 8 * (inside // _ARENA + self._zero))
            for before in _BEFORE_SPANS if table and record else ():
                self.span = image.word(record + before + inside % _ARENA // _GO_PAGE * 8)
                start, pages = image.words(self.span + 24, 2)
                if not start % _GO_PAGE and pages < 16 and 0 <= inside - start < pages * _GO_PAGE:
                    self.table, self._before = range(table, table + 8 * _ARENAS), before
                    return
        raise UnreadableError("its heap was not found")

    def __iter__(self) -> Iterator[tuple[int, range]]:
        """Each arena's address, and where its record lies."""
        flags = self._image.memory.page_flags(self.table.start, self.table.stop)
        for page in (self.table.start + n * PAGE for n, flag in enumerate(flags) if flag & 0xC0):
            words = self._image.words(page, PAGE // 8)
            first = (page - self.table.start) // 8 - self._zero
            for index, record in enumerate(words, first) if any(words) else ():
                if record and index >= 0:
                    yield index * _ARENA, range(record, record + self._before + 9 * _PAGES)

    def in_use(self, record: range) -> Iterator[tuple[int, int]]:
        """The offsets of each run of spans that have objects."""
        spans = self._image.words(record.start + self._before, _PAGES)
        bits = self._image.read(record.start + self._before + 8 * _PAGES, _PAGES // 8)
        page = start = 0
        for span, run in groupby(spans):
            end = page + len(list(run))
            is_used = bool(bits[page // 8] >> page % 8 & 1)
            if not (page or is_used) and span:  # it may have begun in the arena before
                is_used = self._image.word(span + 24) % _ARENA > 0
            if not is_used:
                if start < page:
                    yield start * _GO_PAGE, page * _GO_PAGE
                start = end
            page = end
        if start < page:
            yield start * _GO_PAGE, page * _GO_PAGE


def _chunks(program: Program, inside: int) -> list[int]:
    """Each begins with the address of the next. The right list has one that holds `inside`."""
    for head in program.variables("persistentalloc1"):
        found: dict[int, None] = {}
        chunk = program.image.word(head)
        while chunk and not chunk % PAGE and chunk not in found and len(found) < _MOST_CHUNKS:
            found[chunk] = None
            chunk = program.image.word(chunk)
        if not chunk and any(0 <= inside - start < _CHUNK for start in found):
            return list(found)
    return []


def _hash_table(program: Program) -> int | None:
    """Of the heap profile. The right one has the latest bucket where its hash says."""
    words = [program.image.word(address) for address in program.variables("stkbucket")]
    for table, bucket in permutations(filter(None, words[:32]), 2):
        if program.image.word(table + program.image.word(bucket + 24) % _SLOTS * 8) == bucket:
            return table
    return None


def _claim(tally: Tally, start: int, end: int, category: Category) -> None:
    tally.check_time()
    tally.claim(start + -start % PAGE, end + -end % PAGE, category)


def claim(tally: Tally, program: Program) -> None:
    goroutines = Goroutines(program)
    arenas = Arenas(program, goroutines.first)
    for address, record in arenas:
        for start, end in arenas.in_use(record):
            _claim(tally, address + start, address + end, HEAP)
        _claim(tally, address, address + _ARENA, FREE)
        _claim(tally, record.start, record.stop, RECORDS)
    # Stacks lie in spans that have no objects, and are smaller than a page.
    groups = goroutines.groups()
    stacks = sum(group.weight * (one.top - one.bottom) for group in groups for one in group.members)
    tally.move(stacks, FREE, STACKS)
    _claim(tally, arenas.table.start, arenas.table.stop, RECORDS)
    if table := _hash_table(program):
        _claim(tally, table, table + 8 * _SLOTS, RECORDS)
    for chunk in _chunks(program, arenas.span):
        _claim(tally, chunk, chunk + _CHUNK, RECORDS)
