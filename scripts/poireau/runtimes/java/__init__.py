"""The Java virtual machine."""

import re
from typing import ClassVar

from poireau.messages import PoireauError
from poireau.model.breakdown import Category
from poireau.model.stacks import Frame
from poireau.runtimes.base import Author, Runtime
from poireau.target.components import Plumbing
from poireau.target.memory import Region
from poireau.target.tally import Tally
from poireau.units import GIB

JAVA_HEAP = "the Java heap"
_COMPRESSED_POINTERS = 32 * GIB
_STANDARD_CLASS = re.compile(r"(?:java|javax|jdk|sun|com\.sun|kotlin|scala)\.")
_PACKAGE_CLASS = re.compile(
    r"(?:jakarta|io\.(?:netty|grpc|vertx)|com\.(?:google|fasterxml|github)"
    r"|org\.(?:apache|eclipse|springframework|hibernate|rocksdb|xerial|lwjgl))\."
)


class Java(Runtime):
    name = language = "java"
    symbols = ("JNI_CreateJavaVM",)
    files = r"libjvm\.so"
    plumbing = Plumbing(wrappers=r"os::(?:m|re)alloc|(?:Rea|A)llocateHeap")
    settings: ClassVar = {"JAVA_TOOL_OPTIONS": "-agentpath:{}"}
    option_lists = ("JAVA_TOOL_OPTIONS",)
    helper = "libpoireau-java.so"
    remark = (
        "this gives Java's lines for the JVM's native memory; the Java heap is not seen. "
        "A JVM will not start if the agent's file is missing."
    )
    gain = "Java's methods and lines"
    proofs = (r"libpoireau-java\.so",)
    language_number = 2
    runs_as_generated_code = True
    regions: ClassVar = {
        JAVA_HEAP: "`jcmd PID GC.class_histogram` lists what it holds, and -Xmx caps it."
    }
    hides_pointers = "the JVM, which compresses and moves pointers,"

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
        return Author.PACKAGE if _PACKAGE_CLASS.match(frame.name) else Author.USER

    def category_of_file(self, region: Region) -> Category | None:
        is_zgc = region.path.startswith("/memfd:java_heap")
        return ("mappings", JAVA_HEAP) if is_zgc else None

    def claim(self, tally: Tally, region: Region) -> None:
        if GIB // 16 < region.end <= _COMPRESSED_POINTERS:
            tally.claim_rest(region, ("mappings", JAVA_HEAP))
