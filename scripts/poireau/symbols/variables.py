"""Names the global variables of a running process."""

import contextlib
import os
from collections.abc import Collection, Sequence

from poireau.symbols import locate, tools
from poireau.symbols.symbolizer import symbol_at
from poireau.target import library, procfs
from poireau.target.elf import Elf
from poireau.target.memory import PAGE
from poireau.target.rights import Owner


def names(
    pid: int,
    owner: Owner | None,
    module: procfs.Mapping,
    addresses: Collection[int],
    directories: Sequence[str],
) -> dict[int, str]:
    """`module` is a file's first mapping. An address with no symbol is named by its offset."""
    path, bias = module.path.removesuffix(procfs.DELETED), module.start
    found: dict[int, str | None] = {}
    with contextlib.ExitStack() as files:
        if (descriptor := library.open_mapped(pid, module)) is not None:
            files.callback(os.close, descriptor)
            elf = Elf(descriptor)
            bias -= elf.loaded_range.start // PAGE * PAGE
            view = locate.View(f"/proc/{pid}/root", owner)
            if ".symtab" not in elf.sections and (
                debug := locate.debug_file(path, elf.build_id, elf, directories, view)
            ):
                files.callback(os.close, debug.descriptor)
                elf = debug
            symbols = elf.symbols(variables=True)
            found = {address: symbol_at(symbols, address - bias) for address in addresses}
    readable = tools.readable({name for name in found.values() if name})
    file = os.path.basename(path)
    return {a: readable.get(found.get(a) or "") or f"{file}+{a - bias:#x}" for a in addresses}
