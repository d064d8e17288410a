"""The words for what `poireau why` found, and the pointer to it where it has not looked."""

from functools import partial

from poireau.analysis import blame
from poireau.model import retention
from poireau.model.profile import Finding, NamedHolder, Profile, Site
from poireau.model.retention import Retention, Root
from poireau.render import findings
from poireau.units import counted, size_text

_MOST_ROOTS = 3
_MUCH = 0.05  # of the heap


def _sites(subject: Site | Finding, profile: Profile) -> list[Site]:
    return [subject] if isinstance(subject, Site) else [profile.sites[n] for n in subject.sites]


def of(subject: Site | Finding, profile: Profile) -> Retention | None:
    return retention.total(site.holding for site in _sites(subject, profile))


def chief_root(holding: Retention | None) -> Root | None:
    """The one that holds most of it, unless another may as well."""
    for root in holding.roots[:1] if holding else ():
        if holding and 2 * root.samples > holding.samples and not root.rival:
            return root
    return None


def root_name(root: Root) -> str:
    return f"{root.name} (a global of {root.module})" if root.module else root.name


def container(holder: NamedHolder | Root) -> str:
    """Like "a dict of 610,000 entries". Empty if its type is not known."""
    if not holder.type:
        return ""
    if holder.is_chain:
        return f"a chain of {f'{holder.length:,} ' if holder.length else ''}{holder.type} objects"
    article = "an" if holder.type[0].lower() in "aeio" else "a"
    length = "" if holder.length is None else f" of {counted(holder.length, 'entry', 'entries')}"
    return f"{article} {holder.type}{length}"


def described(holder: NamedHolder | Root) -> str:
    """Like "shop.SESSIONS, a dict of 610,000 entries"."""
    return ", ".join(filter(None, (holder.name, container(holder))))


def _held(root: Root) -> str:
    if root.kind == retention.VARIABLE:
        return f"Held by {described(root)}"
    if root.rival:
        return f"Held by one of several roots, such as {root.rival} or {root_name(root)}"
    steps = (f"a block of {size_text(h.size)} from {blame.title(h.frames)}" for h in root.through)
    through = f", through {', then '.join(steps)}" if root.through else ""
    return f"Held by {root_name(root)}{through}"


def _share(holding: Retention, count: int) -> str:
    if count == holding.samples:
        return "its 1 sample" if count == 1 else f"all {count:,} of its samples"
    return f"{count:,} of its {holding.samples:,} samples"


def _lost(holding: Retention) -> str:
    lost = f"any of its {holding.lost:,} samples"
    lost = lost if 1 < holding.lost == holding.samples else _share(holding, holding.lost)
    if holding.causes and 2 * holding.causes[0].samples > holding.lost:
        return f"Lost, for {_share(holding, holding.lost)}: {holding.causes[0].reason}."
    if not holding.unread_bytes:
        return f"Lost, since nothing reaches {lost}."
    unread = f"{size_text(holding.unread_bytes)} of shared memory that was not read"
    return f"Lost, unless held from {unread}: nothing else reaches {lost}."


def _sentences(holding: Retention) -> list[str]:
    share = partial(_share, holding)
    parts = [(holding.lost, _lost(holding))]
    roots, others = holding.roots[:_MOST_ROOTS], holding.roots[_MOST_ROOTS:]
    parts += ((root.samples, f"{_held(root)}: {share(root.samples)}.") for root in roots)
    if holding.unknown:
        because = ", chiefly because" if holding.reasons[1:] else ", because"
        reason = f"{because} {holding.reasons[0].reason}" if holding.reasons else ""
        parts.append(
            (holding.unknown, f"The holder is unknown for {share(holding.unknown)}{reason}.")
        )
    found = [text for count, text in sorted(parts, key=lambda part: -part[0]) if count]
    if others:
        rest = sum(root.samples for root in others)
        found.append(f"And {rest:,} held by {counted(len(others), 'other root')}.")
    return found


def _pointer(subject: Site | Finding, profile: Profile) -> list[str]:
    sites = _sites(subject, profile)
    if not (subject.growing and sites and profile.is_current):
        return []
    pids = {pid for site in sites for pid in site.pids or (block.pid for block in site.blocks)}
    running = (p.pid for p in profile.processes if p.state == "running" and p.pid)
    pid = next((pid for pid in running if pid in pids or len(profile.processes) == 1), None)
    return [f"`poireau why {pid}` tells whether it is lost, or what holds it."] if pid else []


def sentences(subject: Site | Finding, profile: Profile) -> list[str]:
    """Untrusted text, with what matters most first. Empty if there is nothing to say."""
    holding = of(subject, profile)
    return _sentences(holding) if holding else _pointer(subject, profile)


def _bytes(sites: list[Site], part: str) -> int:
    """An older profile has only counts, so there each of a site's samples weighs the same."""
    known = ((site.estimate.bytes, site.holding) for site in sites if site.holding)
    return round(
        sum(
            getattr(h, f"{part}_bytes") or size * getattr(h, part) / (h.samples or 1)
            for size, h in known
        )
    )


def _about(title: str, sentence: str) -> str:
    return f"{title}: {sentence[0].lower()}{sentence[1:]}"


def _about_finding(finding: Finding, profile: Profile) -> str:
    title, holder = findings.title(finding), finding.holder
    if holder and holder.is_filled_by_lead:
        return f"{title} fills {described(holder)}."
    if holder and not finding.sites:
        return f"{described(holder)} holds what {title} allocates."
    found = _sentences(of(finding, profile) or Retention())
    return _about(title, found[0]) if found else ""


def _largest_loss(profile: Profile) -> str:
    """Of a site, since a finding may join one that loses with one that keeps."""
    index, site = max(enumerate(profile.sites), key=lambda each: _bytes([each[1]], "lost"))
    size, title = size_text(_bytes([site], "lost")), blame.title(site.frames)
    lead = f"The largest loss is {size}, at site #{index + 1}, {title}"
    return _about(lead, _lost(site.holding or Retention()))


def summary(profile: Profile) -> str:
    """To follow the headline: the whole heap's shares, what grows, and what loses most."""
    sizes = {part: _bytes(profile.sites, part) for part in ("lost", "held", "unknown")}
    if not any(sizes.values()):
        return next((text for each in profile.growing[:1] for text in _pointer(each, profile)), "")
    shares = ", ".join(f"{size_text(size)} {part}" for part, size in sizes.items() if size)
    whose = "malloc's" if profile.heaps else "the"
    text = f"By the pointers to it, {whose} heap is about {shares}."
    loss = _largest_loss(profile) if sizes["lost"] >= _MUCH * sum(sizes.values()) else ""
    largest = max(profile.findings, key=lambda f: f.estimate.bytes_low, default=None)
    first = next(iter(profile.growing), None if loss else largest)
    return " ".join(filter(None, [text, _about_finding(first, profile) if first else "", loss]))
