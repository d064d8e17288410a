"""The settings that show more of a language's memory, and what they cost."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from poireau.messages import PoireauError
from poireau.model.events import Module
from poireau.model.profile import Site
from poireau.model.stacks import GENERATED
from poireau.sources.ledger.decoder import Header
from poireau.target import library, procfs


class Runtime(NamedTuple):
    settings: dict[str, str]  # {} stands for the path of `helper`
    remark: str
    gain: str
    helper: str | Path | None = None  # the name of a built file, or a path
    module: str | None = None  # a pattern for the name of the file that holds the runtime
    # Patterns that a process with the settings has in its environment, arguments or mapped files.
    proofs: tuple[str, ...] = ()
    language: str | None = None  # of the frames that the settings give
    runs_as_generated_code: bool = True
    preload: str | None = None  # a built file that LD_PRELOAD needs besides the library


RUNTIMES = {
    "python": Runtime(
        {"POIREAU_PYTHON_OBJECTS": "1"},
        "POIREAU_PYTHON_OBJECTS=1 shows Python's small objects, for a few percent more CPU. "
        "Leave it out to watch only extensions and blocks of over 512 bytes.",
        "Python's objects of up to 512 bytes",  # the library says when they are unseen
    ),
    "java": Runtime(
        {"JAVA_TOOL_OPTIONS": "-agentpath:{}"},
        "this gives Java's lines for the JVM's native memory; the Java heap is not seen. "
        "A JVM will not start if the agent's file is missing.",
        "Java's methods and lines",
        helper="libpoireau-java.so",
        module=r"libjvm\.so",
        proofs=(r"libpoireau-java\.so",),
        language="java",
    ),
    "node": Runtime(
        {
            "NODE_OPTIONS": "--perf-basic-prof-only-functions --interpreted-frames-native-stack "
            "--require={}"
        },
        "this gives JavaScript's functions for Buffers and native memory; the JavaScript heap is "
        "not seen. Node will write their names to /tmp/perf-PID.map, and never shorten or remove "
        "it. It will not start if it cannot write there, or if node.cjs is missing. "
        "NODE_OPTIONS has spaces, so in a shell: (IFS=$'\\n'; env $(poireau env node) ...)",
        "JavaScript's functions",
        helper=Path(__file__).resolve().with_name("node.cjs"),
        module=r"node(?:js)?|libnode\.so[.\d]*",
        proofs=("--perf.basic.prof", "--interpreted.frames.native.stack"),
        language="javascript",
        preload="libpoireau-node.so",
    ),
    "ruby": Runtime(
        {"RUBYOPT": "-r{}"},
        "this gives Ruby's lines for what it gets from malloc; its object slots are not seen. "
        "Ruby will not start if the extension's file is missing.",
        "Ruby's methods and lines",
        helper="libpoireau_ruby.so",
        module=r"(?:lib)?ruby[-\d.]*(?:\.so[\d.]*)?",
        proofs=(r"libpoireau_ruby\.so",),
        language="ruby",
        runs_as_generated_code=False,
    ),
    "php": Runtime(
        {"USE_ZEND_ALLOC": "0", "USE_TRACKED_ALLOC": "1"},
        "USE_ZEND_ALLOC=0 shows PHP's own objects, and can take several times the CPU; "
        "USE_TRACKED_ALLOC=1 keeps memory_limit working. Leave both out to watch only libraries.",
        "PHP's own objects",
        module=r"(?:lib)?php(?:-fpm|-cgi)?[\d.]*(?:\.so)?",
        proofs=("USE_ZEND_ALLOC=0",),
    ),
}
_OPTION_LISTS = ("JAVA_TOOL_OPTIONS", "NODE_OPTIONS", "RUBYOPT")  # the user's own are kept


def with_settings(
    environment: Mapping[str, str], runtime: Runtime, place: Callable[[Path], str]
) -> dict[str, str]:
    """`place` gives one of our files a name that LD_PRELOAD can hold."""
    file = library.own_file(runtime.helper) if isinstance(runtime.helper, str) else runtime.helper
    helper = place(file) if file else ""
    if "JAVA_TOOL_OPTIONS" in runtime.settings and set(helper) & set("='\""):
        raise PoireauError(
            f"a JVM cannot load {helper}, because of an = or a quote. Install Poireau elsewhere."
        )
    result = dict(environment)
    if runtime.preload:
        result["LD_PRELOAD"] += f":{place(library.own_file(runtime.preload))}"
    for name, value in runtime.settings.items():
        earlier = f"{result[name]} " if name in _OPTION_LISTS and result.get(name) else ""
        result[name] = earlier + value.format(helper)
    return result


def _recognised(paths: Iterable[str]) -> dict[str, Runtime]:
    names = {os.path.basename(path) for path in paths}
    return {
        name: runtime
        for name, runtime in RUNTIMES.items()
        if runtime.module and any(re.fullmatch(runtime.module, each) for each in names)
    }


def lacking_settings(modules: Iterable[Module], pid: int | None) -> set[str]:
    """Only a running process has an environment to look at."""
    present = _recognised(module.path for module in modules) if pid else {}
    if not pid or not present:
        return set()
    environment = procfs.environment(pid)
    # A server that sets its title overwrites its environment, which then proves nothing.
    if "LD_PRELOAD" not in environment:
        return set()
    try:
        files = {mapping.path for mapping in procfs.mappings(pid)}
    except OSError:
        return set()
    text = "\n".join([*map("=".join, environment.items()), *procfs.arguments(pid), *files])
    return {
        name
        for name, runtime in present.items()
        if not all(re.search(proof, text) for proof in runtime.proofs)
    }


def _hint(name: str) -> str:
    gain = RUNTIMES[name].gain
    return f"To see {gain} too, restart it with the settings from `poireau env {name}`."


def hints_from_stacks(sites: Collection[Site]) -> list[str]:
    """For a process that has ended, the sign is a runtime at work and no frame of its language.

    An interpreter's start-up has no such frames either, so there only growth counts as work.
    """
    modules = {frame.module or "" for site in sites for frame in site.frames}
    if not (present := _recognised(modules)):
        return []
    languages = {frame.language for site in sites for frame in site.frames}
    has_generated, grows = GENERATED.module in modules, any(site.growing for site in sites)
    return [
        _hint(name)
        for name, runtime in present.items()
        if runtime.language
        and runtime.language not in languages
        and (has_generated if runtime.runs_as_generated_code else grows)
    ]


def hints(header: Header, lacking: Collection[str]) -> list[str]:
    found = [
        _hint(name)
        for name in RUNTIMES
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
