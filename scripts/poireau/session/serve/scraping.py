"""The routes under /debug/pprof, which answer as those of Go's net/http/pprof do."""

import re
import time
from collections.abc import Callable, Mapping
from http import HTTPStatus

from poireau.model.profile import Profile
from poireau.render.export import pprof
from poireau.session.serve.profile_cache import ProfileCache
from poireau.system.http import Answer, Later, Reply, refusal

# The column that each route shows by default.
ROUTES = {"/debug/pprof/allocs": "alloc_space", "/debug/pprof/heap": "inuse_space"}
CONTENT_TYPE = "application/octet-stream"
_LONGEST_SECONDS = 3600
_STEP_SECONDS = 0.5


def whole(cache: ProfileCache, path: str, profile: Profile) -> bytes:
    return pprof.encode(pprof.counted(profile, cache.allocations.counts), ROUTES[path])


def _afresh(
    cache: ProfileCache, since: float, then: Callable[[pprof.StackValues], Answer]
) -> Answer:
    """Goes on with a reading that began no earlier than `since`."""
    if wait := cache.wait_for_reading(since):
        return Later(wait, lambda: _afresh(cache, since, then))
    return then(pprof.counted(cache.latest(float("inf")), cache.allocations.counts))


def _until(cache: ProfileCache, end: float, then: Callable[[pprof.StackValues], Answer]) -> Answer:
    """Reads on the way too, or workers that come and go meanwhile would not be counted."""
    cache.latest(_STEP_SECONDS / 2)
    if time.monotonic() + _STEP_SECONDS < end:
        return Later(_STEP_SECONDS, lambda: _until(cache, end, then))
    return _afresh(cache, end, then)


def change(cache: ProfileCache, path: str, query: Mapping[str, str]) -> Answer:
    """What changes in the next `seconds`."""
    seconds = int(query["seconds"]) if re.fullmatch(r"[0-9]{1,9}", query["seconds"]) else 0
    if not 0 < seconds <= _LONGEST_SECONDS:
        advice = f"seconds must be a whole number from 1 to {_LONGEST_SECONDS}."
        return refusal(HTTPStatus.BAD_REQUEST, advice)

    def begin(first: pprof.StackValues) -> Answer:
        began = cache.read_at

        def end(last: pprof.StackValues) -> Answer:
            table = pprof.change(first, last, cache.read_at - began)
            return Reply(pprof.encode(table, ROUTES[path]), CONTENT_TYPE)

        return _until(cache, began + seconds, end)

    return _afresh(cache, time.monotonic(), begin)
