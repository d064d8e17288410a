"""A verdict covers only what was sampled. These blind spots are the rest of the memory."""

from collections import Counter
from collections.abc import Iterator

from poireau import runtimes
from poireau.analysis import blame
from poireau.analysis.growth import attach_artifacts, sensitivity, trends
from poireau.model.breakdown import Breakdown
from poireau.model.process import Process
from poireau.model.profile import BlindSpot, Profile, Site
from poireau.runtimes.base import Runtime
from poireau.units import MIB, duration_text, size_text

UNSAMPLED_HEAP, UNEXPLAINED_MEMORY, TOO_EARLY = "unsampled_heap", "unexplained_memory", "too_early"
# Memory could hide a leak that matters if it is this large, and this share of the anonymous RSS.
_LEAST, _SHARE = 8 * MIB, 0.1
# The evidence is thin if it could miss a leak of this share, gained within this many seconds.
_THIN_SHARE, _THIN_SECONDS, _THIN_LEAST = 0.25, 86400, 16 * MIB
_LONGEST_WAIT = 600
_SETTLED = (trends.START_UP, trends.ONE_OFF, trends.STEADY, trends.STOPPED, trends.LEVELLING)
_OWNERS = {name: runtime for runtime in runtimes.ALL for name in runtime.regions}


def _matters(size: float, process: Process) -> bool:
    return bool(process.memory and size > max(_LEAST, _SHARE * process.memory.anonymous))


def _looks(processes: list[Process]) -> Iterator[tuple[Process, Breakdown]]:
    return ((p, p.rss.breakdown) for p in processes if p.rss.breakdown and not p.is_over)


def sampled_regions(processes: list[Process]) -> set[str]:
    """The runtimes' parts of RSS that are sampled in every process that has them."""
    found = [(name, p) for p, look in _looks(processes) for _, name in look.resident]
    unsampled = {n for n, p in found if n in _OWNERS and not _OWNERS[n].is_sampled(n, p)}
    return _OWNERS.keys() - unsampled


def _step(runtime: Runtime, region: str, process: Process) -> str:
    for kind, why in process.source.unsampled:
        if any(heap.kind == kind for heap in runtime.heaps):
            return f"That is because {why}."
    if process.source.began_late and runtime.settings:
        return "To sample it, restart the program under `poireau exec -- COMMAND`."
    return next(iter(process.source.hints), runtime.regions.get(region, runtime.restart_hint))


def _unsampled_heaps(profile: Profile, processes: list[Process]) -> Iterator[BlindSpot]:
    sizes: Counter[str] = Counter()
    steps = {}
    for process, look in _looks(processes):
        for (_, name), size in look.resident.items():
            owner = _OWNERS.get(name)
            if owner and not owner.is_sampled(name, process) and _matters(size, process):
                sizes[name] += round(size)
                steps[name] = _step(owner, name, process)
    for name, size in sizes.most_common():
        yield BlindSpot.of(UNSAMPLED_HEAP, f"Not sampled: {name} ({size_text(size)}).", steps[name])
    if profile.memory:
        return
    # Of a process that has ended, only its stacks tell which runtime it had.
    frames = {frame for site in profile.sites for frame in site.frames}
    sampled = {kind for process in processes for kind in process.heaps}
    for runtime in dict.fromkeys(filter(None, map(runtimes.of_frame, frames))):
        if runtime.heaps and not any(heap.kind in sampled for heap in runtime.heaps):
            name = runtime.heaps[0].category[1]
            step = _step(runtime, "", processes[0])
            yield BlindSpot.of(UNSAMPLED_HEAP, f"Not sampled: {name}.", step)


def _unsampled_malloc(processes: list[Process]) -> Iterator[BlindSpot]:
    """Beside a runtime's own profile, which would otherwise seem to be the whole story."""
    for process, look in _looks(processes):
        size = sum(size for (part, _), size in look.resident.items() if part == "heap")
        is_polled = any(state.polls for state in process.heaps.values())
        if is_polled and not process.source.sees_malloc and _matters(size, process):
            step = "To sample it too, restart the program under `poireau exec -- COMMAND`."
            yield BlindSpot.of(UNSAMPLED_HEAP, f"Not sampled: malloc ({size_text(size)}).", step)
            return


def _is_judged(site: Site) -> bool:
    """A runtime's own tables fill up as its heap does, which is judged by itself."""
    is_runtimes = any(runtimes.of_frame(f) or f in runtimes.HEAP_FRAMES for f in site.frames[:2])
    return is_runtimes or not site.may_be_filling or bool(site.growing)


def _unexplained(profile: Profile, processes: list[Process]) -> Iterator[BlindSpot]:
    """The ledger knows when address space was mapped, but not when its pages were touched."""
    looks = list(_looks(processes))
    if not looks or profile.rss_growth_bytes_per_second == 0:
        return
    largest = max((process for process, _ in looks), key=lambda p: p.memory or (0, 0))
    filling = [site for site in profile.mappings if not _is_judged(site)]
    mapped = sum(look.proportional.get(("mappings", ""), 0) for _, look in looks)
    size = min(sum(site.estimate.bytes for site in filling), mapped)
    if _matters(size, largest):
        what = f"Not judged: {size_text(size)} in reserved address space, which may be filling up"
        step = f"`poireau {largest.pid}` watches whether it is."
        yield BlindSpot.of(
            UNEXPLAINED_MEMORY,
            f"{what}. Most was reserved by {blame.title(filling[0].frames)}.",
            step if profile.rss_growth_bytes_per_second is None else "",
        )


def _unexplained_gain(profile: Profile, processes: list[Process]) -> Iterator[BlindSpot]:
    """In a process that was attached to, RSS shows what the samples may not."""
    gains = {p: attach_artifacts.memory_gained(p) or 0 for p in processes if not p.is_over}
    process = max(gains, key=gains.__getitem__, default=None)
    settled = sum(f.estimate.bytes for f in profile.findings if f.verdict in _SETTLED)
    if process and not process.source.is_detached:
        if not _matters(gains[process] - 2 * settled, process):
            return
        what = f"Not explained: RSS has risen by {size_text(gains[process])} since the attach."
        step = f"`poireau {process.pid}` watches whether it still rises, and in which part."
        is_watched = profile.rss_growth_bytes_per_second is not None
        yield BlindSpot.of(UNEXPLAINED_MEMORY, what, "" if is_watched else step)


def _unexplained_rise(profile: Profile) -> Iterator[BlindSpot]:
    """RSS was seen to rise, so no verdict on the samples can clear the process."""
    if profile.rss_growth_bytes_per_second and profile.findings:
        what = "Not explained: no stack's samples show that growth yet."
        if unsettled := [each for each in profile.findings if each.verdict not in _SETTLED]:
            largest = max(unsettled, key=lambda finding: finding.estimate.bytes)
            title, size = blame.label(largest.lead, largest.native), largest.estimate.bytes
            what += f" The largest that may be growing is {title}, with {size_text(size)}."
        yield BlindSpot.of(UNEXPLAINED_MEMORY, what, "Watch for longer, with --for 2m.")


def _too_early(processes: list[Process]) -> Iterator[BlindSpot]:
    waits = []
    for process in processes:
        size = process.memory.anonymous if process.memory and not process.is_over else 0
        seconds = (process.source.as_of or 0) - (process.started or 0)
        if size < _THIN_LEAST or seconds <= 0 or process.lineage.is_forked:
            continue
        visible = sensitivity.smallest_visible_bytes(process.period)
        if visible > _THIN_SHARE * size * max(seconds / _THIN_SECONDS, 1):
            rate = _THIN_SHARE * size / seconds
            wait = sensitivity.seconds_to_wait(rate, process.period, seconds)
            waits.append((size, visible, max(wait, 1.0), process))
    if waits:
        _, visible, wait, process = max(waits, key=lambda each: each[0])
        what = (
            f"Too early to tell: at one sample in {size_text(process.period)}, a leak shows only "
            f"once it holds about {size_text(visible)}."
        )
        step = f"Look again in {duration_text(wait)}, under load."
        source, command = process.source, f"poireau period {process.pid} auto"
        if wait > _LONGEST_WAIT and source.has_history and not source.has_auto_period:
            step = f"Waiting would take {duration_text(wait)}, so run `{command}`."
        yield BlindSpot.of(TOO_EARLY, what, step)


def find(profile: Profile, processes: list[Process]) -> list[BlindSpot]:
    """For the live view. Growth that has been found needs no more evidence."""
    sampled = [process for process in processes if process.source.sees_malloc]
    found = [*_unsampled_heaps(profile, sampled)] if sampled else []
    found += _unsampled_malloc(processes)
    if not profile.growing:
        found += (*_unexplained(profile, sampled), *_unexplained_gain(profile, sampled))
        found += _too_early(sampled)
        found = found or [*_unexplained_rise(profile)]
    return found
