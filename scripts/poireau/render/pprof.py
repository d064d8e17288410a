"""The gzipped protocol buffer of pprof. Field numbers are those of its profile.proto."""

import gzip
from collections.abc import Hashable, Iterable, Iterator
from typing import Generic, TypeVar

from poireau.messages import printable
from poireau.model.estimates import Estimate
from poireau.model.profile import Profile, Site
from poireau.model.stacks import Frame, Frames
from poireau.render import headline

_Key = TypeVar("_Key", bound=Hashable)
_MAPPING_SPAN = 2**40  # modules get made-up, disjoint addresses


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


def _columns(profile: Profile) -> list[str]:
    allocated, in_use = ["alloc_objects", "alloc_space"], ["inuse_objects", "inuse_space"]
    if profile.view == "allocated":
        return allocated
    return in_use if profile.emptied_sites is None else allocated + in_use


def _sites(profile: Profile) -> Iterator[Site]:
    yield from profile.sites
    yield from profile.emptied_sites or []
    if profile.ignored_sites:
        size, objects = profile.ignored_bytes, profile.ignored_objects
        yield Site((Frame("[ignored]"),), Estimate(bytes=size, objects=objects))


def render(profile: Profile) -> bytes:
    string, mapping = _Ids[str](0), _Ids[tuple[str, str]](1)
    function, location = _Ids[tuple[str, str]](1), _Ids[Frames](1)
    string("")

    def value_type(field: int, name: str, unit: str) -> bytes:
        return _nested(field, _numbers((1, string(name)), (2, string(unit))))

    columns = _columns(profile)
    parts = [value_type(1, name, "bytes" if "space" in name else "count") for name in columns]
    for site in _sites(profile):
        held = (site.estimate.objects, site.estimate.bytes)
        values = (site.allocated_objects or held[0], site.allocated_bytes or held[1], *held)
        calls = _calls(site.frames or (Frame("[no stack]"),))
        parts.append(
            _nested(2, _packed(1, map(location, calls)) + _packed(2, values[-len(columns) :]))
        )
    for frames, identifier in location.known.items():
        real = frames[-1]
        module = mapping((real.module, real.build_id or "")) if real.module else 0
        address = module * _MAPPING_SPAN + (real.address or 0) % _MAPPING_SPAN
        lines = (
            _nested(
                4, _numbers((1, function((frame.name, frame.file or ""))), (2, frame.line or 0))
            )
            for frame in frames
        )
        parts.append(
            _nested(4, _numbers((1, identifier), (2, module), (3, address)) + b"".join(lines))
        )
    for (path, build_id), identifier in mapping.known.items():
        start = identifier * _MAPPING_SPAN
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
    taken = int((profile.time or 0) * 1e9)
    parts.append(_numbers((9, taken), (12, profile.period_bytes or 0), (14, string(columns[-1]))))
    parts += (_nested(6, text.encode(errors="backslashreplace")) for text in string.known)
    return gzip.compress(b"".join(parts), compresslevel=6, mtime=0)
