"""The text of `poireau ps`: the answer, the processes, the limits, deaths, and the next step."""

from collections.abc import Sequence
from math import inf
from typing import TypeVar

from poireau.messages import printable
from poireau.model.listing import ListedLimit, ListedProcess, Listing, Service, is_under
from poireau.render.text.terminal import BOLD, DIM, RED, YELLOW, Page, Style, shortened
from poireau.units import counted, duration_text, size_text

_WIDTH, _LIMITS, _DEATHS = 100, 5, 3
_YOUNG_SECONDS = 60  # its growth may well be its start-up
USUAL_TOP = 10
_Row = TypeVar("_Row")


def _rate(bytes_per_second: float) -> str:
    return f"{size_text(60 * bytes_per_second)}/min" if bytes_per_second else "-"


def _short(text: str, width: int) -> str:
    return shortened(printable(text), width)


def _tail(path: str, width: int) -> str:
    """The end of a cgroup's name says most."""
    path = printable(path)
    return path if len(path) <= width else "..." + path[3 - width :]


def _place(listed: ListedLimit) -> str:
    return f"cgroup {_tail(listed.limit.cgroup, 40)}" if listed.limit.cgroup else "the machine"


def _fullness(listed: ListedLimit) -> str:
    limit = listed.limit
    share = limit.used_bytes / max(limit.limit_bytes, 1)
    text = f"{_place(listed)} is at {share:.0%} of {size_text(limit.limit_bytes)}"
    if listed.seconds_left is not None:
        text += f", and at this rate is full in {duration_text(listed.seconds_left)}"
    if listed.seconds_left is not None and limit.swap_room:
        text += f"; it can then swap {size_text(limit.swap_room)}"
    return f"{text[0].upper()}{text[1:]}."


def _subject(service: Service) -> tuple[str, ListedProcess, float]:
    """What to call it, which process to ask about, and its rate. One worker may be alone in it."""
    growing = [each for each in service.members if each.growth]
    one = growing[0] if len(growing) == 1 else service.leader
    workers = f", in {len(growing)} of its processes," if len(growing) > 1 else ""
    return f"{one.name} (pid {one.pid}){workers}", one, service.growth


def _answer(listing: Listing) -> tuple[str, str, str]:
    """The opening sentences, their colour, and the next step."""
    first, nearest = listing.services[:1], listing.limits[:1]
    for each in listing.limits:
        is_ours = each.limit.cgroup or listing.is_whole_machine
        if is_ours and each.tmpfs_growth > sum(service.growth for service in first):
            return (
                f"Files in tmpfs, or shared memory, are growing by {_rate(each.tmpfs_growth)}. "
                + _fullness(each),
                RED,
                "`df -h -t tmpfs` and `ipcs -m` say where. In a container, run them inside it.",
            )
    if first and first[0].growth:
        name, one, rate = _subject(first[0])
        step = f"`poireau {one.pid}` says what in it is growing."
        if not one.has_ended:
            over = [each for each in listing.limits if is_under(one.cgroup, each.limit.cgroup)]
            limits = dict.fromkeys(over[:1] + nearest)  # a slower process may be nearer to its own
            young = f", but started only {duration_text(one.age_seconds)} ago" * (
                one.age_seconds < _YOUNG_SECONDS
            )
            sentences = [f"{name} is growing by {_rate(rate)}{young}.", *map(_fullness, limits)]
            return " ".join(sentences), RED, step
        if all(death.pid != one.pid for death in listing.deaths):
            step = "it left no ledger. Start it with `poireau exec -- COMMAND`, to keep one."
        return f"{name} was growing by {_rate(rate)}, and has ended.", RED, step
    watched = duration_text(listing.seconds)
    if not first:
        opening = "No such process is running."
    elif listing.slowest_visible == inf:
        opening = "That was too short a watch to tell what is growing."
    else:
        opening = (
            f"No process grew steadily in {watched}. Growth under "
            f"{_rate(listing.slowest_visible)}, or in rare steps, needs a longer --for."
        )
    if listing.deaths:
        step = f"`poireau {listing.deaths[0].pid}` says what it held at the end."
    elif first:
        step = f"`poireau {first[0].leader.pid}` says what the largest holds."
    else:
        step = "`poireau ps` alone lists every process."
    return " ".join([opening, *map(_fullness, nearest)]), BOLD, step


def _row(name: str, leader: ListedProcess, members: Sequence[ListedProcess]) -> list[str]:
    change = sum(each.change_bytes for each in members)
    sampled = {each.is_sampled for each in members}
    return [
        str(leader.pid),
        name,
        size_text(sum(each.rss_bytes for each in members)),
        f"{'+' * (change > 0)}{size_text(change)}" if change else "-",
        _rate(sum(each.growth or 0 for each in members)),
        "some" if len(sampled) > 1 else {True: "yes", False: "no", None: "?"}[leader.is_sampled],
        _tail(leader.cgroup or "?", 21),
    ]


def _rows(service: Service) -> list[list[str]]:
    leader, members = service
    title = _short(f"{leader.name} {leader.script}".strip(), 24)
    if len(members) == 1:
        return [_row(title + " (ended)" * leader.has_ended, leader, members)]
    rows = [_row(f"{title} x{len(members)}", leader, members)]
    return rows + [_row("  the fastest", members[0], members[:1])] * bool(service.growth)


def _first(rows: Sequence[_Row], usual: int, top: int) -> Sequence[_Row]:
    """--top widens the short lists too."""
    return rows[: usual if top <= USUAL_TOP else top] if top else rows


def _processes(page: Page, services: Sequence[Service]) -> None:
    rows: list[list[str]] = []
    shown = []
    for service in services:
        if 0 < page.style.top <= len(rows):
            break
        rows += _rows(service)
        shown.append(service)
    heading = ["pid", "name", "RSS", "change", "growing by", "sampled", "cgroup"]
    page.table([heading, *rows], right=(0, 2, 3, 4))
    if rest := services[len(shown) :]:
        count = counted(sum(len(each.members) for each in rest), "more process", "more processes")
        growing = sum(bool(one.growth) for each in rest for one in each.members)
        page.line(f"  ... and {count}, {growing or 'none'} growing (--top 0 lists all)", DIM)
    if any(len(each.members) > 1 for each in shown):
        page.line("  xN adds up a process and its workers, so what they share counts N times.", DIM)


def _limits(page: Page, limits: Sequence[ListedLimit]) -> None:
    shown = _first(limits, _LIMITS, page.style.top)
    rows = [["limit on", "used", "of", "tmpfs", "page cache", "growing by", "full in", "OOM kills"]]
    for each in shown:
        limit = each.limit
        sizes = (limit.used_bytes, limit.limit_bytes, limit.tmpfs_bytes, limit.cache_bytes)
        rows.append(
            [
                _tail(limit.cgroup or "the machine", 21),
                *map(size_text, sizes),
                _rate(each.growth),
                "-" if each.seconds_left is None else duration_text(each.seconds_left),
                str(limit.oom_kills or "-"),
            ]
        )
    page.table(rows, right=tuple(range(1, 8)))
    if len(shown) < len(limits):
        page.line(f"  ... and {counted(len(limits) - len(shown), 'more limit')}", DIM)
    page.line("  Used includes tmpfs. It leaves out page cache, which the kernel can drop.", DIM)


def render(listing: Listing, style: Style) -> bytes:
    page = Page(style._replace(width=style.width or _WIDTH))
    opening, colour, step = _answer(listing)
    page.prose(opening, colour)
    if listing.services:
        page.gap()
        _processes(page, listing.services)
    if listing.limits:
        page.gap()
        _limits(page, listing.limits)
    page.gap()
    deaths = _first(listing.deaths, _DEATHS, style.top)
    for death in deaths:
        ago = duration_text(max(listing.time - death.time, 1))
        name = _short(death.name or "?", 30)
        fate = "Out of heap" if death.heap_was_full else "Killed"
        page.line(f"{fate}: {name} (pid {death.pid}), last active {ago} ago.", YELLOW)
    if len(deaths) < len(listing.deaths):
        page.line(f"... and {len(listing.deaths) - len(deaths)} more; --format json has all", DIM)
    for note in listing.notes:
        page.prose(note, DIM)
    page.gap()
    page.prose(f"Next: {step}", BOLD)
    return page.encode()
