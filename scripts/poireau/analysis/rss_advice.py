"""Says which kind of memory explains the RSS or its growth, and what to do about that kind."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from poireau import allocators, runtimes
from poireau.analysis import blame
from poireau.model.breakdown import JIT_CODE, PARTS, Details, Parts
from poireau.model.profile import Site
from poireau.units import MIB, counted, size_text

Look = tuple[Parts, Details]
_NOTABLE = 32 * MIB
_STEPS = {JIT_CODE: "Look for code that is generated again and again."} | {
    name: step for runtime in runtimes.ALL for name, step in runtime.regions.items()
}
_REPLAY = "`poireau trace`, then `poireau replay`, compares remedies and other allocators."


def _free(parts: Parts, details: Details) -> str:
    allocator = allocators.BY_NAME.get(details.allocator or "", allocators.DEFAULT)
    text = f"{size_text(parts.allocator_free)} is free inside {allocator.name}"
    if parts.returnable is None:
        return f"At least {text}. {_REPLAY}"
    text += allocator.about_free_space(parts, details)
    return text if parts.returnable > 0.8 * parts.allocator_free else f"{text} {_REPLAY}"


class Known(NamedTuple):
    """What the samples have shown already, and so need not be advised."""

    mappings: Sequence[Site]
    sampled: Collection[str]  # the names of runtimes' regions


def _mappings(size: int, sizes: dict[str, int], known: Known) -> str:
    name = max(sizes, key=sizes.__getitem__, default="")
    if name in _STEPS and 2 * sizes[name] > size:
        step = "" if name in known.sampled else f" {_STEPS[name]}"
        return f"{size_text(sizes[name])} is {name}, outside malloc.{step}"
    text = f"{size_text(size)} is in mappings made without malloc."
    if not known.mappings:
        return text
    return f"{text} The most was mapped by {blame.title(known.mappings[0].frames)}."


def _sentence(part: str, parts: Parts, details: Details, known: Known) -> str:
    size = size_text(parts.sizes[part])
    if part == "allocator_free":
        return _free(parts, details)
    if part == "mappings":
        sizes = {region.name: region.bytes for region in details.regions if region.part == part}
        return _mappings(parts.mappings, sizes, known)
    if part == "stacks" and details.unjoined_threads:
        return (
            f"{size} is thread stacks, and at least {counted(details.unjoined_threads, 'thread')} "
            "ended without being joined. Join or detach each."
        )
    steps = {
        "stacks": "is thread stacks. Use fewer threads, or keep large arrays off their stacks.",
        "shared": "is shared memory, which counts in the RSS of each process that touches it. "
        "Look at the size of the segments, and for any that are never unmapped.",
        "files": "is mapped files and static data. The kernel can take back clean pages of files.",
        "profiler": "is Poireau's own. Use a longer period.",
        "unknown": "could not be named. `pmap -x PID` lists the mappings.",
    }
    return f"{size} {steps[part]}"


def growth(old: Look, new: Look, known: Known) -> str | None:
    """None where the live heap is the answer, or nothing rose enough to matter."""
    (before, then), (parts, details) = old, new
    gains = {part: size - before.sizes[part] for part, size in parts.sizes.items()}
    if not (then.is_split and details.is_split):  # only like can be set against like
        gains["heap"] += gains.pop("allocator_free")
    part, rise = max(gains, key=gains.__getitem__), parts.total - before.total
    if part in ("heap", "unknown") or min(gains[part], rise) < _NOTABLE:
        return None
    opening = f"RSS rose by {size_text(rise)}, led by {PARTS[part]} (+{size_text(gains[part])})."
    return f"{opening} {_sentence(part, parts, details, known)}"


def standing(look: Look, known: Known) -> str | None:
    """The same, of the RSS as it stands. The heap and files are seldom news, so they count less."""
    parts, details = look
    sizes = parts.sizes | {"heap": parts.heap // 2, "files": parts.files // 4}
    part = max(sizes, key=sizes.__getitem__)
    if part == "heap" or sizes[part] < _NOTABLE:
        return None
    return _sentence(part, parts, details, known)
