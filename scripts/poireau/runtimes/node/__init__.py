"""Node, and V8 within it."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import ClassVar

from poireau.model.process import Process
from poireau.model.stacks import Frame
from poireau.runtimes.base import Runtime
from poireau.runtimes.node import perf_map
from poireau.target.components import Plumbing
from poireau.target.elf import Elf
from poireau.target.memory import Region
from poireau.target.tally import Tally
from poireau.units import GIB

V8_HEAP, WEBASSEMBLY = "V8's heap", "WebAssembly memory"


class Node(Runtime):
    name, language = "node", "javascript"
    files = r"node(?:js)?|libnode\.so[.\d]*"
    plumbing = Plumbing(
        wrappers=r"v8::(?:internal::|ArrayBuffer::New)|Builtins_|node::\w*Allocator::",
        functions=r"(?:[\w:<>,*& ]*?[ *&])?<?(?:v8|node)::|napi_",
    )
    settings: ClassVar = {
        "NODE_OPTIONS": "--perf-basic-prof-only-functions --interpreted-frames-native-stack "
        "--require={}"
    }
    option_lists = ("NODE_OPTIONS",)
    # Users' environment files name this path, so it cannot move.
    helper = Path(__file__).resolve().parents[2] / "session/node.cjs"
    preload = "libpoireau-node.so"
    remark = (
        "this gives JavaScript's functions for Buffers and native memory; the JavaScript heap is "
        "not seen. Node will write their names to /tmp/perf-PID.map, and never shorten or remove "
        "it. It will not start if it cannot write there, or if node.cjs is missing. "
        "NODE_OPTIONS has spaces, so in a shell: (IFS=$'\\n'; env $(poireau env node) ...)"
    )
    gain = "JavaScript's functions"
    proofs = ("--perf.basic.prof", "--interpreted.frames.native.stack")
    runs_as_generated_code = hides_inlined_callees = has_extensions = True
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

    def open_code_map(self, process: Process, directories: Sequence[str]) -> int | None:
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
