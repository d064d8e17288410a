"""The settings that show more of a language's memory, and what they cost."""

from typing import NamedTuple


class Runtime(NamedTuple):
    settings: dict[str, str]
    remark: str


RUNTIMES = {
    "python": Runtime(
        {"PYTHONMALLOC": "malloc"},
        "PYTHONMALLOC=malloc shows Python's small objects, and can cost 15 to 50% more CPU. "
        "Leave it out to watch only extensions and blocks of over 512 bytes.",
    ),
    "java": Runtime({}, "this shows the JVM's native memory, and not the Java heap."),
    "node": Runtime({}, "this shows Buffers and native memory, and not the JavaScript heap."),
    "ruby": Runtime({}, "this shows what Ruby gets from malloc, and not its object slots."),
    "php": Runtime(
        {"USE_ZEND_ALLOC": "0", "USE_TRACKED_ALLOC": "1"},
        "USE_ZEND_ALLOC=0 shows PHP's own objects, and can take several times the CPU; "
        "USE_TRACKED_ALLOC=1 keeps memory_limit working. Leave both out to watch only libraries.",
    ),
}
