"""Applies a command to a process and its descendants."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from poireau.messages import PoireauError, say
from poireau.target import procfs
from poireau.units import counted


class Outcome(NamedTuple):
    status: int  # to exit with
    left_out: list[int]


def for_each(pid: int, action: Callable[[int], None], *, with_children: bool) -> Outcome:
    """Reports a process that fails, and goes on with the others."""

    def fails(member: int) -> bool:
        try:
            action(member)
        except PoireauError as error:
            if member == pid or procfs.task(member):
                say(str(error))
                return True
        return False

    failures = [fails(pid)]  # first, so that a child that it forks meanwhile inherits the change
    descendants = [member for member in procfs.family([pid])[1:] if member != os.getpid()]
    failures += map(fails, descendants if with_children else ())
    return Outcome(2 if any(failures) else 0, [] if with_children else descendants)


def say_left_out(descendants: Sequence[int]) -> None:
    if descendants:
        children = counted(len(descendants), "child process", "child processes")
        say(f"this leaves out {children}; --children adds them.")
