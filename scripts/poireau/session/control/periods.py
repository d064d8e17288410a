"""Shows and changes the periods of running processes."""

import contextlib
import time
from collections.abc import Iterator

from poireau.messages import PoireauError, printable, say
from poireau.session import family
from poireau.sources.ledger import access as ledger_access
from poireau.sources.ledger import period as ledger_period
from poireau.sources.ledger.decoder import Header
from poireau.sources.ledger.version2.layout import REQUEST_AUTO
from poireau.target import library, procfs
from poireau.units import AUTO, KIB, Period, size_text

_PATIENCE_SECONDS = 0.5
_COSTLY = 16 * KIB


def _text(period: Period) -> str:
    return AUTO if period == AUTO else size_text(period)


def _present(header: Header) -> str:
    if header.is_detached:
        return "detached"
    size = size_text(header.period)
    return f"auto, now {size}" if header.has_auto_period else size


def _pending(header: Header) -> Period | None:
    """What has been asked for, unless the process has taken it up."""
    asked: Period | None = header.requested_period
    asked = AUTO if asked == REQUEST_AUTO else asked
    return asked if asked and asked != (AUTO if header.has_auto_period else header.period) else None


def _visit(pid: int, period: Period | None) -> Header | None:
    """Its header from before the request. None if it has not loaded the library."""
    try:
        header = ledger_period.header(pid, or_parents=True)
        if header and period:
            if header.is_detached:
                raise PoireauError(f"process {pid} is detached. Use `poireau attach --period`.")
            ledger_period.request(pid, header, period)
        if header or not library.is_loaded(pid):
            return header
    except PermissionError as error:
        raise ledger_access.refusal(pid) from error
    except OSError as error:
        raise ledger_access.no_such_process(pid) from error
    raise PoireauError(f"process {pid} has no ledger yet. Try again once it has done some work.")


def _latest(before: dict[int, Header], deadline: float) -> Iterator[tuple[int, Header]]:
    """Gives busy processes a moment to take a request up. Leaves out those that have gone."""
    for pid in before:
        with contextlib.suppress(OSError, PoireauError):
            while (header := ledger_period.header(pid, or_parents=True)) and _pending(header):
                if time.monotonic() >= deadline:
                    break
                time.sleep(0.02)
            if header:
                yield pid, header


def _describe(before: dict[int, Header], *, is_change: bool) -> None:
    for pid, header in _latest(before, time.monotonic() + _PATIENCE_SECONDS * is_change):
        text = _present(header)
        if pending := _pending(header):
            text += f"; {_text(pending)} once a thread has allocated up to 1 MiB more"
        elif is_change:
            text += f"; was {_present(before[pid])}"
        print(f"{printable(procfs.name(pid) or '?')} (pid {pid}): {text}", flush=True)


def run(pid: int, period: Period | None, *, with_children: bool) -> int:
    """Returns the status to exit with."""
    before = {}

    def visit(member: int) -> None:
        if header := _visit(member, period):
            before[member] = header

    outcome = family.for_each(pid, visit, with_children=with_children)
    if not before and not outcome.status:
        raise (ledger_access.not_loaded if procfs.task(pid) else ledger_access.no_such_process)(pid)
    _describe(before, is_change=bool(period))
    if period and before:
        say(
            "each thread changes over within its next MiB of allocation. Earlier samples keep "
            "their weights. The change passes to later forks, and ends at an exec or a restart."
        )
        if period != AUTO and period < _COSTLY:
            say(f"a period under {size_text(_COSTLY)} slows a busy process; auto has a budget.")
    family.say_left_out(outcome.left_out)
    return outcome.status
