"""A ledger's stacks, and what they name. Cells are reused, so each is known by its generation."""

import os
import struct
from itertools import count

from poireau import runtimes
from poireau.model.events import Module
from poireau.model.stacks import GAP, GENERATED, NO_STACK, Frame, Stack, StackTable
from poireau.sources.ledger.decoder import Read
from poireau.sources.ledger.version2 import layout

MAX_FRAMES = 20_000_000  # for one reading
MAX_DISTINCT_FRAMES = 1_000_000
MAX_NAMES = 100_000
_COST_OF_A_STACK = 16  # in frames
_DEEPEST = 256
_CUT = 1 << 16
_FRAME_BITS = 40
_MODULE = struct.Struct("<3Q2I32s")
_FUNCTION = struct.Struct("<2QI2H")
_LANGUAGES = {each.language_number: each.language for each in runtimes.ALL}
_LONGEST_PATH = 4096
_GAP = 1
_ledgers = count()


class LedgerStacks:
    def __init__(self, read: Read, table: StackTable) -> None:
        self._read = read
        self._table = table
        self._new_modules: list[Module] = []
        self._generated: Module | None = None
        self._names: dict[int, tuple[int, Module | Frame]] = {}  # by cell, with its generation
        self._frames: dict[int, Frame] = {}  # these two are by a frame's word
        self._generations: dict[int, int] = {}
        self._stacks: dict[int, tuple[int, Stack]] = {0: (0, NO_STACK)}  # by cell, with a reference
        self._frames_left = MAX_FRAMES
        self.damaged = 0

    def begin_reading(self) -> None:
        self._frames_left = MAX_FRAMES

    def take_modules(self) -> list[Module]:
        modules, self._new_modules = self._new_modules, []
        return modules

    def at(self, place: int) -> Stack | None:
        """None for one that has given way to another, or is damaged."""
        reference, cell = place % 2**layout.REFERENCE_BITS, place % 2**layout.CELL_BITS
        known = self._stacks.get(cell)
        if known and known[0] == reference:
            return known[1]
        if self._frames_left <= 0:
            self.damaged += 1
            return NO_STACK
        if stack := self._read_stack(cell * layout.CELL, reference >> layout.CELL_BITS):
            self._stacks[cell] = reference, stack
        return stack

    def _read_stack(self, offset: int, generation: int) -> Stack | None:
        self._frames_left -= _COST_OF_A_STACK
        size = layout.STACK_HEAD.size + 8 * _DEEPEST
        data = self._read(offset, size).ljust(size)
        tag, found, check = struct.unpack_from("<3Q", data)
        depth = tag % _CUT
        if tag >> 32 != layout.STACK or found != generation or depth > _DEEPEST:
            return None
        self._frames_left -= depth
        words = struct.unpack_from(f"<{depth}Q", data, layout.STACK_HEAD.size)
        if not self._adds_up(words, check - generation):
            # What is remembered of its names may be from before their cells were reused.
            self._frames_left -= depth * _COST_OF_A_STACK
            for cell in {word >> _FRAME_BITS for word in words}:
                self._read_name(cell)
            for word in words:
                self._learn(word)
            if not self._adds_up(words, check - generation):
                return None
        return self._table.get(tuple(map(self._frames.__getitem__, words)), bool(tag & _CUT))

    def _adds_up(self, words: layout.Words, check: int) -> bool:
        if len(self._frames) > MAX_DISTINCT_FRAMES or len(self._names) > MAX_NAMES:
            self._frames, self._generations, self._names = {}, {}, {}
            self._frames_left -= MAX_FRAMES // 2  # so a hostile ledger cannot do this for long
        try:
            generations = sum(map(self._generations.__getitem__, words))
        except KeyError:
            for word in set(words).difference(self._frames):
                self._learn(word)
            generations = sum(map(self._generations.__getitem__, words))
        return (sum(words) + generations - check) % 2**64 == 0

    def _learn(self, word: int) -> None:
        cell, within = divmod(word, 2**_FRAME_BITS)
        generation, frame = 0, GAP if word == _GAP else GENERATED
        if known := self._names.get(cell) or self._read_name(cell):
            generation, name = known
            if isinstance(name, Frame):
                frame = name._replace(line=within or None)
            else:
                frame = Frame(module=name.path, build_id=name.build_id, address=max(within - 1, 0))
        elif word > _GAP and cell * layout.CELL < layout.RECORDS_OFFSET:
            frame = self._in_no_module(word - 1)
        self._generations[word], self._frames[word] = generation, frame

    def _in_no_module(self, address: int) -> Frame:
        """Such an address means something in this process alone, so each has a build of its own."""
        if not self._generated:
            self._generated = Module(GENERATED.name, str(next(_ledgers)), 0)
            self._new_modules.append(self._generated)
        return GENERATED._replace(build_id=self._generated.build_id, address=address)

    def _read_name(self, cell: int) -> tuple[int, Module | Frame] | None:
        offset = cell * layout.CELL
        if offset < layout.RECORDS_OFFSET:
            return None
        self._frames_left -= _COST_OF_A_STACK
        data = self._read(offset, _MODULE.size + _LONGEST_PATH).ljust(_MODULE.size)
        tag, generation = struct.unpack_from("<2Q", data)
        if tag >> 32 not in (layout.MODULE, layout.FUNCTION):
            return None
        name = _module(data) if tag >> 32 == layout.MODULE else _function(data)
        if self._names.get(cell) != (generation, name):
            self._names[cell] = generation, name
            if isinstance(name, Module):
                self._new_modules.append(name)
        return generation, name


def _module(data: bytes) -> Module:
    load_address, id_length, path_length, build_id = _MODULE.unpack_from(data)[2:]
    path = data[_MODULE.size :][:path_length].partition(b"\0")[0]
    return Module(os.fsdecode(path), build_id[:id_length].hex() or None, load_address)


def _function(data: bytes) -> Frame:
    language, name_length, file_length = _FUNCTION.unpack_from(data)[2:]
    text = data[_FUNCTION.size :]
    name = text[:name_length].decode(errors="backslashreplace")
    file = text[name_length:][:file_length].decode(errors="backslashreplace")
    if name == GAP.function:
        return GAP
    return Frame(name or "[unknown]", file or None, language=_LANGUAGES.get(language) or "unknown")
