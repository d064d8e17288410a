"""Makes one finding of the growing stacks that a variable holds, led by the line that fills it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from poireau.analysis import blame, fillers, sites
from poireau.analysis.candidates import Candidate, Judge, Member, kept_lately
from poireau.analysis.growth import verdicts
from poireau.analysis.growth.series import Births
from poireau.analysis.growth.trends import Verdict
from poireau.analysis.sites import Group
from poireau.model import retention
from poireau.model.profile import NamedHolder
from poireau.model.retention import Root
from poireau.model.samples import Sample, column, owner
from poireau.model.stacks import Frames

_SHARED = 0.1  # of a stack's bytes, for a second holder to be given its part
_MOST_JUDGED = 200  # holders
_MANY = 20  # samples


def _root(sample: Sample) -> Root | None:
    found = sample.process.retention.get(sample.id)
    return found.roots[0] if found and found.roots else None


def _variable(sample: Sample) -> str | None:
    root = _root(sample)
    return root.name if root and root.kind == retention.VARIABLE else None


def _samples(groups: Iterable[Group]) -> Iterator[Sample]:
    shown = (each for group in groups for each in group.shown if owner(each).retention)
    return (sample for samples in shown for sample in samples)


def _weighed_roots(groups: Iterable[Group]) -> Iterator[tuple[Root, float]]:
    """The first root of each sample that has one, with the sample's weight."""
    for samples in (each for group in groups for each in group.shown):
        if known := owner(samples).retention:
            for found, weight in zip(
                map(known.get, column(samples, "id")), column(samples, "weight"), strict=True
            ):
                if found and found.roots:
                    yield found.roots[0], weight


def _scanned_bytes(groups: Iterable[Group]) -> float:
    shown = (each for group in groups for each in group.shown)
    return sum(sites.sum_of(each).bytes for each in shown if owner(each).retention)


def _shares(groups: Sequence[Group]) -> list[tuple[str, float]]:
    """The largest first. Empty unless variables hold most of it, in the processes scanned."""
    held: Counter[str] = Counter()
    for root, weight in _weighed_roots(groups):
        if root.kind == retention.VARIABLE and root.name:
            held[root.name] += round(weight)
    is_known = 2 * held.total() > _scanned_bytes(groups)
    return [(name, size / held.total()) for name, size in held.most_common()] if is_known else []


def _part(group: Group, name: str, others: Sequence[str], comparisons: int) -> Group:
    """One holder's samples; the first holder has any strays too. A history cannot be divided."""
    names = {name} if others[0] != name else {*map(_variable, _samples([group]))} - {*others[1:]}
    shown = [kept for each in group.shown if (kept := [s for s in each if _variable(s) in names])]
    samples = [sample for each in shown for sample in each]
    amount = sites.add_up(samples)
    part = replace(group, shown=[*shown], amount=amount, live=amount, tracks=[], whole=group)
    for track in group.tracks:
        own = [
            s for s in samples if s.process is track.process and (s.time or 0) <= track.window.end
        ]
        if own and all(track.process is not other.process for other in part.tracks):
            part.tracks.append(track._replace(births=Births.of(own), histories=()))
    part.verdict = verdicts.judge(part.series if part.may_tell else None, comparisons)
    return part


def _divided(member: Member, usual: str | None, comparisons: int) -> dict[str | None, Member]:
    """A stack of which nothing is known goes with the others of its line."""
    group = member.group
    if not (shares := _shares([group])):
        found = (each.process.retention.get(each.id) for each in _samples([group]))
        return {None if any(each and each.lost for each in found) else usual: member}
    names = [name for name, share in shares if share >= _SHARED] or [shares[0][0]]
    if names[1:] and group.verdict.growing:
        parts = {name: _part(group, name, names, comparisons) for name in names}
        if any(part.verdict.growing for part in parts.values()):
            return {name: member._replace(group=part) for name, part in parts.items()}
    return {names[0]: member}


def _table_bytes(member: Member) -> float:
    return sum(weight for root, weight in _weighed_roots([member.group]) if root.tables)


def _summed(found: Sequence[Verdict]) -> Verdict:
    rate = sum(each.bytes_per_second or 0 for each in found)
    return max(found, key=lambda each: each.bytes_per_second or 0)._replace(bytes_per_second=rate)


def _joined(judge: Judge, members: list[Member], before: Sequence[Verdict]) -> Candidate:
    """`before` has the verdicts on the growing lines that it holds most of. They stand."""
    members = [Member(group, blame.lead(group.stack.frames)) for group, _ in members]
    sorts = ([m for m in members if bool(m.group.whole) == is_part] for is_part in (False, True))
    judged = [judge.candidate(each) for each in sorts if each]
    growing = [each.verdict for each in judged if each.verdict.growing] or before
    members.sort(
        key=lambda member: (
            not any(map(kept_lately, member.group.tracks)),  # as what start-up put there
            -_table_bytes(member),
            -fillers.sure_bytes(member),
            -member.group.amount.bytes,
        )
    )
    verdict = _summed(growing) if growing else judged[0].verdict
    series = judged[0].series or judged[0].members[0].group.series
    return Candidate(members, verdict, series, is_holder=True)


def regroup(judge: Judge, candidates: list[Candidate]) -> list[Candidate]:
    """Those that no growing holder has a share in stay as they are."""
    weighed = _weighed_roots(group for each in candidates for group in each.groups)
    if not any(root.kind == retention.VARIABLE and root.name for root, _ in weighed):
        return candidates
    by_holder: defaultdict[str | None, list[Member]] = defaultdict(list)
    before: defaultdict[str | None, list[Verdict]] = defaultdict(list)
    divided = []
    for candidate in candidates:
        usual, share = next(iter(_shares(candidate.groups)), (None, 0.0))
        usual = usual if share > 0.5 else None
        parts = [_divided(member, usual, judge.comparisons) for member in candidate.members]
        divided.append([pair for each in parts for pair in each.items()])
        for name, member in divided[-1]:
            by_holder[name].append(member)
        growing = {name for name, member in divided[-1] if member.group.verdict.growing}
        if candidate.verdict.growing and growing <= {usual}:
            before[usual].append(candidate.verdict)
    by_holder.pop(None, None)
    names = sorted(by_holder, key=lambda name: -sum(m.group.amount.bytes for m in by_holder[name]))
    joined = {name: _joined(judge, by_holder[name], before[name]) for name in names[:_MOST_JUDGED]}
    found = {name: each for name, each in joined.items() if each.verdict.growing}
    left = []
    for candidate, members in zip(candidates, divided, strict=True):
        rest = [member for name, member in members if name not in found]
        if len(rest) == len(members):
            left.append(candidate)
        elif any(member.group.amount.samples for member in rest):
            left.append(judge.candidate(rest))
    return [*found.values(), *left]


def owner_first(ranked: list[Candidate]) -> list[Candidate]:
    """If the first is only a part of blocks that are growing too, their line leads."""
    if not ranked[1:] or not ranked[1].verdict.growing:
        return ranked
    owners: Counter[Frames] = Counter()
    for root, weight in _weighed_roots(ranked[0].groups):
        owners.update({each.frames: round(weight) for each in root.through})
    for each in (each for each in ranked[1:] if each.verdict.growing):
        # A growing table, of which there is one, tells less than its entries do.
        is_many = sum(group.amount.samples for group in each.groups) >= _MANY
        if (
            is_many
            and 2 * sum(owners[group.stack.frames] for group in each.groups) > ranked[0].held
        ):
            return [each, *(other for other in ranked if other is not each)]
    return ranked


def of(candidate: Candidate) -> NamedHolder | None:
    """The variable, or the native global, that alone holds most of it."""
    weighed = list(_weighed_roots(candidate.groups))
    held: Counter[str] = Counter()
    for root, weight in weighed:
        if root.kind in (retention.VARIABLE, "global") and not root.rival:
            held[root.name] += round(weight)
    scanned = _scanned_bytes(candidate.groups)
    if not held or not (candidate.is_holder or 2 * max(held.values()) > scanned):
        return None
    name = held.most_common(1)[0][0]
    roots = [root for root, _ in weighed if root.name == name]
    longest = max(roots, key=lambda root: root.length or 0)
    if not (candidate.verdict.growing or longest.length):  # such as a function, by its own name
        return None
    return NamedHolder(
        name, longest.type, longest.length, longest.is_chain, any(r.tables for r in roots)
    )
