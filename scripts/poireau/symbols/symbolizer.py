"""Names the frames of stacks, remembering each answer."""

import itertools
import os
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, ref

from poireau import runtimes
from poireau.model.events import Module
from poireau.model.process import Process
from poireau.model.stacks import GENERATED, Frame, Frames, Stack
from poireau.runtimes.base import Runtime
from poireau.symbols import advice, confined, locate, tools
from poireau.symbols.tools import Companions, Source
from poireau.target.elf import Elf, Symbols

_MOST_HELD = 400  # descriptors
_Key = tuple[str, str | None]  # path and build id


@dataclass
class _Module:
    binary: Elf | None = None
    view: locate.View = field(default_factory=locate.View)
    debug: Elf | None = None
    companions: Companions = field(default_factory=Companions)
    advice: str | None = None
    is_stripped: bool = False
    runtime: Runtime | None = None  # that made it, if it is generated code
    code_map: int | None = None
    searched: bool = False
    names: dict[int, Frames] = field(default_factory=dict)

    def close(self) -> None:
        for elf in (self.binary, self.debug, *self.companions):
            if elf:
                os.close(elf.descriptor)
        self.companions = Companions()
        if self.code_map is not None:
            os.close(self.code_map)
        self.binary, self.debug, self.code_map, self.searched = None, None, None, False


def symbol_at(symbols: Symbols, address: int) -> str | None:
    """Only a symbol whose size covers the address, or a stripped file would give wrong names."""
    end = bisect_right(symbols.functions, (address, 2**64))
    covering = [s for s in symbols.functions[max(end - 8, 0) : end] if address < s.address + s.size]
    names = [symbols.name(symbol) for symbol in covering if symbol.address == covering[-1].address]
    return min(filter(None, names), key=lambda name: (name[0] == "_", len(name)), default=None)


def _joined(chains: Iterable[Frames]) -> Frames:
    """A run of unnamed generated frames is one: its length varies with the compiler's tier."""
    frames: list[Frame] = []
    for chain in chains:
        if chain != (GENERATED,) or frames[-1:] != [GENERATED]:
            frames += chain
    return tuple(frames)


def _runtime_in(binary: Elf | None) -> str | None:
    if not binary:
        return None
    return next((runtime.name for runtime in runtimes.detect.in_file(binary.descriptor)), "")


class Symbolizer:
    def __init__(self, debug_directories: Sequence[str] = ()) -> None:
        self._directories = debug_directories
        self._modules: dict[_Key, _Module] = {}
        self._held: WeakKeyDictionary[Stack, Stack] = WeakKeyDictionary()
        self._makers: dict[_Key, ref[Process]] = {}  # of generated code
        self.unresolved: set[str] = set()

    def hold(self, process: Process, modules: Iterable[Module]) -> None:
        """Opens the files of new modules now: they may be out of reach once a process ends."""
        for module in modules:
            known = self._modules.setdefault((module.path, module.build_id), _Module())
            if module.path == GENERATED.module:
                self._makers[module.path, module.build_id] = ref(process)
                self._make_room()
                for runtime in runtimes.ALL:
                    known.runtime, known.code_map = (
                        runtime,
                        runtime.open_code_map(process, self._directories),
                    )
                    if known.code_map is not None:
                        break
            elif not known.binary:
                self._make_room()
                known.binary = locate.binary(process, module, self._directories)
                root = "" if process.is_over else f"/proc/{process.pid}/root"
                known.view = locate.View(root, process.source.owner)

    def drop_unused_code(self) -> None:
        """Forgets the generated code of processes that nothing refers to any more."""
        for key in [key for key, maker in self._makers.items() if not maker()]:
            del self._makers[key]
            self._modules.pop(key).close()

    def _make_room(self) -> None:
        held = [m for m in self._modules.values() if m.binary or m.debug or m.code_map]
        for module in held[: max(len(held) - _MOST_HELD, 0)]:
            module.close()

    def _search(self, key: _Key, module: _Module) -> None:
        module.searched = True
        if not (module.binary and module.binary.has_lines):
            module.debug = locate.debug_file(*key, module.binary, self._directories, module.view)
        if elf := module.debug or module.binary:
            module.is_stripped = not elf.has_lines and ".symtab" not in elf.sections
        if elf and elf.has_lines:
            module.companions = Companions(
                locate.split_debug_file(key[0], self._directories, module.view),
                locate.shared_debug_file(elf, self._directories, module.view),
            )

    def advice_for(self, frames: Iterable[Frame]) -> list[str]:
        """How to get names for the first of these frames that is in a stripped file."""
        for frame in frames:
            module = self._modules.get((frame.module or "", frame.build_id))
            if module and module.is_stripped and frame.module:
                module.advice = module.advice or advice.for_stripped(frame.module, frame.build_id)
                return [module.advice]
        return []

    def _look_up(self, key: _Key, addresses: list[int], deadline: float) -> dict[int, list[Source]]:
        module = self._modules.setdefault(key, _Module())
        if not module.searched:
            self._search(key, module)
        elf = module.debug or module.binary
        if not elf:
            if key[0].startswith("/"):
                self.unresolved.add(key[0])
            return {}
        lines = tools.sources(elf, module.companions, addresses, deadline) if elf.has_lines else {}
        found = {
            a: calls
            for a, calls in lines.items()
            if calls and calls[-1].function and any(call.line for call in calls)
        }
        if missing := [address for address in addresses if address not in found]:
            symbols = elf.symbols()
            found |= {a: [Source(symbol_at(symbols, a), None, None)] for a in missing}
        return found

    def _left_by_runtime(self, key: _Key, addresses: list[int]) -> list[int]:
        """Names what a runtime's own tables cover, and returns the rest."""
        module = self._modules[key]
        if not module.binary:
            return addresses
        shown = os.fsencode(key[0]).decode(errors="backslashreplace")
        for runtime in runtimes.detect.in_file(module.binary.descriptor):
            for address, frames in runtime.name_addresses(module.binary, shown, addresses).items():
                module.names[address] = tuple(
                    frame._replace(build_id=key[1], address=address) for frame in frames
                )
        return [address for address in addresses if address not in module.names]

    def _learn(self, frames: Iterable[Frame]) -> None:
        wanted: dict[_Key, list[int]] = defaultdict(list)
        for frame in frames:
            key = (frame.module or "", frame.build_id)
            module = self._modules.get(key)
            if not module or frame.address is None:
                continue
            # Generated code is collected, and its address may have a new name by now.
            if module.code_map or frame.address not in module.names:
                wanted[key].append(frame.address)
        for key in [key for key in wanted if key[0] == GENERATED.module]:
            module, addresses = self._modules[key], wanted.pop(key)
            named = {}
            if module.runtime and module.code_map:
                named = module.runtime.name_code(module.code_map, addresses)
            module.names |= {address: (named.get(address, GENERATED),) for address in addresses}
        wanted = {key: self._left_by_runtime(key, addresses) for key, addresses in wanted.items()}
        deadline = time.monotonic() + confined.SECONDS
        found = {key: self._look_up(key, addresses, deadline) for key, addresses in wanted.items()}
        calls = (call for module in found.values() for chain in module.values() for call in chain)
        names = tools.readable({call.function for call in calls if call.function})
        for (path, build_id), addresses in wanted.items():
            shown = os.fsencode(path).decode(errors="backslashreplace")
            runtime = _runtime_in(self._modules[path, build_id].binary)
            for address in addresses:
                chain = found[path, build_id].get(address) or [Source(None, None, None)]
                self._modules[path, build_id].names[address] = tuple(
                    Frame(
                        names.get(call.function or ""),
                        call.file and os.path.normpath(call.file),
                        call.line,
                        shown,
                        build_id,
                        address,
                        inlined=depth < len(chain),
                        runtime=runtime,
                    )
                    for depth, call in enumerate(chain, start=1)
                )

    def _named(self, frame: Frame) -> Frames:
        module = self._modules.get((frame.module or "", frame.build_id))
        if not module or frame.function or frame.address is None:
            return (frame,)
        return module.names.get(frame.address, (frame,))

    def __call__(self, stacks: Collection[Stack]) -> dict[Stack, Stack]:
        found = {stack: self._held.get(stack, stack) for stack in stacks}
        new = [stack for stack, named in found.items() if named is stack]
        frames = set(itertools.chain.from_iterable(stack.frames for stack in new))
        self._learn(frame for frame in frames if not frame.function)
        chains = {frame: self._named(frame) for frame in frames}
        has_generated = (GENERATED,) in chains.values()
        for stack in new:
            each = map(chains.__getitem__, stack.frames)
            named = _joined(each) if has_generated else tuple(itertools.chain.from_iterable(each))
            self._held[stack] = found[stack] = Stack(named, stack.cut)
        return found
