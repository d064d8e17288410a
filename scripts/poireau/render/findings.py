"""The sentences that open a report, for every format that has words."""

from collections.abc import Iterator
from math import inf

from poireau import runtimes
from poireau.analysis import blame
from poireau.analysis.growth import trends
from poireau.model.estimates import Estimate
from poireau.model.heaps import MALLOC, MAPPINGS
from poireau.model.profile import (
    FaultSummary,
    Finding,
    FreeSummary,
    HeapProfile,
    ProcessSummary,
    Profile,
    Site,
)
from poireau.model.stacks import Frames
from poireau.units import counted, duration_text, interval_text, rate_text, size_text

_TOTALS = {"live": "Live heap", "peak": "Heap at its peak", "allocated": "Allocated in all"}
NO_GROWTH = "No site is growing."
_FAR_OFF = 7 * 86400
_UNJUDGED_HEAP = ("unsettled", "few_collections", "sampling_off")
_STATES = {"killed": "killed or crashed", "recorded": ""}


def amount(estimate: Estimate) -> str:
    return interval_text(estimate.bytes, estimate.bytes_low, estimate.bytes_high)


def interval(estimate: Estimate) -> str:
    """What `amount` has in brackets."""
    return amount(estimate).partition("(")[2].removesuffix(")")


def rate(bytes_per_second: float, profile: Profile) -> str:
    """In one unit for the whole report: that which its foremost growth can speak for."""
    seconds = next((each.growing_for_seconds for each in profile.growing), None)
    return rate_text(
        bytes_per_second, seconds or profile.rss_watched_seconds or profile.observed_seconds or 0
    )


def growth(grower: Site | Finding, profile: Profile) -> str:
    return rate(grower.growth_bytes_per_second or 0, profile)


def growing(finding: Finding, profile: Profile) -> str:
    """Like "growing for 26 h, by 40 MiB an hour"."""
    seconds = finding.growing_for_seconds
    since = f" for {duration_text(seconds)}," if seconds else ""
    return f"growing{since} by {growth(finding, profile)}"


def lead(site: Site, finding: Finding | None) -> int:
    """The index of the frame to look at, which is its finding's."""
    return blame.lead_for(site.frames, finding.lead) if finding else blame.lead(site.frames)


def title(finding: Finding) -> str:
    return blame.label(finding.lead, finding.native)


def folded(frames: Frames, index: int) -> tuple[Frames, int]:
    """Without the interpreter's own frames and the process's start; and where `index` has gone."""
    hidden = blame.interpreter_frames(frames) - {index}
    kept = tuple(frame for n, frame in enumerate(frames) if n not in hidden)
    return blame.without_start(kept), index - sum(n < index for n in hidden)


def _holds(holder: Site | Finding) -> str:
    name = title(holder) if isinstance(holder, Finding) else blame.title(holder.frames)
    return f"{name} holds {amount(holder.estimate)}"


def _nothing(profile: Profile) -> str:
    if profile.ignored_sites:
        return "Every site is ignored."
    if profile.min_age_seconds:
        return f"No live sample is older than {duration_text(profile.min_age_seconds)}."
    return "No sampled block is live." if profile.view == "live" else "No block was sampled."


def _bound(profile: Profile) -> str:
    high = profile.growth_bytes_per_second_high
    if high is None:
        return ""
    return f" Nothing grows faster than {rate(high, profile)}."


def _doubt(profile: Profile) -> str | None:
    """What to say if nothing is growing, but that cannot be relied on."""
    ranked = sorted(profile.findings, key=lambda finding: -finding.estimate.bytes)
    largest, bound, held = ranked[0], _bound(profile), sum(f.estimate.bytes for f in ranked)
    if largest.verdict == trends.STOPPED:
        may_run = not {each.state for each in profile.processes} <= {"killed", "exited", "ended"}
        return (
            f"No site is growing now, but {_holds(largest)} and was growing earlier."
            + " If the load has stopped, look again under load." * may_run
        )
    doubts = (f for f in ranked if f.verdict in (trends.UNCLEAR, trends.LEVELLING, trends.RECENT))
    if (doubt := next(doubts, None)) and 50 * doubt.estimate.bytes > held:
        return (
            f"No site is clearly growing, but one may be: {_holds(doubt)}.{bound}"
            + " Look again later." * (profile.is_running or not profile.processes)
        )
    if 2 * sum(f.estimate.bytes for f in ranked if f.growing is None) > held:
        opening = "No growth can be seen." if bound else "Cannot tell yet whether anything grows."
        return f"{opening}{bound} {_largest(profile)}"
    return None


def _largest(profile: Profile) -> str:
    """For certain, so that one heavy sample does not win."""
    found = max(profile.findings, key=lambda each: (each.estimate.bytes_low, each.estimate.bytes))
    return f"The largest: {_holds(found)}."


def _no_growth(profile: Profile) -> str:
    return _doubt(profile) or f"{NO_GROWTH}{_bound(profile)} {_largest(profile)}"


def is_cleared(profile: Profile) -> bool:
    """Whether there is evidence that nothing grows, and not just a lack of any that it does."""
    return bool(profile.findings and not profile.growing and not _doubt(profile))


def verdict(profile: Profile) -> str:
    if found := profile.growing:
        sites = sum(len(finding.members) or 1 for finding in found)
        opening = f"{sites:,} sites are growing" if sites > 1 else "1 site is growing"
        opening += (
            f", in {len(found)} findings. The worst:"
            if found[1:]
            else ", all through one place:"
            if sites > 1
            else ":"
        )
        heap = runtimes.HEAPS.get(found[0].kind, MALLOC)
        where = heap.where
        if heap.is_address_space and profile.is_address_space:
            where += " (address space, which may not have been resident)"
        return f"{opening} {_holds(found[0])}{where} and has been {growing(found[0], profile)}."
    firsts = [heap.sites[0] for heap in profile.sampled_heaps if heap.sites]
    if not firsts:
        return _nothing(profile) + (_bound(profile) if profile.processes else "")
    largest = max(firsts, key=lambda site: site.estimate.bytes)
    if profile.view == "peak":
        return f"At the peak of {size_text(profile.estimate.bytes)}, {_holds(largest)}."
    if profile.view == "allocated":
        return f"{blame.title(largest.frames)} allocated the most: {amount(largest.estimate)}."
    return _no_growth(profile)


def heap_title(heap: HeapProfile) -> str:
    known = runtimes.HEAPS.get(heap.kind)
    return known.title if known and known is not MALLOC else f"{heap.kind} heap"


def totals(profile: Profile) -> str:
    label = _TOTALS[profile.view]
    if profile.min_age_seconds:
        label += f" older than {duration_text(profile.min_age_seconds)}"
    sites = counted(len(profile.sites) + profile.ignored_sites, "site")
    rss = f" RSS: {size_text(profile.rss_bytes)}." if profile.rss_bytes else ""
    if sum(bool(process.rss_bytes) for process in profile.processes) > 1:
        # The breakdown, which counts a shared page once, has a line of its own.
        rss = "" if profile.memory else rss.replace("RSS", "Sum of RSS")
    samples = counted(profile.estimate.samples, "sample")
    parts = [f"{heap_title(heap)}: {amount(heap.estimate)}." for heap in profile.heaps]
    if profile.sites or profile.ignored_sites or not parts:
        parts.insert(0, f"{label}: {amount(profile.estimate)}, from {samples} at {sites}.")
    return " ".join(parts) + rss


def process_name(process: ProcessSummary) -> str:
    if process.pid is None:
        return process.name or "recording"
    return f"{process.name or 'process'} (pid {process.pid})"


def subject(profile: Profile) -> str:
    processes = profile.processes
    if not processes:
        return "no process"
    eldest = min(processes, key=lambda each: (-round(each.observed_seconds or 0), each.pid or 0))
    others = counted(len(processes) - 1, "other process", "other processes")
    return process_name(eldest) + f", with {others}," * bool(processes[1:])


def _limits_ahead(profile: Profile, growth: float) -> Iterator[tuple[float, str]]:
    """Seconds until each, and words with a place for that time."""
    if limit := profile.limit:
        left = (limit.room + limit.swap_room) / growth
        if limit.cgroup:
            yield left, f"its {size_text(limit.limit_bytes)} limit is {{}} away"
        elif left < _FAR_OFF:
            yield left, "the machine would run out of memory in {}"
    for heap in profile.heaps:
        kind = runtimes.HEAPS.get(heap.kind, MALLOC)
        own = sum(f.growth_bytes_per_second or 0 for f in profile.growing if f.kind == heap.kind)
        if own and heap.limit_bytes:  # a collector needs room, and gives up before it is full
            left = max(heap.limit_bytes - heap.estimate.bytes, 0) / own
            size = size_text(heap.limit_bytes)
            yield left, f"the {kind.title}'s {size} limit is at most {{}} away"


def may_be_garbage(profile: Profile) -> bool:
    """Whether a rise in RSS may be only what waits for a full collection."""
    return not profile.growing and any(spot.kind == "unsettled" for spot in profile.blind_spots)


def about_rss(profile: Profile) -> list[str]:
    """Its size, whether it was seen to grow, and how far away its limit is."""
    size, limit = profile.memory.total if profile.memory else profile.rss_bytes, profile.limit
    if not size:
        return []
    text, growth = f"RSS is {size_text(size)}", profile.growth_bytes_per_second
    # A collected heap takes its memory in steps, which a short watch misses.
    is_stepwise = any(spot.kind in _UNJUDGED_HEAP for spot in profile.blind_spots)
    if profile.rss_growth_bytes_per_second == 0 and not growth and not is_stepwise:
        watched = duration_text(profile.rss_watched_seconds or 0)
        text += f", and did not keep rising in the {watched} that it was watched"
    if growth and may_be_garbage(profile):
        text += f", and is rising by {rate(growth, profile)}, which may be garbage"
    elif growth:
        left, nearest = min(_limits_ahead(profile, growth), default=(inf, ""))
        text += f"; {nearest.format(duration_text(left))}" if nearest else ""
        unknown = {heap.kind for heap in profile.heaps if not heap.limit_bytes}
        kinds = unknown.intersection(finding.kind for finding in profile.growing[:1])
        if any(runtimes.HEAPS.get(kind, MALLOC).has_own_limit for kind in kinds):
            text += "; a heap's own limit may come sooner"
    elif limit and limit.cgroup:
        share = limit.used_bytes / (limit.limit_bytes or 1)
        text += f"; its cgroup uses {share:.0%} of {size_text(limit.limit_bytes)}"
    return [f"{text}."]


def about_pool(finding: Finding, profile: Profile) -> list[str]:
    frames = next((profile.sites_of(finding.kind)[n].frames for n in finding.members), ())
    name = pool.brief if (pool := blame.pool(frames)) else None
    if finding.kind == MAPPINGS.kind and frames and (runtime := runtimes.of_frame(frames[0])):
        name = name or runtime.mapped_pool
    if not name:
        return []
    return [
        f"This memory is for a pool ({name}), whose pieces are charged to whoever needed one "
        "next, so the leak may be at another of its users."
    ]


def caveats(profile: Profile) -> list[str]:
    """The small print that a short report cannot leave out."""
    found = []
    if profile.ignored_sites:
        ignored = counted(profile.ignored_sites, "site")
        found.append(
            f"Ignored, but in the total: {ignored} with {size_text(profile.ignored_bytes)}."
        )
    if profile.view == "peak":
        found.append("A peak is the highest of many noisy readings, so it tends to be too high.")
    return found


def state(process: ProcessSummary) -> str:
    return _STATES.get(process.state, process.state)


def process_state(process: ProcessSummary) -> str:
    parts = [state(process)]
    if process.observed_seconds is not None:
        parts.append(f"observed for {duration_text(process.observed_seconds)}")
    return ", ".join(filter(None, parts))


def site_details(site: Site, view: str) -> str:
    estimate = site.estimate
    parts = [counted(estimate.samples, "sample"), f"about {counted(estimate.objects, 'object')}"]
    if site.oldest_seconds is not None and view != "allocated":
        parts.append(f"oldest {duration_text(site.oldest_seconds)}")
    if site.freed_samples:
        lifetime = site.mean_lifetime_seconds
        after = f" after {duration_text(lifetime)} on average" if lifetime else ""
        parts.append(f"{site.freed_samples:,}{'' if view == 'allocated' else ' more'} freed{after}")
    return ", ".join(parts)


def fault(summary: FaultSummary) -> str:
    where = ""
    if summary.offset is not None and summary.size is not None:
        where = f" at offset {summary.offset} of a {summary.size}-byte block"
    return f"Heap {summary.kind}{where}" + (f" in process {summary.pid}." if summary.pid else ".")


def fault_steps(summary: FaultSummary) -> list[tuple[str, Frames]]:
    """A heading and a stack for the access, the free and the allocation."""
    steps = (
        ("Accessed", summary.accessed, summary.accessed_thread, summary.accessed_seconds),
        ("Freed", summary.freed, summary.freed_thread, summary.freed_seconds),
        ("Allocated", summary.allocated, summary.allocated_thread, summary.allocated_seconds),
    )
    return [
        (
            verb
            + (f" in thread {thread}" if thread else "")
            + ("" if seconds is None else f", {seconds:.6f} s after the start"),
            frames,
        )
        for verb, frames, thread, seconds in steps
        if frames or thread
    ]


def grouped_frees(frees: list[FreeSummary]) -> list[tuple[str, FreeSummary]]:
    """A heading and the latest free, for each pair of stacks."""
    groups: dict[object, list[FreeSummary]] = {}
    for free in frees:
        groups.setdefault((free.kind, free.allocated, free.freed), []).append(free)

    def heading(latest: FreeSummary, *earlier: FreeSummary) -> str:
        parts = [f"{latest.kind} of {latest.size} bytes at {latest.address or 0:#x}"]
        if latest.seconds_ago is not None:
            parts.append(f"{duration_text(latest.seconds_ago)} earlier")
        if latest.lifetime_seconds is not None:
            parts.append(f"aged {duration_text(latest.lifetime_seconds)}")
        return ", ".join(parts) + (f" (and {len(earlier)} more like it)" if earlier else "")

    return [(heading(*group), group[0]) for group in groups.values()]


def small_print(profile: Profile) -> list[str]:
    lines = caveats(profile)
    if profile.period_bytes and profile.unseen_bytes:
        lines.append(
            f"Ranges are 95% intervals. At one sample in {size_text(profile.period_bytes)}, a site "
            f"of up to {size_text(profile.unseen_bytes)} could have gone unseen."
        )
    if any(site.holding and site.holding.held for site in profile.sites):
        lines.append(
            "A stale pointer, as in a reused block that was never cleared, can make a whole leak "
            "look held."
        )
    lost, unparsed = profile.lost_events, profile.unparsed_lines
    return [*lines, f"{counted(lost, 'lost event')}, {counted(unparsed, 'unparsed line')}."]


def glossary(sites: list[Site]) -> list[str]:
    words = dict.fromkeys(site.verdict for site in sites)
    return [f"{word}: {trends.MEANINGS[word]}." for word in words if word in trends.MEANINGS]
