"""What a reader must know before trusting a profile's numbers."""

from collections.abc import Iterator

from poireau import runtimes
from poireau.analysis import resident
from poireau.model.process import Process
from poireau.model.profile import Profile
from poireau.model.store import Store
from poireau.units import counted


def about_sums(profile: Profile) -> list[str]:
    """For a total that the heap may never have reached at one time."""
    holders = [process for process in profile.processes if process.estimate.samples]
    if len(holders) > 1 and profile.view == "peak" and any(not s.blocks for s in profile.sites):
        return ["This adds up each process's own peak, so the true peak may be lower."]
    ended = [process for process in holders if process.state not in ("running", "recorded")]
    if len(holders) > 1 and ended and profile.view == "live":
        return [f"This includes what {counted(len(ended), 'process', 'processes')} held on ending."]
    return []


def about_peak(profile: Profile) -> list[str]:
    if profile.view != "peak" or (profile.rss_bytes or 0) < 2 * profile.estimate.bytes_high:
        return []
    return [
        "The peak is that of malloc's heap alone. RSS also has files, stacks, mappings, free "
        "space and any runtime's own heap; `poireau memory PID` gives their sizes."
    ]


def _about_agents(process: Process) -> Iterator[str]:
    for kind, why in process.source.unsampled:
        yield f"The {runtimes.HEAPS[kind].title} is not sampled, because {why}."


def caveats(store: Store, processes: list[Process]) -> list[str]:
    found = list(dict.fromkeys(process.warning for process in processes if process.warning))
    found += dict.fromkeys(hint for process in processes for hint in process.source.hints)
    found += dict.fromkeys(note for process in processes for note in _about_agents(process))
    if store.unrepaired_losses:
        found.append(
            "Events were lost, so a freed block may be shown as live, or a live one be missing. "
            "Use a longer period, or a ledger, which repairs losses."
        )
    elif store.lost_events:
        found.append("Events were lost, but the live samples were checked against the ledger.")
    if (
        any(not p.source.is_complete and p.state == "running" for p in processes)
        or store.unmatched_frees
    ):
        found.append("Blocks allocated before the first event are not counted.")
    if damaged := sum(p.source.damaged for p in processes if not p.is_mostly_damaged):
        found.append(f"This is a partial result: {counted(damaged, 'record')} could not be read.")
    if unexplained := resident.unexplained_size(store, processes):
        found.append(unexplained)
    return found
