"""The gzipped protocol buffer of pprof. Field numbers are those of its profile.proto."""

import gzip
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from hashlib import blake2b
from itertools import chain
from operator import add
from typing import Generic, NamedTuple, TypeVar

from poireau.analysis.allocations import IGNORED, Count
from poireau.messages import printable
from poireau.model.estimates import Estimate
from poireau.model.heaps import rooted
from poireau.model.profile import Profile, Site
from poireau.model.stacks import Frame, Frames
from poireau.render import headline

_Key = TypeVar("_Key", bound=Hashable)
_ALLOCATED, _IN_USE = ("alloc_objects", "alloc_space"), ("inuse_objects", "inuse_space")
# Addresses are made up: a module has a place of its own, and frames of none lie above them all.
_MAPPING_SPAN, _MAPPING_PLACES, _ELSEWHERE = 2**40, 2**22 - 1, 2**62


class _Ids(Generic[_Key]):
    def __init__(self, first: int) -> None:
        self.known: dict[_Key, int] = {}
        self._first = first

    def __call__(self, key: _Key) -> int:
        return self.known.setdefault(key, len(self.known) + self._first)


def _varint(value: int) -> bytes:
    value &= 2**64 - 1
    groups = bytearray()
    while value > 0x7F:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes((*groups, value))


def _nested(field: int, content: bytes) -> bytes:
    return _varint(field << 3 | 2) + _varint(len(content)) + content


def _numbers(*pairs: tuple[int, int]) -> bytes:
    return b"".join(_varint(field << 3) + _varint(value) for field, value in pairs if value)


def _packed(field: int, values: Iterable[int]) -> bytes:
    return _nested(field, b"".join(map(_varint, values)))


def _calls(frames: Frames) -> Iterator[Frames]:
    """One location holds a real frame and those inlined into it."""
    start = 0
    for end, frame in enumerate(frames, start=1):
        if not frame.inlined or end == len(frames):
            yield frames[start:end]
            start = end


class StackValues(NamedTuple):
    """The values of each stack, and the profile that they were taken with."""

    profile: Profile
    columns: tuple[str, ...]
    rows: Mapping[Frames, Sequence[int]]
    seconds: float = 0.0  # that a change took; Parca takes any profile with a duration for one


def _sums(rows: Iterable[tuple[Frames, Sequence[int]]]) -> dict[Frames, Sequence[int]]:
    sums: dict[Frames, Sequence[int]] = {}
    for frames, values in rows:
        sums[frames] = [*map(add, sums[frames], values)] if frames in sums else values
    return sums


def _sites(profile: Profile) -> Iterator[Site]:
    for heap in profile.sampled_heaps:
        for site in chain(heap.sites, heap.emptied_sites or ()):
            frames = rooted(site.frames, heap.kind)
            yield site if frames is site.frames else replace(site, frames=frames)
    if profile.ignored_sites:
        yield Site(IGNORED, Estimate(bytes=profile.ignored_bytes, objects=profile.ignored_objects))


def _table(profile: Profile) -> StackValues:
    columns = _IN_USE if profile.emptied_sites is None else _ALLOCATED + _IN_USE
    columns = _ALLOCATED if profile.view == "allocated" else columns

    def values(site: Site) -> Sequence[int]:
        held = (site.estimate.objects, site.estimate.bytes)
        allocated = (site.allocated_objects or held[0], site.allocated_bytes or held[1])
        return (*allocated, *held)[-len(columns) :]

    return StackValues(
        profile, columns, _sums((site.frames, values(site)) for site in _sites(profile))
    )


def counted(profile: Profile, counts: Mapping[Frames, Count]) -> StackValues:
    """What the profile holds, beside counters that outlast its processes."""
    if profile.view == "allocated":
        return StackValues(profile, _ALLOCATED, dict(counts))
    allocated = ((frames, (*count, 0, 0)) for frames, count in counts.items())
    held = ((s.frames, (0, 0, s.estimate.objects, s.estimate.bytes)) for s in _sites(profile))
    return StackValues(profile, _ALLOCATED + _IN_USE, _sums(chain(allocated, held)))


def change(first: StackValues, last: StackValues, seconds: float) -> StackValues:
    negated = ((frames, [-value for value in values]) for frames, values in first.rows.items())
    sums = _sums(chain(last.rows.items(), negated))
    rows = {frames: values for frames, values in sums.items() if any(values)}
    return last._replace(rows=rows, seconds=seconds)


def _digest(value: object) -> int:
    return int.from_bytes(blake2b(ascii(value).encode(), digest_size=8).digest(), "little")


def _start(path: str, build_id: str) -> int:
    return (1 + _digest((path, build_id)) % _MAPPING_PLACES) * _MAPPING_SPAN


def _address(frames: Frames) -> int:
    """Depends on the location alone, because scrapers know a stack by its addresses."""
    real = frames[-1]
    if not real.module:
        return _ELSEWHERE + _digest(frames) % _ELSEWHERE
    offset = _digest(frames) if real.address is None or real.language else real.address
    return _start(real.module, real.build_id or "") + offset % _MAPPING_SPAN


def render(profile: Profile) -> bytes:
    return encode(_table(profile), "inuse_space")


def encode(table: StackValues, default_column: str) -> bytes:
    string, mapping = _Ids[str](0), _Ids[tuple[str, str]](1)
    function, location = _Ids[tuple[str, str]](1), _Ids[Frames](1)
    string("")

    def value_type(field: int, name: str, unit: str) -> bytes:
        return _nested(field, _numbers((1, string(name)), (2, string(unit))))

    profile, columns = table.profile, table.columns
    parts = [value_type(1, name, "bytes" if "space" in name else "count") for name in columns]
    for frames, values in table.rows.items():
        calls = _calls(frames or (Frame("[no stack]"),))
        parts.append(_nested(2, _packed(1, map(location, calls)) + _packed(2, values)))
    for *_, real in location.known:
        if real.module and real.module.startswith("/") and ".so" not in real.module:
            mapping((real.module, real.build_id or ""))  # pprof takes the first for the program
    for frames, identifier in location.known.items():
        real = frames[-1]
        module = mapping((real.module, real.build_id or "")) if real.module else 0
        lines = (
            _nested(
                4, _numbers((1, function((frame.name, frame.file or ""))), (2, frame.line or 0))
            )
            for frame in frames
        )
        head = _numbers((1, identifier), (2, module), (3, _address(frames)))
        parts.append(_nested(4, head + b"".join(lines)))
    for (path, build_id), identifier in mapping.known.items():
        start = _start(path, build_id)
        place = ((1, identifier), (2, start), (3, start + _MAPPING_SPAN))
        resolved = ((field, 1) for field in (7, 8, 9, 10))
        parts.append(
            _nested(3, _numbers(*place, (5, string(path)), (6, string(build_id)), *resolved))
        )
    for (name, file), identifier in function.known.items():
        # With no system name, pprof leaves ours as it is.
        parts.append(_nested(5, _numbers((1, identifier), (2, string(name)), (4, string(file)))))
    parts.append(value_type(11, "space", "bytes"))
    parts += (_numbers((13, string(printable(comment)))) for comment in headline.warnings(profile))
    times = (9, int((profile.time or 0) * 1e9)), (10, int(table.seconds * 1e9))
    shown = string(default_column if default_column in columns else columns[-1])
    parts.append(_numbers(*times, (12, profile.period_bytes or 0), (14, shown)))
    parts += (_nested(6, text.encode(errors="backslashreplace")) for text in string.known)
    return gzip.compress(b"".join(parts), compresslevel=6, mtime=0)
