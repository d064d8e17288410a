"""Starts and stops the sampling of a runtime that keeps its own profile."""

from collections.abc import Callable
from contextlib import closing

from poireau import runtimes
from poireau.messages import PoireauError
from poireau.model.stacks import StackTable
from poireau.runtimes.base import OwnProfile, UnreadableError
from poireau.target import library, obstacles


def _switch(
    pid: int,
    own: Callable[[OwnProfile], str],
    of_malloc: Callable[[], str],
    *,
    loads: bool,
    must_load: bool = False,
) -> str:
    """If it `loads`, a process that has a libc gets the library too, for its C code."""
    if not (runtime := runtimes.profiling_itself(pid)):
        return of_malloc()
    can_load = "static" not in obstacles.in_program(f"/proc/{pid}/exe")
    with_malloc = library.is_loaded(pid) or (loads and can_load)
    try:
        with closing(runtime.open_profile(pid, StackTable())) as profile:
            if not with_malloc:
                return own(profile)
            try:
                first = of_malloc()
            except PoireauError as error:
                if must_load and not library.is_loaded(pid):
                    raise
                first = str(error).rstrip(".")
            return f"{own(profile)}. For malloc: {first}"
    except UnreadableError as error:
        if with_malloc:
            return of_malloc()
        raise error.refusal(pid) from error


def attach(pid: int, of_malloc: Callable[[], str], *, has_period: bool) -> str:
    return _switch(
        pid, lambda profile: profile.attach(), of_malloc, loads=True, must_load=has_period
    )


def detach(pid: int, of_malloc: Callable[[], str]) -> str:
    return _switch(pid, lambda profile: profile.detach(), of_malloc, loads=False)
