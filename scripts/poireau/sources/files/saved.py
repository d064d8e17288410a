"""Reads a JSON profile back, checking every value against the type that the model declares."""

import dataclasses
import json
import math
import types
from collections.abc import Callable
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

from poireau.analysis import filters
from poireau.messages import PoireauError
from poireau.model.estimates import Estimate
from poireau.model.profile import FORMAT, VIEWS, Block, Profile
from poireau.model.stacks import MAX_FRAMES
from poireau.sources.files.inputs import JSON_START, Input
from poireau.units import MIB

LARGEST_PROFILE = 512 * MIB
_LARGEST_NUMBER = 2**64
_Reader = Callable[[Any], Any]


class _MisfitError(Exception):
    def __init__(self, expected: str) -> None:
        self.expected = expected
        self.path = ""


def _number(kind: type) -> _Reader:
    def read(value: object) -> object:
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise _MisfitError("a number")
        if not (abs(value) < _LARGEST_NUMBER and math.isfinite(value)):
            raise _MisfitError("a number of ordinary size")
        return kind(value)

    return read


def _exactly(kind: type, expected: str) -> _Reader:
    def read(value: object) -> object:
        if not isinstance(value, kind):
            raise _MisfitError(expected)
        return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value

    return read


def _sequence(kind: type, item: _Reader) -> _Reader:
    def read(value: object) -> object:
        if not isinstance(value, list):
            raise _MisfitError("a list")
        return kind(map(item, value))

    return read


def _record(kind: Any) -> _Reader:
    """Unknown fields are skipped, and missing or null ones take their defaults."""
    readers = {name: _reader(hint) for name, hint in get_type_hints(kind).items()}

    def read(value: object) -> object:
        if isinstance(value, list) and not dataclasses.is_dataclass(kind):
            value = dict(zip(readers, value, strict=False))
        if not isinstance(value, dict):
            raise _MisfitError("an object")
        fields = {}
        for name, reader in readers.items():
            try:
                if name == "estimate":  # its fields stand in its owner
                    fields[name] = reader(value)
                elif value.get(name) is not None:
                    fields[name] = reader(value[name])
            except _MisfitError as error:
                error.path = error.path if name == "estimate" else f".{name}{error.path}"
                raise
        try:
            return kind(**fields)
        except TypeError:
            raise _MisfitError(f"an object with {', '.join(list(readers)[:2])}") from None

    return read


@cache
def _reader(hint: Any) -> _Reader:
    origin = get_origin(hint)
    if origin is types.UnionType:
        return _reader(get_args(hint)[0])
    if origin in (list, tuple):
        return _sequence(origin, _reader(get_args(hint)[0]))
    simple = {
        int: _number(int),
        float: _number(float),
        str: _exactly(str, "text"),
        bool: _exactly(bool, "true or false"),
    }
    return simple.get(hint) or _record(hint)


def _last_document(text: str, label: str) -> Any:
    """A follower writes one profile a line. The latest whole one counts."""
    decoder, position, document = json.JSONDecoder(), 0, None
    while (position := text.find("{", position)) >= 0:
        try:
            document, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            if document is not None:
                break
            reason = "it nests too deeply" if isinstance(error, RecursionError) else error
            raise PoireauError(f"{label} is not whole JSON: {reason}. Save it again.") from error
    return document


def _check(profile: Profile) -> None:
    def is_sound(estimate: Estimate) -> bool:
        return min(estimate) >= 0

    def is_real(block: Block) -> bool:
        return block.size > 0 and block.period_bytes > 0

    if profile.view not in VIEWS:
        raise _MisfitError(f"a profile whose view is one of {', '.join(VIEWS)}")
    sites = [site for heap in profile.sampled_heaps for site in heap.sites]
    if not all(is_sound(heap.estimate) for heap in profile.sampled_heaps) or not all(
        is_sound(site.estimate) and all(map(is_real, site.blocks)) for site in sites
    ):
        raise _MisfitError("a profile without negative sizes")
    for holding in filter(None, (site.holding for site in profile.sites)):
        if min(holding.lost, holding.unknown, *(root.samples for root in holding.roots)) < 0:
            raise _MisfitError("a profile without negative counts")
    if not all(0 <= index < len(profile.sites) for index in profile.owners()):
        raise _MisfitError("a profile whose findings refer to its sites")
    if not all(0 <= n < len(profile.sites_of(f.kind)) for f in profile.findings for n in f.stacks):
        raise _MisfitError("a profile whose findings refer to its mappings and threads")
    if any(len(site.frames) > 8 * MAX_FRAMES for site in sites):
        raise _MisfitError(f"a profile with at most {8 * MAX_FRAMES} frames a stack")


def load(source: Input) -> Profile:
    data = bytearray()
    while piece := source.read():
        data += piece
        if max(len(data), source.size) > LARGEST_PROFILE:
            raise PoireauError(f"{source.label} is over the limit of 512 MiB for a JSON profile.")
    start = JSON_START.search(data)
    document = _last_document(
        data[start.start() if start else 0 :].decode(errors="replace"), source.label
    )
    if not isinstance(document, dict) or not {"format", "sites"} <= document.keys():
        raise PoireauError(f"{source.label} is not a profile. Save one with `-o FILE.json`.")
    if type(document["format"]) is not int:
        raise PoireauError(f"{source.label} is damaged: format should be a number. Save it again.")
    if document["format"] != FORMAT:
        raise PoireauError(
            f"{source.label} is a profile of format {str(document['format'])[:20]}, and this "
            f"analyzer reads format {FORMAT}. Upgrade Poireau."
        )
    try:
        profile: Profile = _reader(Profile)(document)
        _check(profile)
    except _MisfitError as error:
        place = error.path[1:] or "it"
        raise PoireauError(
            f"{source.label} is damaged: {place} should be {error.expected}. Save it again."
        ) from error
    return filters.with_findings(profile)
