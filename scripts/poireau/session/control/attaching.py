"""Starts and stops the sampling of running processes."""

import os
from collections.abc import Callable
from functools import partial

from poireau import runtimes
from poireau.attach import loading
from poireau.attach.host import RefusalError, no_permission
from poireau.messages import PoireauError, printable, say
from poireau.session import family
from poireau.session.control import own_sampling
from poireau.sources.ledger import access as ledger_access
from poireau.sources.ledger import period as ledger_period
from poireau.sources.ledger.decoder import Header
from poireau.target import library, procfs
from poireau.units import AUTO, Period, size_text


def _period_text(period: Period) -> str:
    return f"the period is {AUTO if period == AUTO else size_text(period)}"


def _header(pid: int) -> Header | None:
    return ledger_period.header(pid, or_parents=True)


def _load(pid: int, period: Period, options: loading.Options) -> str:
    if library.is_loaded(pid):
        raise PoireauError(f"process {pid} has the library, but no ledger yet. Try again later.")
    loaded = loading.load(pid, options)
    if not (header := ledger_period.header(pid)):
        problem = loaded.problem or "the library found no memory to start in"
        if not os.path.exists(f"/proc/{procfs.live_thread(pid)}/root/proc/version"):
            problem += ", and it has no /proc to load a copy from, as after chroot"
        raise RefusalError(pid, problem)
    if header.is_bypassed:
        raise RefusalError(pid, "the system forbids changing its allocator's symbols")
    ledger_period.request(pid, header, period)
    held = f"one thread was held for {loaded.held_seconds * 1000:.1f} ms"
    return f"attached; {held}; {_period_text(period)}"


def _start_library(pid: int, period: Period | None, options: loading.Options) -> str:
    if not (header := _header(pid)):
        return _load(pid, period or AUTO, options)
    if header.is_detached:
        ledger_period.request(pid, header, period or AUTO)
        return f"attached again; {_period_text(period or AUTO)}"
    state = "attached already" if header.began_late else "was started with the library"
    if not period:
        return f"{state}; nothing changed"
    ledger_period.request(pid, header, period)
    return f"{state}; {_period_text(period)}"


def _attach(pid: int, period: Period | None, options: loading.Options) -> str:
    outcome = _start_library(pid, period, options)
    agents = [said for each in runtimes.detect.in_process(pid) if (said := each.load_agent(pid))]
    return "; ".join([outcome.removesuffix("; nothing changed") if agents else outcome, *agents])


def _detach(pid: int) -> str:
    header = _header(pid)
    if not header and not library.is_loaded(pid):
        return "is not attached; nothing changed"
    if not header or not header.began_late:
        raise PoireauError(
            f"process {pid} was started with the library, so it cannot be detached. "
            f"`poireau period {pid} 1G` makes it all but free."
        )
    ledger_period.detach(pid, header)
    return "detached; the library stays loaded, and takes no more samples"


class _StuckError(Exception):
    """Ends the command at once, since only our exit lets go of that process's thread."""


def _report(action: Callable[[int], str], pid: int) -> None:
    try:
        outcome = action(pid)
    except PermissionError as error:
        raise no_permission(pid) from error
    except (ProcessLookupError, FileNotFoundError) as error:
        raise ledger_access.no_such_process(pid) from error
    except TimeoutError as error:
        raise _StuckError(pid) from error
    print(f"{printable(procfs.name(pid) or '?')} (pid {pid}): {outcome}", flush=True)


def _run(pid: int, action: Callable[[int], str], *, with_children: bool) -> int:
    if not procfs.task(pid):
        raise ledger_access.no_such_process(pid)
    try:
        outcome = family.for_each(pid, partial(_report, action), with_children=with_children)
    except _StuckError as error:
        reason = "a thread is stuck in the kernel"
        raise RefusalError(error.args[0], reason, "try again later") from error
    family.say_left_out(outcome.left_out)
    return outcome.status


def attach(
    pid: int,
    period: Period | None,
    options: loading.Options,
    *,
    with_children: bool,
    advises: bool = True,
) -> int:
    def start(one: int) -> str:
        of_malloc = partial(_attach, one, period, options)
        return own_sampling.attach(one, of_malloc, has_period=bool(period))

    status = _run(pid, start, with_children=with_children)
    if advises and not status:
        say(f"let it work for a while, then run `poireau {pid}`.")
    return status


def detach(pid: int, *, with_children: bool) -> int:
    def stop(one: int) -> str:
        return own_sampling.detach(one, partial(_detach, one))

    return _run(pid, stop, with_children=with_children)
