"""The settings that show more of a language's memory, and what they cost."""

import os
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from poireau.model.events import Module
from poireau.sources.ledger.decoder import Header
from poireau.system import procfs


class Runtime(NamedTuple):
    settings: dict[str, str]
    remark: str
    # A process that has a module of this name, and lacks a setting, is told what it would gain.
    module: str | None = None
    gain: str = ""


RUNTIMES = {
    "python": Runtime(
        {"POIREAU_PYTHON_OBJECTS": "1"},
        "POIREAU_PYTHON_OBJECTS=1 shows Python's small objects, for a few percent more CPU. "
        "Leave it out to watch only extensions and blocks of over 512 bytes.",
        gain="Python's objects of up to 512 bytes",  # the library says when they are unseen
    ),
    "java": Runtime({}, "this shows the JVM's native memory, and not the Java heap."),
    "node": Runtime({}, "this shows Buffers and native memory, and not the JavaScript heap."),
    "ruby": Runtime({}, "this shows what Ruby gets from malloc, and not its object slots."),
    "php": Runtime(
        {"USE_ZEND_ALLOC": "0", "USE_TRACKED_ALLOC": "1"},
        "USE_ZEND_ALLOC=0 shows PHP's own objects, and can take several times the CPU; "
        "USE_TRACKED_ALLOC=1 keeps memory_limit working. Leave both out to watch only libraries.",
        r"(?:lib)?php(?:-fpm|-cgi)?[\d.]*(?:\.so)?$",
        "PHP's own objects",
    ),
}


def lacking_settings(modules: Iterable[Module], pid: int | None) -> set[str]:
    """Only a running process has an environment to look at."""
    names = {os.path.basename(module.path) for module in modules} if pid else set()
    present = [
        name
        for name, runtime in RUNTIMES.items()
        if runtime.module and any(re.match(runtime.module, each) for each in names)
    ]
    try:
        environment = procfs.environment(pid) if pid and present else {}
    except OSError:
        return set()
    # A server that sets its title overwrites its environment, which then proves nothing.
    if "LD_PRELOAD" not in environment:
        return set()
    return {name for name in present if not _has_settings(RUNTIMES[name], environment)}


def _has_settings(runtime: Runtime, environment: dict[str, str]) -> bool:
    """A variable that holds a list of options may hold the user's too."""
    return all(value in environment.get(name, "") for name, value in runtime.settings.items())


def hints(header: Header, lacking: Collection[str]) -> list[str]:
    found = [
        f"To see {runtime.gain} too, restart it with the settings from `poireau env {name}`."
        for name, runtime in RUNTIMES.items()
        if name in lacking or (name == "python" and header.python_objects_unseen)
    ]
    if header.python_loaded_later:
        found.append(
            "Python was loaded after start-up. To see its objects of up to 512 bytes too, add its "
            "libpython to the end of the LD_PRELOAD from `poireau env python`."
        )
    if header.python_is_unknown:
        found.append(
            "This Python gives native frames only. Lines need a final release of CPython 3.9 to "
            "3.14, other than 3.11.0, that is not free-threaded."
        )
    return found
