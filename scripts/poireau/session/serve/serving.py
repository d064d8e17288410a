"""Serves fresh profiles over HTTP."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from http import HTTPStatus

from poireau.messages import PoireauError, say
from poireau.model.profile import Profile
from poireau.render.export import json_profile, metrics
from poireau.render.html import profile_page
from poireau.session.serve import scraping
from poireau.session.serve.profile_cache import ProfileCache
from poireau.system import http
from poireau.system.http import Answer, Reply, refusal

_Pages = dict[str, tuple[Callable[[Profile], bytes], str]]
# A gauge must fall when its process goes, but a person wants the evidence.
_SCRAPED = ("/metrics", "/debug/pprof/allocs")


class _Site:
    def __init__(self, cache: ProfileCache, pages: _Pages, max_age: float) -> None:
        self._cache = cache
        self._pages = pages
        self._max_age = max_age
        self._rendered: dict[str, tuple[Profile, Reply]] = {}

    def answer(self, path: str, query: Mapping[str, str]) -> Answer:
        if path not in self._pages:
            return refusal(HTTPStatus.NOT_FOUND, f"Try one of: {' '.join(self._pages)}")
        if path in scraping.ROUTES and "seconds" in query:
            return scraping.change(self._cache, path, query)
        take = self._cache.latest if path in _SCRAPED else self._cache.latest_or_final
        profile = take(self._max_age)
        if path not in self._rendered or self._rendered[path][0] is not profile:
            render, content_type = self._pages[path]
            self._rendered[path] = (profile, Reply(render(profile), content_type))
        return self._rendered[path][1]


def serve(cache: ProfileCache, host: str, port: int, max_age: float, top: int) -> None:
    pages: _Pages = {
        "/": (
            lambda p: profile_page.render(p, live_every=cache.interval(max_age)),
            "text/html; charset=utf-8",
        ),
        "/metrics": (lambda p: metrics.render(p, top), "text/plain; version=0.0.4; charset=utf-8"),
        "/profile.json": (json_profile.render, "application/json"),
    }
    for path in scraping.ROUTES:
        pages[path] = (partial(scraping.whole, cache, path), scraping.CONTENT_TYPE)
    cache.latest(0)
    try:
        listener = http.listen(host, port)
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None) or 0
        reason = os.strerror(code) if code > 0 else error
        raise PoireauError(f"cannot listen on {host}:{port}: {reason}. Change --listen.") from error
    host, port = listener.getsockname()[:2]
    say(f"serving on http://{f'[{host}]' if ':' in host else host}:{port}/")
    http.serve(listener, _Site(cache, pages, max_age).answer, cache.poll)
