"""The breakdown of RSS, and the stacks of mappings and threads, in words and rows."""

from poireau.model.breakdown import PARTS, Details, Parts
from poireau.model.profile import Profile, Site
from poireau.render import findings
from poireau.render.text.terminal import BOLD, DIM, RED, Page
from poireau.units import MIB, size_text

TITLES = {"mapping": "Mappings", "thread": "Threads not yet joined"}
_QUIET_STACKS = 3


def _label(part: str, details: Details) -> str:
    return "heap, live and free" if part == "heap" and not details.is_split else PARTS[part]


def _ranked(parts: Parts) -> list[tuple[str, int]]:
    return sorted(((p, size) for p, size in parts.sizes.items() if size), key=lambda p: -p[1])


def _whole(profile: Profile) -> str:
    is_family = sum(bool(process.memory) for process in profile.processes) > 1
    return "Resident, with shared pages counted once" if is_family else "RSS"


def summary(profile: Profile) -> str:
    """One line, or "" where there is no breakdown."""
    parts, details = profile.memory, profile.memory_details or Details()
    if not parts:
        return ""
    sizes = {_label(part, details): size for part, size in parts.sizes.items()}
    for region in (region for region in details.regions if region.part == "mappings"):
        sizes[region.name] = region.bytes
        sizes[PARTS["mappings"]] -= region.bytes
    shown = sorted((n for n in sizes if 100 * sizes[n] >= parts.total), key=lambda n: -sizes[n])
    listed = ", ".join(f"{name} {size_text(sizes[name])}" for name in shown)
    return f"{_whole(profile)}, {size_text(parts.total)}: {listed}. {caveat(profile)}".strip()


def largest(profile: Profile) -> str:
    if not profile.processes:
        return "No process matches --comm."
    if not (profile.memory and profile.memory.total):
        return "Its memory could not be read. It may have just ended."
    part, size = _ranked(profile.memory)[0]
    label = _label(part, profile.memory_details or Details())
    pid = profile.processes[0].pid
    step = f" `poireau {pid}` says whether it is growing, and where." * profile.is_current
    return (
        f"The largest part, {size_text(size)} of {size_text(profile.memory.total)}: {label}.{step}"
    )


def rows(profile: Profile) -> list[list[str]]:
    parts, details = profile.memory or Parts(), profile.memory_details or Details()
    found = [[_whole(profile), size_text(parts.total), "", "of which"]]
    for part, size in _ranked(parts):
        inside = [
            f"{region.name} {size_text(region.bytes)}"
            for region in details.regions
            if region.part == part and 100 * region.bytes >= parts.total
        ]
        if part == "allocator_free" and parts.returnable is not None:
            inside.append(f"malloc_trim would return {size_text(parts.returnable)}")
        share = f"{size / (parts.total or 1):.0%}"
        found.append([_label(part, details), size_text(size), share, ", ".join(inside)])
    return found


def caveat(profile: Profile) -> str:
    if not (profile.memory_details and profile.memory_details.is_out_of_time):
        return ""
    return "Time ran out, so this breakdown is partial. `poireau memory --budget 30s` looks longer."


def notable_stacks(profile: Profile, kind: str, most: int) -> list[tuple[str, Site]]:
    """A heading for each that grows, and for the few largest if they are much of the RSS."""
    listed = profile.sites_of(kind)
    growing = {n for f in profile.growing if f.kind == kind for n in f.stacks[:_QUIET_STACKS]}
    least = max(profile.memory.total / 20, 4 * MIB) if profile.memory else float("inf")
    large = {n for n, site in enumerate(listed[:_QUIET_STACKS]) if site.estimate.bytes > least}
    found = []
    for index in [*sorted(growing), *sorted(large - growing)][: most or None]:
        site = listed[index]
        heading = f"{kind} #{index + 1} {findings.amount(site.estimate)}"
        if site.growing:
            heading += f", growing by {findings.growth(site, profile)}"
        elif index in growing:
            heading += ", one of several stacks that grow together"
        found.append((heading, site))
    return found


def unit(profile: Profile) -> str:
    return "address space, not all of it resident" if profile.is_address_space else "resident bytes"


def title(profile: Profile, kind: str) -> str:
    return f"{TITLES[kind]}, by {unit(profile)}"


def add_table(page: Page, profile: Profile) -> None:
    if profile.memory:
        page.gap()
        page.table(rows(profile), right=(1, 2))
        if text := caveat(profile):
            page.prose(text, DIM)


def add_processes(page: Page, profile: Profile) -> None:
    measured = [(process.memory, process) for process in profile.processes if process.memory]
    if measured[1:]:
        measured.sort(key=lambda pair: -pair[0].total)
        found = [["process", "RSS", "heap", "free", "stacks", "mappings", "shared", "files"]]
        for parts, process in measured[: page.style.top or None]:
            sizes = [parts.total, *parts.sizes.values()][: len(found[0]) - 1]
            found.append([findings.process_name(process), *map(size_text, sizes)])
        page.gap()
        page.table(found, right=tuple(range(1, len(found[0]))))


def add_stacks(page: Page, profile: Profile) -> None:
    for kind in TITLES:
        for rank, (heading, site) in enumerate(notable_stacks(profile, kind, page.style.top)):
            page.gap()
            if not rank:
                page.line(f"{title(profile, kind)}:", DIM)
            page.line(heading, RED if site.growing else BOLD)
            page.line("   " + findings.site_details(site, profile.view), DIM)
            page.stack(site.frames, cut=site.cut)
