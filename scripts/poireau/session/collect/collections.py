"""Has runtimes make a full collection, or name their samples' holders. Both pause the process."""

import contextlib
import time
from collections.abc import Iterable, Iterator

from poireau import runtimes
from poireau.messages import say
from poireau.model import retention
from poireau.model.heaps import Heap
from poireau.model.process import Process
from poireau.model.retention import Retention
from poireau.model.samples import HeapState
from poireau.model.store import Store
from poireau.session.collect.ledger import Ledger
from poireau.sources.ledger import access
from poireau.sources.ledger.version2 import agents
from poireau.units import duration_text

_PATIENCE = 60.0
_CLEANING = 0.3  # seconds, for a runtime to free the native blocks of what it has collected
_UNREACHED = retention.unknown(
    "the runtime's search did not reach them; --longest-pause gives it more time"
)
_NEEDS_PAUSE = retention.unknown("only --pause lets the runtime search for their holders")


def _heaps(process: Process) -> Iterator[tuple[Heap, int, HeapState]]:
    for kind, state in process.heaps.items() if not process.is_over else ():
        heap = runtimes.HEAPS[kind]
        if heap.is_collected and heap.number is not None:
            yield heap, heap.number, state


def _objects(state: HeapState) -> float:
    return sum(sample.weight / sample.size for sample in state.live.values())


def _announce(pid: int, heap: Heap, state: HeapState, longest_pause: float) -> None:
    text = f"process {pid}: running a full collection of the {heap.title}"
    if heap.seconds_to_hold:
        search = min(heap.seconds_to_hold * _objects(state), longest_pause)
        text += (
            f", then a search for holders, which may stop it for {duration_text(search)} "
            f"({duration_text(longest_pause)} at most)"
        )
    say(f"{text}.")


def collect(store: Store, processes: Iterable[Process], longest_pause: float) -> None:
    """Then reads their ledgers again."""
    asked = [(p, *each) for p in processes for each in _heaps(p)]
    for process, heap, number, state in asked:
        pid = process.pid or 0
        _announce(pid, heap, state, longest_pause)
        try:
            if not agents.collect(pid, process.key, number, _PATIENCE):
                say(f"process {pid} made no collection in {duration_text(_PATIENCE)}.")
        except PermissionError as error:
            raise access.refusal(pid) from error
        except OSError:  # it has ended, as its ledger will say
            continue
    time.sleep(_CLEANING * bool(asked))
    for pid in {process.pid or 0 for process, *_ in asked}:
        with contextlib.suppress(OSError):
            if ledger := access.in_process(pid):
                with contextlib.closing(ledger):
                    Ledger(store, ledger).reload()
    store.advance(time.monotonic())


def holders(process: Process, longest_pause: float | None) -> dict[int, Retention]:
    """By the samples' ids."""
    found, pid = dict[int, Retention](), process.pid or 0
    for heap, number, state in _heaps(process):
        with contextlib.suppress(OSError):
            if heap.seconds_to_hold and longest_pause is None:
                found |= dict.fromkeys(state.live, _NEEDS_PAUSE)
            elif heap.seconds_to_hold and longest_pause:
                names = agents.holders(
                    pid, process.key, number, longest_pause, longest_pause + _PATIENCE
                )
                shorten = runtimes.of_heap(heap.kind).holder_name
                held = {n: retention.held(shorten(n), None, None) for n in set(names.values()) if n}
                found |= {each: held.get(names.get(each, ""), _UNREACHED) for each in state.live}
    return found
