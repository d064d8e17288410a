"""runtime.MemProfileRate: the mean number of bytes between samples, or 0 for none."""

from contextlib import closing

from poireau.messages import PoireauError
from poireau.runtimes.go.program import Program
from poireau.runtimes.go.versions import UnreadableError
from poireau.target.memory import RawMemory

DEFAULT = 512 * 1024
_LARGEST = 2**40


class Rate:
    def __init__(self, program: Program) -> None:
        self._program, self._image = program, program.image
        used = [address for address in program.variables("profilealloc") if not address % 8]
        found = [
            address
            for address in used
            if address in program.functions.module.initialised
            and program.image.in_file(address, 8) == DEFAULT.to_bytes(8, "little")
        ]
        # Only then may it be written. Go 1.19 sets the word as it starts, so the file has 0.
        self.is_certain = len(found) == 1
        if not found:
            others = set(program.variables("mallocgc")) & set(program.variables("parsedebugvars"))
            found = [address for address in used if address in others]
        if len(found) != 1:
            raise UnreadableError("its sampling rate was not found")
        self.address = found[0]
        # The linker turns sampling off if nothing in the program could read the profile.
        self.is_off_by_linker = not any(map(program.entry, ("MemProfile", "memProfileInternal")))

    def read(self) -> int:
        if (rate := self._image.word(self.address)) > _LARGEST:
            raise UnreadableError("its sampling rate makes no sense")
        return rate

    def write(self, rate: int) -> None:
        if not self.is_certain:
            raise ValueError("a word that may not be the rate is never written")
        with closing(RawMemory(self._image.memory.pid, writable=True)) as memory:
            self._program.check_alive()  # so it is still the program that was examined
            if not memory.write(self.address, rate.to_bytes(8, "little")):
                raise PoireauError("the system forbids writing to that process. Nothing changed.")
