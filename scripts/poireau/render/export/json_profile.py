"""The JSON profile: one document on one line, so that a follower can append."""

import dataclasses
import json
from functools import lru_cache
from typing import Any

from poireau.model.estimates import Estimate
from poireau.model.profile import FORMAT, Block, HistoryPoint, Level, Profile
from poireau.model.stacks import Frame

_ONLY_IF_KNOWN = ("memory", "memory_details", "holding", "holder", "heaps", "gains")
_ALWAYS = Frame._fields[:4]


@lru_cache(maxsize=65536)
def frame_object(frame: Frame) -> dict[str, object]:
    fields = frame._replace(runtime=None)._asdict().items()
    return {k: v for k, v in fields if k in _ALWAYS or not (v is None or v is False)}


def plain(value: Any) -> Any:
    """A value of the model, in the types that JSON has."""
    if isinstance(value, Frame):
        return frame_object(value)
    if isinstance(value, HistoryPoint | Level):
        return value._asdict()
    if isinstance(value, list | tuple):
        return value if value and isinstance(value[0], Block) else [plain(item) for item in value]
    if not dataclasses.is_dataclass(value):
        return value
    result: dict[str, Any] = {}
    for field in dataclasses.fields(value):
        item = getattr(value, field.name)
        if isinstance(item, Estimate):
            result |= item._asdict()
        elif item in (None, []) and field.name in _ONLY_IF_KNOWN:
            continue
        elif field.name not in ("emptied_sites", "pids", "may_be_filling", "is_current"):
            result[field.name] = plain(item)
    return result


def encode(document: dict[str, Any]) -> bytes:
    return json.dumps(document, allow_nan=False).encode() + b"\n"


def render(profile: Profile) -> bytes:
    return encode({"format": FORMAT, "view": profile.view} | plain(profile))
