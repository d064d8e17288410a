"""Adds a runtime's settings to an environment, and notices when a process lacks them."""

import re
from collections.abc import Callable, Collection, Mapping
from itertools import chain
from pathlib import Path

from poireau import runtimes
from poireau.model.profile import Site
from poireau.model.stacks import GENERATED
from poireau.runtimes.base import Runtime
from poireau.target import library, procfs

CHOICES = {runtime.name: runtime for runtime in runtimes.ALL if runtime.settings}


def with_settings(
    environment: Mapping[str, str], runtime: Runtime, place: Callable[[Path], str]
) -> dict[str, str]:
    """`place` gives one of our files a name that LD_PRELOAD can hold."""
    file = library.own_file(runtime.helper) if isinstance(runtime.helper, str) else runtime.helper
    helper = place(file) if file else ""
    runtime.check_helper(helper)
    result = dict(environment)
    for name, built in runtime.built_settings.items():
        result[name] = place(library.own_file(built))
    for name, value in runtime.settings.items():
        ours, theirs = value.format(helper), result.get(name, "") * (name in runtime.option_lists)
        result[name] = theirs if ours in theirs else f"{theirs} {ours}".lstrip()
    return result


def lacking(pid: int) -> set[Runtime]:
    """The runtimes of a running process that are without their settings."""
    environment = procfs.environment(pid)
    # A server that sets its title overwrites its environment, which then proves nothing.
    if "LD_PRELOAD" not in environment:
        return set()
    try:
        mappings = procfs.mappings(pid)
    except OSError:
        return set()
    files = {mapping.path for mapping in mappings}
    text = "\n".join([*map("=".join, environment.items()), *procfs.arguments(pid), *files])
    present = runtimes.detect.in_process(pid, mappings)
    return {each for each in present if not all(re.search(proof, text) for proof in each.proofs)}


def hints(flags: int, without_settings: Collection[Runtime]) -> tuple[str, ...]:
    found = [runtime.restart_hint for runtime in runtimes.ALL if runtime in without_settings]
    return (*found, *(hint for runtime in runtimes.ALL for hint in runtime.hints(flags)))


def hints_from_stacks(sites: Collection[Site]) -> list[str]:
    """For a process that has ended, the sign is a runtime at work and no frame of its language.

    An interpreter's start-up has no such frames either, so there only growth counts as work.
    """
    frames = set(chain.from_iterable(site.frames for site in sites))
    present, languages = set(map(runtimes.of_frame, frames)), {f.language for f in frames}
    has_generated = any(frame.module == GENERATED.module for frame in frames)
    grows = any(site.growing for site in sites)
    return [
        runtime.restart_hint
        for runtime in runtimes.ALL
        if runtime in present
        and runtime.frames_need_settings
        and runtime.language not in languages
        and (has_generated if runtime.runs_as_generated_code else grows)
    ]
