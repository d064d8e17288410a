"""A running Go program: its functions, and the way to its runtime's variables."""

import os
from contextlib import ExitStack, closing

from poireau.runtimes.go import operands, versions
from poireau.runtimes.go.functions import Functions
from poireau.runtimes.go.image import Image
from poireau.runtimes.go.versions import UnreadableError
from poireau.system import files
from poireau.target import procfs
from poireau.target.elf import Elf
from poireau.target.memory import ProcessMemory, has_pagemap

_FUNCTIONS = """main allgadd stkbucket gcMarkTermination profilealloc mallocgc parsedebugvars
    MemProfile memProfileInternal findObject persistentalloc1""".split()  # noqa: SIM905


class Program:
    def __init__(self, pid: int, path: str | None = None) -> None:
        """Raises OSError if it is gone or not ours to read, and else UnreadableError."""
        self.pid = pid
        path = path or f"/proc/{procfs.live_thread(pid)}/exe"
        if not has_pagemap():
            raise UnreadableError("this kernel or sandbox has no /proc/PID/pagemap")
        with ExitStack() as held:
            memory = held.enter_context(closing(ProcessMemory(pid)))
            elf = Elf(files.open_regular(path))
            held.callback(os.close, elf.descriptor)
            if not (version := versions.version_of(elf)):
                raise UnreadableError("its program was not built by Go")
            self.version, self.layout = version, versions.layout_of(version)
            self.image = Image(memory, elf)
            name = self.image.path.removesuffix(procfs.DELETED)
            self.functions = Functions(self.image, self.layout, name)
            self._code = self.functions.code(*(f"runtime.{name}" for name in _FUNCTIONS))
            self.close = held.pop_all().close

    @property
    def is_arm(self) -> bool:
        return self.functions.step == 4

    def entry(self, function: str) -> int | None:
        """None if the linker left that function of the runtime out."""
        code = self._code.get(f"runtime.{function}")
        return code[0] if code else None

    def variables(self, function: str) -> list[int]:
        """Addresses that a function of the runtime may use, in its order."""
        address, code = self._code.get(f"runtime.{function}", (0, b""))
        named = (operands.arm64 if self.is_arm else operands.x86_64)(address, code)
        return [at for at in dict.fromkeys(named) if at in self.functions.module.variables]

    def check_alive(self) -> None:
        """Raises ProcessLookupError if what was just read may be zeroes for want of a process."""
        if not self.image.memory.fill(self.functions.module.address, memoryview(bytearray(8))):
            raise ProcessLookupError
