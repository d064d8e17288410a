"""The environment that a command gets from `exec` and `run`: all that will not break it."""

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from poireau import runtimes
from poireau.allocators import linked_in
from poireau.messages import PoireauError, say
from poireau.runtimes import settings
from poireau.runtimes.base import Runtime
from poireau.system import files
from poireau.target import library, obstacles
from poireau.target.elf import Elf

# A sample in place costs the same, and is safe whoever frees it. Only guard mode must move one.
RECOMMENDED = {"POIREAU_DIVERT": "guard"}
_LONGEST_HEAD, _MOST_INTERPRETERS = 65536, 4


def _head(path: str) -> str:
    with contextlib.suppress(OSError), open(files.open_regular(path), "rb") as file:
        return os.fsdecode(file.read(_LONGEST_HEAD))
    return ""


def program_of(path: str, command: Sequence[str]) -> tuple[str, list[str]]:
    """The file that will really run, through `env` and #! lines; and all the words it gets."""
    words = list(command[1:])
    for _ in range(_MOST_INTERPRETERS):
        if os.path.basename(path) == "env":
            name = next((w for w in words if not w.startswith("-") and "=" not in w), "")
        elif (head := _head(path)).startswith("#!"):
            name, *options = head[2:].partition("\n")[0].split() or [""]
            words = [*options, path, *words]
        else:
            break
        if not (found := shutil.which(name)):
            break
        path = found
    return path, words


def examine(program: str) -> tuple[Runtime | None, bool]:
    """Its runtime, and whether it is built with a sanitizer that must be loaded first."""
    with contextlib.suppress(OSError), open(files.open_regular(program), "rb") as file:
        elf = Elf(file.fileno())
        is_sanitized = any(elf.mentions(f"__{tool}san_init") for tool in ("a", "t", "m", "hwa"))
        linked = (each for name in elf.libraries for each in runtimes.detect.by_name(name))
        return next(iter([*runtimes.detect.in_file(file.fileno()), *linked]), None), is_sanitized
    return None, False


def _options(runtime: Runtime, words: Sequence[str], given: Mapping[str, str]) -> Iterator[str]:
    texts = [*words, *(given.get(name, "") for name in runtime.option_variables)]
    for word in (word for text in texts for word in re.split(r"[\s\"']+", text)):
        name, _, value = word.partition("=")
        yield word
        if name in runtime.option_variables:  # as in `env NAME=--option ...`
            yield value
        elif word.startswith("@"):  # a file of options
            yield from re.split(r"[\s\"']+", _head(word[1:]))


def _add_runtime(
    environment: dict[str, str],
    runtime: Runtime,
    words: Sequence[str],
    place: Callable[[Path], str],
) -> dict[str, str]:
    options = _options(runtime, words, environment) if runtime.conflicts else ()
    try:
        if conflict := next((word for word in options if re.match(runtime.conflicts, word)), None):
            raise PoireauError(f"it would not start with both them and {conflict}.")
        return settings.with_settings(environment, runtime, place)
    except PoireauError as error:
        say(f"leaving out the settings for {runtime.name}, and so {runtime.gain}: {error}")
        return environment


def environment_for(
    path: str, command: Sequence[str], named: str | None, place: Callable[[Path], str]
) -> dict[str, str]:
    """What the user has set stays. `named` is a runtime to use in place of the one detected."""
    program, words = program_of(path, command)
    detected, is_sanitized = examine(program)
    if is_sanitized:
        say(f"{program} is built with a sanitizer, which has its own malloc. It is not sampled.")
        return library.own_environment()
    harmless = (each.settings for each in runtimes.ALL if not each.affects_others)
    defaults = RECOMMENDED | {name: value for each in harmless for name, value in each.items()}
    environment = defaults | library.with_preload(place(library.own_file(library.LIBRARY)))
    runtime = runtimes.BY_NAME[named] if named else detected
    if not runtime or not runtime.settings or not runtime.affects_others:
        return environment
    if runtime.is_costly and not named:
        say(f"--runtime {runtime.name} would show {runtime.gain} too, at a high cost.")
        return environment
    return _add_runtime(environment, runtime, words, place)


def warn_of_obstacles(path: str, command: Sequence[str]) -> list[str]:
    """Returns their kinds. They matter little to a runtime that samples itself."""
    program, _ = program_of(path, command)
    runtime, is_sanitized = examine(program)
    if is_sanitized or (runtime and runtime.heaps and not runtime.settings):
        return []
    found = obstacles.in_program(program)
    if "setuid" in found:
        say(obstacles.sentence("setuid", program))
    if advice := linked_in.advice(program, program):
        say(advice)
    return found
