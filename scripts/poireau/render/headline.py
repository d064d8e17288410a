"""What a report says first: who died, the verdict, and what that verdict could not see."""

from collections.abc import Iterator

from poireau.analysis import blind_spots, coverage
from poireau.model.profile import Death, Profile
from poireau.render import findings
from poireau.units import counted, moment_text


def _deaths(profile: Profile) -> list[Death]:
    """Profiles that were saved without a list of deaths still have each process's state."""
    killed = [p for p in profile.processes if p.state == "killed" and p.estimate.samples]
    return profile.deaths or [Death(process.pid, process.name) for process in killed]


def _full_heaps(profile: Profile) -> Iterator[str]:
    for heap in profile.heaps:
        if who := heap.ran_out:
            when = "" if who.time is None else f" at {moment_text(who.time)}"
            yield f"{_name(who)} ran out of room in the {findings.heap_title(heap)}{when}."


def _name(who: Death) -> str:
    return f"{who.name or 'A process'}{f' (pid {who.pid})' if who.pid else ''}"


def ending(profile: Profile) -> list[str]:
    return [*_full_heaps(profile), *_end(profile)]


def _end(profile: Profile) -> list[str]:
    if deaths := _deaths(profile):
        pid, when = deaths[0].pid, deaths[0].time
        sentence = f"{_name(deaths[0])} was killed or crashed"
        if when is not None:
            sentence += f", last seen alive at {moment_text(when)}"
        others = counted(len(deaths) - 1, "other process", "other processes")
        sentence += f", and {others} before it" * bool(deaths[1:]) + "."
        is_left_out = all(process.pid != pid for process in profile.processes)
        return [
            sentence + " The rest is about what runs now." * (is_left_out and profile.is_running)
        ]
    if profile.processes and all(process.state == "ended" for process in profile.processes):
        return [
            f"{findings.process_name(profile.processes[0])} has ended; this is its last reading."
        ]
    return []


def parts(profile: Profile) -> tuple[list[str], list[str]]:
    """The sentences that answer, and those that qualify the answer."""
    verdict, unseen = findings.verdict(profile), [spot.message for spot in profile.blind_spots]
    cause = [profile.memory_cause] if profile.memory_cause else []
    cause += (text for each in profile.growing[:1] for text in findings.about_pool(each, profile))
    rss = []
    if growth := profile.rss_growth_bytes_per_second:
        rss = [f"RSS is growing by {findings.rate(growth, profile)}."]
    if profile.growing or not blind_spots.hides_a_process(profile.blind_spots):
        return [*ending(profile), *(rss * (not profile.growing)), verdict], [*cause, *unseen]
    is_early = profile.blind_spots[0].kind == coverage.TOO_EARLY  # whose message says so
    doubt = rss or ["Cannot rule out a leak."] * (profile.view == "live" and not is_early)
    seen = [f"Of what was seen: {verdict}"] * bool(profile.sites)
    return [*ending(profile), *doubt], [*unseen, *cause, *seen]


def text(profile: Profile) -> str:
    answer, rest = parts(profile)
    return " ".join([*answer, *rest])


def warnings(profile: Profile) -> list[str]:
    """For formats that carry no verdict."""
    return ending(profile) + [spot.message for spot in profile.blind_spots]


def is_alarming(profile: Profile) -> bool:
    is_blind = blind_spots.hides_a_process(profile.blind_spots)
    return bool(profile.growth_bytes_per_second or profile.growing or is_blind or ending(profile))


def other_notes(profile: Profile) -> list[str]:
    said = {text for spot in profile.blind_spots for text in (spot.message, spot.step)}
    return [note for note in profile.notes if note not in said]
