"""The answer, from the outside in: which process, which line, what holds it, and what to do."""

from poireau import runtimes
from poireau.analysis import blame, blind_spots, coverage
from poireau.analysis.growth import trends
from poireau.model.heaps import MALLOC
from poireau.model.profile import BlindSpot, Finding, Gain, Profile, Site
from poireau.render import findings, headline, holders
from poireau.units import counted, duration_text, size_text

_MOST_GAINS, _MOST_SUSPECTS = 3, 2
_MAY_GROW = (trends.GROWING, trends.UNCLEAR, trends.UNKNOWN)


def hiding(profile: Profile) -> list[BlindSpot]:
    return [spot for spot in profile.blind_spots if blind_spots.hides_a_process([spot])]


def _state(profile: Profile, subject: str) -> str:
    if profile.view != "live":
        return f"{subject}: {findings.totals(profile)[0].lower()}{findings.totals(profile)[1:]}"
    if (rate := profile.growth_bytes_per_second) and not findings.may_be_garbage(profile):
        verb = "is" if profile.is_running else "was"
        return f"{subject} {verb} growing by {findings.rate(rate, profile)}."
    if spots := hiding(profile):
        is_early = all(spot.kind == coverage.TOO_EARLY for spot in spots)
        return f"{subject}: {'too early to tell' if is_early else 'cannot rule out a leak'}."
    if not profile.is_running:
        own = [
            f"{findings.amount(h.estimate)} in the {findings.heap_title(h)}" for h in profile.heaps
        ]
        held = " and ".join([*own, findings.amount(profile.estimate) + " from malloc" * bool(own)])
        return f"{subject} held {held} at the end."
    return f"{subject} is {'not' if findings.is_cleared(profile) else 'not clearly'} growing."


def opening(profile: Profile) -> list[str]:
    """Which process, whether it grows, and how near its limit is."""
    if not profile.processes:
        return [*headline.ending(profile), "Cannot rule out a leak."]
    ending, subject = headline.ending(profile), findings.subject(profile)
    is_named = ending and ending[0].startswith(subject)
    state = _state(profile, "It" if is_named else subject).replace(",:", ":")
    if state.startswith("It: "):
        state = state[4].upper() + state[5:]
    return [*ending, state, *findings.about_rss(profile)]


def sites_of(finding: Finding, profile: Profile) -> list[Site]:
    """The one that best stands for it comes first."""
    sites = [profile.sites_of(finding.kind)[n] for n in finding.members]
    name = finding.lead.name
    return sorted(sites, key=lambda s: (all(f.name != name for f in s.frames), not s.growing))


def _pids(finding: Finding, profile: Profile) -> list[int]:
    each = (site.pids or (b.pid for b in site.blocks) for site in sites_of(finding, profile))
    return list(dict.fromkeys(pid for pids in each for pid in pids if pid))


def _holds(finding: Finding, profile: Profile) -> str:
    heap = runtimes.HEAPS.get(finding.kind, MALLOC)
    text = f"holds {findings.amount(finding.estimate)}{heap.where}"
    if heap.is_address_space and profile.is_address_space:
        text += " (address space, which may not have been resident)"
    if profile.processes[1:] and (pids := _pids(finding, profile)):
        text += f" in {len(pids)} processes" if pids[1:] else f" in pid {pids[0]}"
    seconds = finding.growing_for_seconds
    return text + (f" and has grown for {duration_text(seconds)}." if seconds else ".")


def _gain(gain: Gain) -> str:
    noun = ("entry", "entries") if gain.is_container else ("instance", "instances")
    seconds = duration_text(gain.seconds)
    return f"{gain.name} gained {counted(gain.gained, *noun)} in {seconds}, to {gain.count:,}."


def _without_growth(profile: Profile) -> list[str]:
    gains = sorted(profile.gains, key=lambda gain: not gain.is_container)[:_MOST_GAINS]
    others = [gain.name for gain in profile.gains if gain.is_container][_MOST_GAINS:]
    also = [f"Also growing: {', '.join(others)}."] * bool(others)
    cause = [profile.memory_cause] if profile.memory_cause else []
    unseen = [spot.finding for spot in hiding(profile)]
    if profile.view != "live":
        return [findings.verdict(profile), *unseen]
    if profile.growth_bytes_per_second:
        return [*(_gain(gain) for gain in gains), *also, *cause, *unseen]
    if unseen:
        return [*(_gain(gain) for gain in gains if gain.is_container), *also, *unseen]
    verdict = findings.verdict(profile)
    if profile.is_running:  # so the opening has said it
        verdict = verdict.removeprefix(findings.NO_GROWTH).strip()
    return [verdict, *cause]


def _suspects(finding: Finding, profile: Profile) -> list[Finding]:
    """For growth that shows none of the user's code: the largest of theirs in the same heap."""
    heap = runtimes.HEAP_FRAMES.get(finding.lead)
    if not heap and not blame.is_runtimes(finding.lead):
        return []
    kin = (each for each in profile.findings if each.kind == (heap or finding).kind)
    found = [
        each
        for each in kin
        if not blame.is_runtimes(each.lead) and (heap or each.verdict in _MAY_GROW)
    ]
    return sorted(found, key=lambda each: -each.estimate.bytes)[:_MOST_SUSPECTS]


def _about_suspects(finding: Finding, profile: Profile) -> list[str]:
    found = _suspects(finding, profile)
    names = ", ".join(f"{findings.title(f)} with {size_text(f.estimate.bytes)}" for f in found)
    if finding.lead in runtimes.HEAP_FRAMES:
        return ["No line in it shows growth yet.", *[f"The largest: {names}."] * bool(found)]
    return [f"None of your code is on that stack. These may be growing with it: {names}."] * bool(
        found
    )


def _culprit(profile: Profile) -> Finding | None:
    """What grows; or the largest in a heap that has no room left to grow in."""
    full = {heap.kind for heap in profile.heaps if heap.ran_out}
    inside = (finding for finding in profile.findings if finding.kind in full)
    return next(iter(profile.growing), max(inside, key=lambda f: f.estimate.bytes, default=None))


def explanation(profile: Profile) -> list[str]:
    """The line and what holds its memory; or else as much as is known."""
    if not (finding := _culprit(profile)):
        return [*filter(None, [*_without_growth(profile), holders.summary(profile)])]
    title = findings.title(finding)
    if holder := finding.holder:
        verb = "It is filled" if holder.is_filled_by_lead else "Most of that was allocated"
        name = holders.described(holder) + "," * bool(holder.type)
        found = [f"{name} {_holds(finding, profile)}", f"{verb} by {title}."]
    else:
        known = holders.sentences(finding, profile) if holders.of(finding, profile) else []
        gains = [_gain(gain) for gain in profile.gains if gain.is_container]
        found = [f"{title} {_holds(finding, profile)}", *(known[:2] or gains[:1])]
    if finding.inlined:
        found.append(
            f"At first that went through {finding.inlined.label}, which may be inlined now."
        )
    elif not holder:
        found += _about_suspects(finding, profile)
    if (heap := runtimes.HEAPS.get(finding.kind, MALLOC)).is_counted:
        found.insert(0, f"{heap.title} are piling up, {finding.estimate.objects:,} so far:")
    return found + findings.about_pool(finding, profile)


def _step_for(finding: Finding, profile: Profile) -> str:
    title, retention = findings.title(finding), holders.of(finding, profile)
    if finding.holder:
        return runtimes.of_heap(finding.kind).step_for_holder(finding.holder.name)
    if retention and 2 * retention.lost > retention.samples:
        return f"Free what {title} allocates."
    if (root := holders.chief_root(retention)) and root.kind != "mapping":
        return f"Bound or expire what {root.name} keeps."
    if step := runtimes.HEAPS.get(finding.kind, MALLOC).step:
        return step
    running = [p.pid for p in profile.processes if p.state == "running" and profile.is_current]
    pids = [pid for pid in _pids(finding, profile) or running if pid in running]
    command = runtimes.HEAPS.get(finding.kind, MALLOC).holder_command
    if pids and command and not retention:
        return f"`{command.format(pids[0])}` names what holds it."
    if finding.inlined:
        title = finding.inlined.label
    elif suspects := _suspects(finding, profile):
        title = findings.title(suspects[0])
    elif finding.lead in runtimes.HEAP_FRAMES:
        return next((spot.step for spot in hiding(profile) if spot.step), "")
    return f"Look at {title}, and at what keeps its memory."


def next_step(profile: Profile) -> str:
    """One step that has not been taken, and that can work. Empty if there is none."""
    if finding := _culprit(profile):
        return _step_for(finding, profile)
    if containers := [gain for gain in profile.gains if gain.is_container]:
        step = next((spot.step for spot in hiding(profile) if spot.step), "")
        return f"Look at what fills {containers[0].name}. {step}".strip()
    if step := next((spot.step for spot in hiding(profile) if spot.step), ""):
        return step
    is_settled = findings.is_cleared(profile) and not profile.growth_bytes_per_second
    if profile.is_running and profile.view == "live" and not is_settled:
        return "Look again later, under load."
    return ""
