"""A ledger's stacks and modules. They never change once written, so each is read once."""

from poireau.model.events import Module
from poireau.model.stacks import GENERATED, NO_STACK, Frame, Stack, StackTable
from poireau.sources.ledger.decoder import Read
from poireau.sources.ledger.version1 import layout
from poireau.units import GIB

MAX_MODULES = 65535  # as many as there are ids
MAX_DISTINCT_FRAMES = 1_000_000
MAX_FRAMES = 20_000_000
_NEARBY = 32768
_COST_OF_A_STACK = 16  # in frames


class LedgerStacks:
    def __init__(self, read: Read, table: StackTable) -> None:
        self._read = read
        self._table = table
        self._new_modules: list[Module] = []
        self._modules: dict[int, Module] = {}
        self._search_left = 2 * GIB + MAX_MODULES * _NEARBY
        self._frames: dict[int, Frame] = {}
        self._stacks: dict[int, Stack] = {0: NO_STACK}
        self._frames_left = MAX_FRAMES
        self.damaged = 0

    def add_module(self, identifier: int, offset: int) -> None:
        is_wanted = identifier not in self._modules and len(self._modules) < MAX_MODULES
        if is_wanted and (module := layout.module(self._read, offset)):
            self._modules[identifier] = module
            self._new_modules.append(module)

    def take_modules(self) -> list[Module]:
        modules, self._new_modules = self._new_modules, []
        return modules

    def _search(self, identifier: int, stack_offset: int) -> None:
        """A module is written just after the first stack that needs it, which may be another."""
        for start, end in ((stack_offset, stack_offset + _NEARBY), (layout.RECORDS_OFFSET, GIB)):
            if identifier in self._modules or self._search_left < end - start:
                return
            self._search_left -= end - start
            for kind, offset, words in layout.records(self._read, end, start):
                if kind == layout.MODULE:
                    self.add_module(words[0] & layout.LOW, offset)

    def _frame(self, word: int, stack_offset: int) -> Frame:
        identifier, returns_to = divmod(word, 2**48)
        if not identifier:
            return GENERATED
        self._search(identifier, stack_offset)
        if len(self._frames) >= MAX_DISTINCT_FRAMES:
            return Frame()
        module = self._modules.get(identifier)
        path, build_id = module[:2] if module else (None, None)
        frame = Frame(module=path, build_id=build_id, address=max(returns_to - 1, 0))
        return self._frames.setdefault(word, frame)

    def at(self, place: int) -> Stack:
        """The stack whose offset is the low half of this word."""
        offset = place & layout.LOW
        if known := self._stacks.get(offset):
            return known
        if self._frames_left <= 0:
            self.damaged += 1
            return NO_STACK
        record = layout.stack(self._read, offset)
        self.damaged += not record
        words, cut = record or ((), False)
        self._frames_left -= len(words) + _COST_OF_A_STACK
        frames = tuple(self._frames.get(word) or self._frame(word, offset) for word in words)
        return self._stacks.setdefault(offset, self._table.get(frames, cut))
