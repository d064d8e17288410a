"""The Java virtual machine."""

import re
from typing import ClassVar

from poireau.messages import PoireauError
from poireau.model.breakdown import Category
from poireau.model.heaps import Heap
from poireau.model.stacks import Frame, Frames
from poireau.runtimes.base import Author, Runtime
from poireau.runtimes.java import attach
from poireau.target import library, procfs
from poireau.target.components import Plumbing
from poireau.target.elf import Elf
from poireau.target.memory import Region
from poireau.target.tally import Tally
from poireau.units import GIB

JAVA_HEAP = "the Java heap"
_COMPRESSED_POINTERS = 32 * GIB
_STANDARD_CLASS = re.compile(r"(?:java|javax|jdk|sun|com\.sun|kotlin|scala)\.")
# A jar may have them under a prefix of its own.
_PACKAGE_CLASS = re.compile(
    r"\b(?:jakarta|javax|io\.(?:netty|grpc|vertx)|com\.(?:google|fasterxml|github)"
    r"|org\.(?:apache|eclipse|springframework|hibernate|rocksdb|xerial|lwjgl))\."
)
_FREES_ITS_BUFFERS = re.compile(r"io\.netty\.|sun\.nio\.ch\.Util\.")


class Java(Runtime):
    name = language = "java"
    symbols = ("JNI_CreateJavaVM",)
    files = r"libjvm\.so"
    script_suffixes = "jar"
    plumbing = Plumbing(
        wrappers=r"os::(?:m|re)alloc|(?:Rea|A)llocateHeap",
        pools=r"io\.netty\.buffer\.(?:Pool(?:Arena|edByteBufAllocator)|Adaptive\w+Allocator)",
    )
    settings: ClassVar = {"JAVA_TOOL_OPTIONS": "-agentpath:{}"}
    option_lists = ("JAVA_TOOL_OPTIONS",)
    option_variables = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
    # HotSpot refuses to archive classes with an agent loaded, or would warn of the agent's class.
    conflicts = (
        r"-Xshare:dump|-XX:(?:ArchiveClassesAtExit|\+AutoCreateSharedArchive"
        r"|\+RecordDynamicDumpInfo|AOTCacheOutput|AOTMode=(?:record|create))"
    )
    helper = "libpoireau-java.so"
    remark = (
        "this gives Java's heap, and its lines for native memory. POIREAU_COLLECTED_HEAP=0 leaves "
        "the heap's one sampler to another profiler. "
        "A JVM will not start if the agent's file is missing, or if it is to dump a CDS archive."
    )
    gain = "Java's heap and lines"
    proofs = (r"libpoireau-java\.so",)
    language_number = 2
    runs_as_generated_code = True
    heaps = (
        Heap(
            "java",
            3,
            "Java heap",
            " in the Java heap",
            ("mappings", JAVA_HEAP),
            has_addresses=False,
            is_collected=True,
            has_own_limit=True,
            holder_command="poireau why {} --pause",
            seconds_to_hold=4.5e-7,  # see `./make.sh bench pause`
        ),
    )
    collector_work = (
        r"\b(?:G1|PS[A-Z]|Z[A-Z][a-z]|Shenandoah|HeapRegion|OtherRegionsTable|nmethod::)"
        r"|^metaspace::"
    )
    regions: ClassVar = {
        JAVA_HEAP: "`jcmd PID GC.class_histogram` lists what it holds, and -Xmx caps it."
    }
    hides_pointers = "the JVM, which compresses and moves pointers,"

    def is_in(self, elf: Elf) -> bool:
        """The `java` program loads the JVM only once it runs."""
        return super().is_in(elf) or elf.mentions("JLI_Launch")

    def check_helper(self, path: str) -> None:
        if set(path) & set("='\""):
            raise PoireauError(
                f"a JVM cannot load {path}, because of an = or a quote. Install Poireau elsewhere."
            )

    def author(self, frame: Frame) -> Author:
        """A frame names only the last part of its file, so the class's package has to tell."""
        if frame.name.startswith("["):  # a gap, or a method without a name
            return Author.LAUNCHER
        if _STANDARD_CLASS.match(frame.name):
            return Author.STANDARD
        return Author.PACKAGE if _PACKAGE_CLASS.search(frame.name) else Author.USER

    def holder_name(self, answer: str) -> str:
        """The last field of a path; if that is a library's, after the last of the user's own."""
        *others, last = fields = answer.split(" > ")
        own = [each for each in fields if self.author(Frame(each)) == Author.USER]
        return f"{own[-1]} > {last}" if others and own and own[-1] != last else last

    def step_for_holder(self, name: str) -> str:
        if name.startswith("thread "):
            return f"Bound or expire what {name} keeps, in a local or a ThreadLocal."
        return super().step_for_holder(name)

    def maps_its_heap(self, frames: Frames) -> bool:
        """Of what HotSpot maps for itself, only the space for classes can leak."""
        return not any("metaspace" in frame.name.lower() for frame in frames)

    def is_freed_by_collector(self, frames: Frames) -> bool:
        names = [frame.name for frame in frames]
        is_buffer = "java.nio.DirectByteBuffer.<init>" in names
        return is_buffer and not any(map(_FREES_ITS_BUFFERS.match, names))

    def load_agent(self, pid: int) -> str | None:
        if any(str(self.helper) in mapping.path for mapping in procfs.mappings(pid)):
            return None
        try:
            attach.load_agent(pid, library.own_file(str(self.helper)))
        except PoireauError as error:
            return f"the agent for the Java heap was not loaded, since {error}"
        return "loaded the agent for the Java heap"

    def category_of_file(self, region: Region) -> Category | None:
        is_zgc = region.path.startswith("/memfd:java_heap")
        return ("mappings", JAVA_HEAP) if is_zgc else None

    def claim(self, tally: Tally, region: Region) -> None:
        if GIB // 16 < region.end <= _COMPRESSED_POINTERS:
            tally.claim_rest(region, ("mappings", JAVA_HEAP))
