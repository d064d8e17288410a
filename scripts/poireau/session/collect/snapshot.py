"""Reads the ledgers of running processes once."""

import contextlib
import time
from collections.abc import Sequence

from poireau.model.process import Memory, Source
from poireau.model.store import Store, Unseen
from poireau.session.collect.ledgers import Ledgers
from poireau.session.collect.unprofiled import UnprofiledProcesses
from poireau.sources.ledger import access
from poireau.target import library, procfs
from poireau.target.memory import check_access
from poireau.units import DEFAULT_PERIOD


def take(
    store: Store, pids: Sequence[int], *, with_children: bool, seconds: float = 0
) -> list[int]:
    """Watches for `seconds` where there is no history. Returns the descendants that it left out."""
    ledgers = Ledgers(store)
    for pid in pids:
        ledgers.require(pid)
    family = procfs.family(pids)
    UnprofiledProcesses(store, ledgers).take(family if with_children else pids)
    if ledgers.own.watch(seconds):
        ledgers.reload()
    left_out = [] if with_children else [pid for pid in family if pid not in pids]
    for pid in left_out:
        with contextlib.suppress(OSError):
            if procfs.forked_from(pid) in pids or library.is_loaded(pid):
                store.unseen[pid] = Unseen("children", pid, procfs.name(pid))
    return left_out


def take_any(store: Store, pids: Sequence[int], *, with_children: bool) -> list[int]:
    """The same, but a process with no ledger is listed too, for its memory."""
    pids = list(dict.fromkeys(map(procfs.process_of, pids)))
    for pid in pids:
        try:
            check_access(pid)
        except PermissionError as error:
            raise access.refusal(pid) from error
        except OSError as error:
            raise access.no_such_process(pid) from error
    family = procfs.family(pids)
    chosen = family if with_children else pids
    UnprofiledProcesses(store, Ledgers(store)).take(chosen)
    list_unsampled(store, chosen)
    if not store.processes:
        raise access.no_such_process(pids[0])
    return [pid for pid in family if pid not in chosen]


def list_unsampled(store: Store, pids: Sequence[int]) -> None:
    """Adds those that have no samples, for their memory."""
    for pid in set(pids) - {p.pid for p in store.processes.values() if not p.is_over}:
        if (task := procfs.task(pid)) and (memory := procfs.memory(pid)):
            process = store.process(task, pid, procfs.name(pid), DEFAULT_PERIOD, "running")
            process.memory, process.started = Memory(*memory), task.started
            process.source = Source(is_complete=True, sees_malloc=False, as_of=time.monotonic())
