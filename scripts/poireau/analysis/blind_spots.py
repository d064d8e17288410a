"""What was not seen, and so what a profile cannot vouch for. Each message names the cure."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from poireau.analysis import blame, coverage, resident, teardown
from poireau.analysis.growth import attach_artifacts
from poireau.analysis.sites import held_by
from poireau.model.process import Process
from poireau.model.profile import BlindSpot, Death, Profile
from poireau.model.store import Store, Unseen
from poireau.units import MIB, counted, size_text

_LINK_IN = "Link the sampler in, with `poireau lib --link-flags --wrap malloc` or its Rust crate."
_ABOUT_PROCESSES = {
    "static": "Not seen: {who}, statically linked, so nothing can be preloaded. " + _LINK_IN,
    "setuid": "Not seen: {who}, setuid or setgid, so LD_PRELOAD is ignored. Use a plain copy.",
    "own_allocator": (
        "Not seen: {who}, whose own allocator comes before libpoireau.so. " + _LINK_IN
    ),
    "no_ledger": (
        "Not seen: {who}, running without libpoireau.so. Keep LD_PRELOAD in the environment, and "
        "the library where that user and root directory can read it."
    ),
    "replaced": (
        "Not seen: what {who} went on to exec, which left no ledger. It must be linked "
        "dynamically, and keep LD_PRELOAD and POIREAU_LEDGER_DIR."
    ),
    "unreadable": (
        "Not seen: {who}, whose memory cannot be read. Run this as root; `poireau doctor {pid}` "
        "says why."
    ),
    "left_running": (
        "Not seen to the end: {who}, left running by the command. Keep it in the foreground, or "
        "use `poireau snapshot {pid}`."
    ),
    "children_without_file": (
        "Not seen: forked children of {who}, which could not make a ledger file. Let them write "
        "to POIREAU_LEDGER_DIR, or use `poireau snapshot {pid} --children`."
    ),
    "other_memory": (
        "Not seen: nearly all the memory of {who}, which never came from malloc. If an allocator "
        "is linked into the program, link the sampler in too: `poireau doctor {pid}` says how."
    ),
    "detached": "Not seen: what {who} allocates, since it is detached. Use `poireau attach {pid}`.",
    "copied_free": (
        "Not judged: code in {who} that frees through a pointer copied before the attach, so its "
        "sizes may be too high. Start it with LD_PRELOAD to see those frees."
    ),
    "unsampled": (
        "Not seen: most of the memory that {who} has gained since the attach. Its code may have "
        "kept malloc's old address, or be in a dlmopen namespace. `poireau memory {pid}` says "
        "which part is large; start it with LD_PRELOAD to see more."
    ),
    "gap": "Not seen: what {who} allocated while detached. `poireau exec` would show all.",
    "teardown": (
        "Not seen: some of what {who} freed as it shut down, so the sizes are too low. Use a "
        "longer period."
    ),
    "children": "Left out: {who}, descended from what was asked for. --children adds them.",
    "late": (
        "Not seen: what {who} allocated before sampling began. `poireau exec` would show all."
    ),
}
# These leave the growth of what was asked for in plain sight. Any other kind could hide it all.
_PARTIAL = (
    *("children", "late", "gap", "turnover", "ended_growing"),
    *("inherited", "freed_at_exit"),
)
# With these, no bound on growth can be given.
_UNBOUNDED = (
    "unsampled",
    "unexplained_growth",
    coverage.UNSAMPLED_HEAP,
    coverage.UNEXPLAINED_MEMORY,
)
# Readers of format 1 have always found these among the notes.
_ALSO_NOTES = ("unexplained_growth", "inherited", "declined", "damaged", "no_process")
ALL_GONE = BlindSpot(
    "no_process", "No profiled process is running. If it was restarted, follow its --ledger-dir."
)


def hides_a_process(spots: Iterable[BlindSpot]) -> bool:
    return any(spot.kind not in _PARTIAL for spot in spots)


def _who(found: list[Unseen]) -> str:
    others = counted(len(found) - 1, "other process", "other processes")
    return f"{found[0].name or 'process'} (pid {found[0].pid})" + f" and {others}" * bool(found[1:])


def _faults_of(process: Process, everyone: list[Process]) -> Iterator[str]:
    if process.source.is_bypassed:
        yield "own_allocator"
    elif resident.is_mostly_unseen(process, everyone):
        yield "other_memory"
    elif resident.outgrows_samples(process):
        yield "unsampled"
    if process.source.began_late:
        yield "late"
    if process.source.is_detached or process.source.has_gap:
        yield "detached" if process.source.is_detached else "gap"
    if process.malloc.missed_frees:
        yield "copied_free"
    if process.source.children_without_file:
        seen = sum(
            p.lineage.parent_image == process.key and not p.source.has_file for p in everyone
        )
        if seen < process.source.children_without_file:
            yield "children_without_file"


def _about_processes(unseen: list[Unseen], processes: list[Process]) -> Iterator[BlindSpot]:
    hints = {process.pid: hint for process in processes for hint in process.source.hints}
    by_kind = defaultdict(list)
    for each in unseen:
        by_kind[each.kind].append(each)
    for kind, message in _ABOUT_PROCESSES.items():
        if found := by_kind.get(kind):
            pid = found[0].pid
            what, step = (each.format(who=_who(found), pid=pid) for each in message.split(". ", 1))
            if kind == "other_memory":  # a runtime knows best why its memory is not seen
                step = hints.get(pid, step)
            yield BlindSpot.of(kind, f"{what}.", step)


def _inherited(processes: list[Process]) -> Iterator[BlindSpot]:
    def is_notable(process: Process) -> bool:
        if process.lineage.inherited_bytes is None:
            return resident.exceeds_heap(process, [process])
        return process.lineage.inherited_bytes > max(held_by(process).bytes / 2, MIB)

    if heirs := [p for p in resident.heirs(processes) if is_notable(p)]:
        size = heirs[0].lineage.inherited_bytes
        yield BlindSpot(
            "inherited",
            f"Not counted: the heap {f'of about {size_text(size)} ' if size else ''}that "
            f"{_who([Unseen('inherited', p.pid, p.name) for p in heirs])} inherited at fork. It is "
            "in the parent's profile, so take a snapshot of the parent with --children.",
        )


def _freed_at_exit(processes: list[Process]) -> Iterator[BlindSpot]:
    heights = {p: height for p in processes if (height := teardown.growth_freed_at_exit(p))}
    if found := sorted(heights, key=lambda process: -heights[process]):
        yield BlindSpot(
            "freed_at_exit",
            f"Not judged: the heap of {_who([Unseen('', p.pid, p.name) for p in found])}, which "
            f"rose past {size_text(heights[found[0]])} and was freed at exit. --view peak shows "
            "what held it; for a verdict, take a snapshot while it runs.",
        )


def _turnover(processes: list[Process]) -> Iterator[BlindSpot]:
    held = {p: held_by(p).bytes for p in processes if attach_artifacts.memory_gained(p) is not None}
    found = [p for p in held if held[p] > MIB and attach_artifacts.outruns_memory(p, held[p])]
    if found := sorted(found, key=lambda process: -held[process]):
        yield BlindSpot(
            "turnover",
            f"Not judged: about {size_text(held[found[0]])} of new blocks in "
            f"{_who([Unseen('', p.pid, p.name) for p in found])}, whose RSS has risen by only "
            f"{size_text(attach_artifacts.memory_gained(found[0]) or 0)}. They may have replaced "
            "older ones, or be untouched. Look again when RSS has grown.",
        )


def _about_samples(store: Store, processes: list[Process]) -> Iterator[BlindSpot]:
    if declined := sum(process.declined for process in processes):
        yield BlindSpot(
            "declined",
            f"The library had no room for {counted(declined, 'sample')}, so the estimates are "
            "low. Use a longer period, or raise the limit on memory or disk that it met.",
        )
    if damaged := sum(process.source.damaged for process in processes if process.is_mostly_damaged):
        yield BlindSpot(
            "damaged",
            f"This is a partial result: {counted(damaged, 'record')} could not be read. If the "
            "ledger is a copy, copy it again.",
        )
    if paths := sorted(store.unread_files):
        others = f" and {counted(len(paths) - 1, 'other file')}" * bool(paths[1:])
        yield BlindSpot(
            "unreadable_file",
            f"Not read: {paths[0]}{others}. `poireau report` on that file says why.",
        )
    if growth := resident.unexplained_growth(store, processes):
        yield BlindSpot("unexplained_growth", growth)


def find(store: Store, processes: list[Process], comm: re.Pattern[str] | None) -> list[BlindSpot]:
    everyone = list(store.processes.values())
    unseen = [u for u in store.unseen.values() if not comm or comm.search(u.name or "")]
    unseen += (Unseen(kind, p.pid, p.name) for p in processes for kind in _faults_of(p, everyone))
    spots = [*_about_processes(unseen, processes), *_about_samples(store, processes)]
    spots += (*_inherited(processes), *_freed_at_exit(processes), *_turnover(processes))
    spots += {spot.kind: spot for p in reversed(processes) for spot in p.blind_spots}.values()
    if not processes and (comm or not store.retired) and not hides_a_process(spots):
        cure = (
            "Check --comm against the names in a report without it."
            if everyone
            else "Wait longer, or check the set-up with `poireau doctor PID`."
        )
        message = f"No process has reported a sample, so this says nothing about leaks. {cure}"
        spots.append(BlindSpot("no_process", message))
    return spots


def deaths(processes: list[Process]) -> list[Death]:
    """Latest first. Among others, one that held nothing is no news, as at the end of a pipe."""
    killed = [
        p for p in processes if p.state == "killed" and (p.malloc.live or len(processes) == 1)
    ]
    found = [Death(process.pid, process.name, process.ended_wall) for process in killed]
    return sorted(found, key=lambda death: -(death.time or 0))


def ended_while_growing(last: Profile, ended: set[int | None]) -> BlindSpot | None:
    """For a follower, whose later profiles leave those processes out. `last` still had them."""
    for finding in last.growing:
        sites = [last.sites_of(finding.kind)[n] for n in finding.members]
        if (pids := {pid for site in sites for pid in site.pids}) and pids <= ended:
            message = (
                f"Process {min(pids)} ended while {blame.label(finding.lead, finding.native)} was "
                f"growing, at {size_text(finding.estimate.bytes)} or more. A successor may leak "
                "there too."
            )
            return BlindSpot("ended_growing", message)
    return None


def add_to(profile: Profile, spots: list[BlindSpot]) -> None:
    """Those that could hide a process come first."""
    if any(finding.stacks for finding in profile.growing):  # so that memory was seen after all
        spots = [spot for spot in spots if spot.kind != "other_memory"]
    if any(spot.kind == coverage.UNSAMPLED_HEAP for spot in spots):  # which says it better
        spots = [spot for spot in spots if spot.kind not in ("other_memory", "unsampled")]
    if any(spot.kind == "unsampled" for spot in spots):
        spots = [spot for spot in spots if spot.kind != coverage.UNEXPLAINED_MEMORY]
    if any(spot.kind in _UNBOUNDED for spot in spots):
        profile.growth_bytes_per_second_high = None
    profile.blind_spots += spots
    profile.blind_spots.sort(
        key=lambda spot: (spot.kind in _PARTIAL, spot.kind == coverage.TOO_EARLY)
    )
    profile.notes[:0] = [spot.message for spot in spots if spot.kind in _ALSO_NOTES]
