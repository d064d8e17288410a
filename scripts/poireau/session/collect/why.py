"""Scans each running process for pointers, and notes what holds each sample."""

import contextlib
import ctypes
import os
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

from poireau import runtimes
from poireau.analysis import sites
from poireau.messages import PoireauError, say
from poireau.model import retention
from poireau.model.events import Birth
from poireau.model.process import Process
from poireau.model.retention import Holder, Retention, Root
from poireau.model.stacks import StackTable
from poireau.model.store import Store
from poireau.runtimes.base import Inquiry
from poireau.session.collect import collections
from poireau.session.collect.ledgers import Ledgers
from poireau.session.progress import Progress
from poireau.session.reporter import Profiler
from poireau.sources.ledger import access
from poireau.sources.ledger.decoder import MALLOC_NUMBER
from poireau.sources.ledger.reader import Reader
from poireau.sources.pointers import origins, verdicts
from poireau.sources.pointers.origins import Origin
from poireau.sources.pointers.scan import Path
from poireau.symbols import variables
from poireau.target import procfs
from poireau.units import MIB, duration_text

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MUCH, _FEW = 0.05, 3  # of the heap, and of one stack's samples
_TOO_FEW = retention.unknown(
    "they belong to no object, and are too few to be worth a scan for pointers (--pause makes one)"
)
_IN_A_BUFFER = retention.unknown("objects in the runtime's own heap have them as their buffers")


def _read_again(process: Process) -> Process:
    """Into a store of their own, so that the report stays that of the samples which were sought."""
    ledgers = Ledgers(Store())
    ledgers.look_at([process.pid or 0])
    same = [each for each in ledgers.open if each.key == process.key and not each.is_over]
    for each in list(ledgers.open):
        ledgers.close(each)
    if not same:
        raise ProcessLookupError
    return same[0]


def _read_live_blocks(process: Process) -> verdicts.LiveBlocks:
    reading = None
    with contextlib.suppress(OSError, PoireauError):
        if ledger := access.in_process(process.pid or 0):
            with contextlib.closing(ledger):
                reading = Reader(ledger, StackTable()).read_records(with_stacks=False)
    if not reading or not reading.records or reading.ending or reading.header.image != process.key:
        raise ProcessLookupError
    addresses: dict[int, int] = {}
    for columns in reading.records.tables[MALLOC_NUMBER].by_stack.values():
        addresses.update(zip(columns.ids, columns.addresses, strict=True))
    is_whole = not (process.lineage.is_forked or reading.damaged or reading.header.declined)
    return verdicts.LiveBlocks(addresses, is_whole)


def _global_names(
    process: Process, found: set[Origin], directories: Sequence[str]
) -> dict[int, str]:
    by_module = defaultdict(list)
    for origin in found:
        if origin.module:
            by_module[origin.module].append(origin.address)
    names: dict[int, str] = {}
    for module, addresses in by_module.items():
        names |= variables.names(
            process.pid or 0, process.source.owner, module, addresses, directories
        )
    return names


def _retentions(
    profiler: Profiler,
    process: Process,
    samples: Sequence[Birth],
    answer: verdicts.Answer,
    directories: Sequence[str],
) -> dict[int, Retention]:
    paths = answer.paths
    roots = {each for path in paths.values() if path for each in (path.origin, path.rival) if each}
    names = _global_names(process, roots, directories)
    stacks = profiler.symbols({sample.stack for sample in samples})

    @cache  # so that samples which are held alike share one
    def retention_of(path: Path | None) -> Retention:
        if not path:
            return replace(retention.LOST, unread_bytes=answer.unread)
        if (origin := path.origin).kind == origins.DOUBT:
            return retention.unknown(origin.name)
        through = tuple(Holder(each.size, stacks[each.stack].frames) for each in path.through)
        module = origin.module and origin.module.path.removesuffix(procfs.DELETED)
        name = names[origin.address] if module else origin.name
        rival = names.get(path.rival.address, path.rival.name) if path.rival else None
        rival = None if rival == name else rival
        root = Root(name, 1, origin.kind, module and os.path.basename(module), through, rival)
        return Retention(roots=(root,))

    # The roots that lead into a collected heap say nothing of which object owns a buffer.
    buffers = {stack for stack, named in stacks.items() if runtimes.collector_of(named.frames)}
    found = {sample.id: _IN_A_BUFFER for sample in samples if sample.stack in buffers}
    for sample in (each for each in samples if each.stack not in buffers):
        if path := paths[sample.id]:
            others = [each for each in path.through if each.stack is not sample.stack]
            path = Path(path.origin, tuple(others), path.rival)
        found[sample.id] = retention_of(path)
    return found


def _judge(
    process: Process, samples: Sequence[Birth], pause: float | None, progress: Progress
) -> verdicts.Answer:
    pid = process.pid or 0
    if not process.source.has_history:
        return verdicts.Answer({sample.id: Path(origins.OLD_LIBRARY) for sample in samples})
    try:
        with progress:
            answer = verdicts.judge(
                pid,
                samples,
                longest_pause=pause,
                read_live_blocks=lambda: _read_live_blocks(process),
                progress=lambda activity, share: progress(f"process {pid}: {activity}", share),
            )
    except (PermissionError, ProcessLookupError, FileNotFoundError) as error:
        if isinstance(error, PermissionError) and procfs.task(pid):
            raise access.refusal(pid) from error
        return verdicts.Answer({sample.id: Path(origins.ENDED) for sample in samples})
    if answer.paused_seconds is not None:
        say(f"process {pid} was paused for {duration_text(answer.paused_seconds)}.")
    elif pause is not None:
        say(
            f"process {pid} went on after {duration_text(pause)}, before it had been read, so it "
            "was judged as a running one. --longest-pause allows more."
        )
    return answer


def _ask_runtimes(
    process: Process, pause: float | None, progress: Progress
) -> dict[int, Retention]:
    pid, named = process.pid or 0, dict[int, Retention]()
    # The scan for pointers meets the same errors, and reports them.
    with contextlib.suppress(OSError), progress:
        inquiry = Inquiry(
            process,
            pause,
            lambda activity, share: progress(f"process {pid}: {activity}", share),
            partial(_read_again, process),
        )
        for runtime in runtimes.detect.in_process(pid):
            named |= runtime.holders(inquiry)
    return named


def _is_worth_a_scan(process: Process, unnamed: Sequence[Birth]) -> bool:
    """Whether they are much of the heap, or some of them may be growing."""
    if sum(sample.weight for sample in unnamed) >= _MUCH * sites.held_by(process).bytes:
        return True
    middle = ((process.started or 0) + (process.source.as_of or time.monotonic())) / 2
    counts = Counter(sample.stack for sample in unnamed)
    return any(counts[each.stack] >= _FEW and (each.time or middle) >= middle for each in unnamed)


def scan(
    profiler: Profiler,
    processes: Sequence[Process],
    longest_pause: float | None,
    directories: Sequence[str],
    *,
    logs: bool = True,
) -> None:
    """One process after another. None is stopped if `longest_pause` is None."""
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")  # if memory runs out, we go before the host
    # Or each of the scan's many short-lived arrays would be fetched from the kernel anew.
    with contextlib.suppress(AttributeError):
        for setting in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, 16 * MIB)
    if longest_pause:
        collections.collect(profiler.store, processes, longest_pause)
    profiler.hold_modules()
    progress = Progress(log_every=5.0) if logs else Progress()
    for process in processes:
        if process.is_over or not any(heap.live for heap in process.heaps.values()):
            continue
        named = _ask_runtimes(process, longest_pause, progress)
        named |= collections.holders(process, longest_pause)
        samples = [Birth(*sample[1:]) for sample in process.malloc.live.values()]
        unnamed = [sample for sample in samples if sample.id not in named]
        if unnamed and (longest_pause or _is_worth_a_scan(process, unnamed)):
            answer = _judge(process, samples, longest_pause, progress)
            process.retention = _retentions(profiler, process, samples, answer, directories)
        else:
            process.retention = {sample.id: _TOO_FEW for sample in unnamed}
        process.retention |= named
