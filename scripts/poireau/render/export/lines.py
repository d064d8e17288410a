"""The formats that give one line to a stack: folded, and samples."""

from poireau.messages import printable
from poireau.model.heaps import rooted
from poireau.model.profile import Profile, Site
from poireau.model.stacks import Frames
from poireau.render import headline


def _joined(frames: Frames) -> str:
    names = (frame.label if frame.language else frame.name for frame in frames)
    return ";".join(printable(name).replace(";", ":") for name in names) or "[no stack]"


def _sites(profile: Profile) -> list[tuple[Frames, Site]]:
    return [(rooted(s.frames, heap.kind), s) for heap in profile.sampled_heaps for s in heap.sites]


def folded(profile: Profile) -> bytes:
    """Outermost frame first, as flamegraph.pl and speedscope read it."""
    totals: dict[str, int] = {}
    for frames, site in _sites(profile):
        stack = _joined(frames[::-1])
        totals[stack] = totals.get(stack, 0) + site.estimate.bytes
    if profile.ignored_sites:
        totals["[ignored]"] = profile.ignored_bytes
    for warning in headline.warnings(profile):  # the format has no comments
        totals[f"[{printable(warning).replace(';', ',')}]"] = 0
    return "".join(f"{stack} {size}\n" for stack, size in totals.items()).encode()


def _seconds(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.3f}"


def samples(profile: Profile) -> bytes:
    """Innermost frame first. A site known only by its sum gets one line, with a count."""
    lines = [f"# {printable(warning)}" for warning in headline.warnings(profile)]
    for frames, site in _sites(profile):
        stack, estimate = _joined(frames), site.estimate
        lines += (
            f"size={b.size} c_age={_seconds(b.age_seconds)} alloc={stack}" for b in site.blocks
        )
        if not site.blocks and estimate.samples:
            mean = estimate.sampled_bytes // estimate.samples
            lines.append(f"size={mean} c_age=unknown count={estimate.samples} alloc={stack}")
    lines += (
        f"# {printable(free.kind)}={free.size} f_age={_seconds(free.seconds_ago)} "
        f"allocated={_joined(free.allocated)} freed={_joined(free.freed)}"
        for free in profile.recent_frees
    )
    if profile.lost_events or profile.unparsed_lines or profile.occasion:
        occasion = f"{printable(profile.occasion)}: " if profile.occasion else ""
        lines.append(
            f"# {occasion}lost_events={profile.lost_events} unparsed_lines={profile.unparsed_lines}"
        )
    return "".join(f"{line}\n" for line in lines).encode()
