"""Go. Its runtime samples its own heap as we would, so a program needs no library to be read."""

import contextlib
import re
from collections.abc import Collection, Sequence
from typing import ClassVar

from poireau.model.process import Process
from poireau.model.profile import Site
from poireau.model.stacks import Frame, Frames, StackTable
from poireau.runtimes.base import Author, OwnProfile, Runtime
from poireau.runtimes.go import arenas, functions, reader, versions
from poireau.runtimes.go.goroutines import CREATED_BY
from poireau.runtimes.go.image import FileImage
from poireau.runtimes.go.program import Program
from poireau.runtimes.go.versions import UnreadableError
from poireau.target.components import Plumbing
from poireau.target.elf import Elf
from poireau.target.memory import Region
from poireau.target.tally import Tally

_OLD_ARENAS = range(0xC0 << 32, 0x100 << 32)  # on x86-64, for a release that we cannot read
_STANDARD_PACKAGE = re.compile(
    r"""(?x:archive|bufio|bytes|cmp|compress|container|context|crypto|database|debug|embed|encoding
    |errors|expvar|flag|fmt|go|hash|html|image|index|internal|io|iter|log|maps|math|mime|net|os|path
    |plugin|reflect|regexp|runtime|slices|sort|strconv|strings|sync|syscall|testing|text|time
    |unicode|unique|vendor|weak)(?:/|\.[^/]*$)"""
)
_INTO_C = "runtime.asmcgocall"
_SNAPSHOT = "`poireau PID` lists the code that holds it."


class Go(Runtime):
    name = "go"
    language = functions.LANGUAGE
    frames_need_settings = False
    package_files = r"@v\d"
    plumbing = Plumbing(wrappers=r"_cgo_\w+_Cfunc_", functions=r"runtime\.")
    heaps = (reader.OBJECTS, reader.GOROUTINES)
    keeps_own_profile = True
    regions: ClassVar = {
        arenas.HEAP[1]: f"It includes garbage, by default as much as is live. {_SNAPSHOT}",
        arenas.FREE[1]: "The runtime returns it over some minutes, or sooner under GOMEMLIMIT.",
        arenas.STACKS[1]: "`poireau PID` counts them by their `go` statements.",
    }

    def is_in(self, elf: Elf) -> bool:
        return versions.version_of(elf) is not None

    def open_profile(self, pid: int, stacks: StackTable) -> OwnProfile:
        return reader.Reader(Program(pid), stacks)

    def is_sampled(self, region: str, process: Process) -> bool:
        """Or else its reader has said why not."""
        return bool(reader.GOROUTINES.kind in process.heaps or process.blind_spots)

    def author(self, frame: Frame) -> Author:
        if frame.name.startswith(CREATED_BY):
            return Author.CREATOR
        if _STANDARD_PACKAGE.match(frame.name) or (frame.file or "").endswith("_cgo_gotypes.go"):
            return Author.STANDARD
        return super().author(frame)

    def name_addresses(self, elf: Elf, path: str, addresses: Collection[int]) -> dict[int, Frames]:
        """The runtime's frames stay native, so a stack with no others keeps its lead in C."""
        try:
            layout = versions.layout_of(versions.version_of(elf) or "")
            table = functions.Functions(FileImage(elf), layout, path)
            found = {address: table.frames(address) for address in addresses}
        except (UnreadableError, OSError):
            return {}
        return {
            address: tuple(
                frame._replace(language=None) if frame.name.startswith("runtime.") else frame
                for frame in frames
            )
            for address, frames in found.items()
            if frames
        }

    def maps_its_heap(self, frames: Frames) -> bool:
        """Under cgo it maps through libc, from a stack with no caller, which may be stripped."""
        is_alone = len(frames) == 1 and frames[0].runtime == self.name
        return is_alone or frames[0].function == "x_cgo_mmap"

    def notes_on(self, sites: Sequence[Site]) -> list[str]:
        notable = (site for n, site in enumerate(sites) if site.frames and (site.growing or not n))
        if all(site.frames[-1].function != _INTO_C for site in notable):
            return []
        return [
            f"A stack that ends at {_INTO_C} lacks its Go caller, which is found only on x86-64, "
            "and not after C has called back into Go."
        ]

    def claim_whole(self, tally: Tally) -> None:
        with (
            contextlib.suppress(UnreadableError, OSError),
            contextlib.closing(Program(tally.memory.pid)) as program,
        ):
            arenas.claim(tally, program)

    def claim(self, tally: Tally, region: Region) -> None:
        if region.start in _OLD_ARENAS:
            tally.claim_rest(region, arenas.HEAP)
