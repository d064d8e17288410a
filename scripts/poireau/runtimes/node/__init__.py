"""Node, and V8 within it."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import ClassVar

from poireau.model.heaps import Heap
from poireau.model.process import Process
from poireau.model.stacks import Frame, Frames
from poireau.runtimes.base import Runtime
from poireau.runtimes.node import perf_map
from poireau.target.components import Plumbing
from poireau.target.elf import Elf
from poireau.target.memory import Region
from poireau.target.tally import Tally
from poireau.units import GIB

V8_HEAP, WEBASSEMBLY = "V8's heap", "WebAssembly memory"
_MAPS_HEAP = re.compile(r"v8::internal::(?:MemoryAllocator|CodeRange|\w*Space)::")
_MAKES_BUFFER = re.compile(r"v8::internal::(?:BackingStore|JSArrayBuffer)::|v8::ArrayBuffer::New")


class Node(Runtime):
    name, language = "node", "javascript"
    files = r"node(?:js)?|libnode\.so[.\d]*"
    script_suffixes = "[cm]?js"
    plumbing = Plumbing(
        wrappers=r"v8::(?:internal::|ArrayBuffer::New)|Builtins_|node::\w*Allocator::",
        functions=r"(?:[\w:<>,*& ]*?[ *&])?<?(?:v8|node)::|napi_",
    )
    settings: ClassVar = {"NODE_OPTIONS": "--require={}"}
    option_lists = ("NODE_OPTIONS",)
    option_variables = option_lists
    conflicts = r"--(?:experimental.)?permission"  # it would forbid reading the helper
    helper = Path(__file__).resolve().with_name("preload.cjs")
    built_settings: ClassVar = {"POIREAU_NODE_ADDON": "libpoireau-v8.so"}
    remark = (
        "this gives JavaScript's heap, and its functions for Buffers and native memory. "
        "POIREAU_COLLECTED_HEAP=0 leaves the heap's one sampler to another profiler. "
        "Node will not start if preload.cjs is missing, or if --permission forbids reading it."
    )
    gain = "JavaScript's heap and functions"
    proofs = (r"libpoireau-v8\.so",)
    language_number = 5
    heaps = (
        Heap(
            "javascript",
            4,
            "JavaScript heap",
            " in the JavaScript heap",
            ("mappings", V8_HEAP),
            has_addresses=False,
            is_collected=True,
            has_own_limit=True,
        ),
    )
    collector_work = (
        r"v8::internal::(?:Scaveng|StringTable|MarkCompact|Sweeper|MemoryAllocator|\w*Space::)"
    )
    own_work = r"v8::internal::SamplingHeapProfiler::"
    runs_as_generated_code = hides_inlined_callees = has_extensions = frees_some_young = True
    package_files, standard_files = r"/node_modules/", r"^node:"
    regions: ClassVar = {
        V8_HEAP: "Take a heap snapshot (node --heapsnapshot-signal), or cap it with "
        "--max-old-space-size.",
        WEBASSEMBLY: "It never shrinks. Look for instances that are kept, or for a leak inside "
        "the module.",
    }
    hides_pointers = "V8, which tags and moves pointers,"

    def is_in(self, elf: Elf) -> bool:
        """The `node` program may only call libnode, but it is no addon either."""
        return elf.exports("_ZN2v87Isolate10GetCurrentEv") or elf.mentions("_ZN4node5StartEiPPc")

    def maps_its_heap(self, frames: Frames) -> bool:
        names = [frame.name for frame in frames if not frame.language]
        return any(map(_MAPS_HEAP.match, names))

    def is_freed_by_collector(self, frames: Frames) -> bool:
        return any(_MAKES_BUFFER.match(frame.name) for frame in frames)

    def open_code_map(self, process: Process, directories: Sequence[str]) -> int | None:
        """Only the settings of older releases make one."""
        return perf_map.find(process, directories)

    def name_code(self, code_map: int, addresses: Collection[int]) -> dict[int, Frame]:
        return perf_map.names(code_map, addresses)

    def claim(self, tally: Tally, region: Region) -> None:
        """V8 keeps its mappings out of forks. For WebAssembly it checks no bounds, and instead
        reserves all that a 32-bit address and offset can reach."""
        if "dc" in region.flags:
            after = tally.memory.overlapping(region.end, region.end + 1)
            is_fenced = any(r.access == "---p" and r.end - region.start >= 8 * GIB for r in after)
            tally.claim_rest(region, ("mappings", WEBASSEMBLY if is_fenced else V8_HEAP))
