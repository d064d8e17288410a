"""Answers GET and HEAD through uvicorn."""

import asyncio
import signal
import socket
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from poireau.messages import PoireauError

_LONGEST_REQUEST = 16384
_CONNECTION_SECONDS, _READING_SECONDS = 60, 10
_MOST_WAITING = 16
PLAIN = "text/plain; charset=utf-8"
_Message = dict[str, Any]
_Receive = Callable[[], Awaitable[_Message]]


class Reply(NamedTuple):
    body: bytes
    content_type: str = PLAIN
    status: HTTPStatus = HTTPStatus.OK


class Later(NamedTuple):
    """An answer that goes on after a wait, in which other requests are served."""

    seconds: float
    resume: Callable[[], "Answer"]


Answer = Reply | Later


def refusal(status: HTTPStatus, advice: str) -> Reply:
    return Reply(f"{status.phrase}. {advice}\n".encode(), PLAIN, status)


class _Connection(H11Protocol):
    """uvicorn would wait for ever for a first request, and for a client to read its answer."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._deadline = self.loop.call_later(_CONNECTION_SECONDS, self._expire)

    @property
    def _is_waiting(self) -> bool:
        return bool(self.cycle and not self.cycle.response_started)

    def shutdown(self) -> None:
        if self._is_waiting:
            self.transport.abort()
        else:
            super().shutdown()

    def _expire(self) -> None:
        """A client that waits for us is given more time, and then some to read the answer."""
        if self._is_waiting:
            self._deadline = self.loop.call_later(_CONNECTION_SECONDS, self._expire)
        else:
            self._deadline = self.loop.call_later(_READING_SECONDS, self.transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)


def listen(host: str, port: int) -> socket.socket:
    family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    return socket.create_server(address, family=family, backlog=1024)


async def _hang_up(receive: _Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


class _Worker:
    """Runs one step of one answer at a time."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._waiting = 0

    async def _take(self, step: Callable[[], Answer]) -> Answer:
        try:
            return await asyncio.wrap_future(self._thread.submit(step))
        except PoireauError as error:
            return refusal(HTTPStatus.SERVICE_UNAVAILABLE, str(error))

    def repeat(self, chore: Callable[[], float], stop: threading.Event) -> None:
        while not stop.wait(self._thread.submit(chore).result()):
            pass

    async def reply(self, step: Callable[[], Answer], receive: _Receive) -> Reply:
        while isinstance(answer := await self._take(step), Later):
            if self._waiting == _MOST_WAITING:
                advice = f"{_MOST_WAITING} requests are waiting already. Try again later."
                return refusal(HTTPStatus.SERVICE_UNAVAILABLE, advice)
            self._waiting += 1
            try:
                await asyncio.wait_for(_hang_up(receive), answer.seconds)
            except asyncio.TimeoutError:
                step = answer.resume
            else:
                return refusal(HTTPStatus.REQUEST_TIMEOUT, "The client has gone.")
            finally:
                self._waiting -= 1
        return answer


def serve(
    listener: socket.socket,
    answer: Callable[[str, Mapping[str, str]], Answer],
    chore: Callable[[], float],
) -> None:
    """Until SIGINT or SIGTERM. `answer` takes a path and a query, for one request at a time.

    `chore` runs between them, and returns the seconds until it should run again.
    """
    worker, stop = _Worker(), threading.Event()

    async def application(
        scope: _Message, receive: _Receive, send: Callable[[_Message], Awaitable[None]]
    ) -> None:
        reply = refusal(HTTPStatus.METHOD_NOT_ALLOWED, "Use GET.")
        if scope["method"] in ("GET", "HEAD"):
            query = dict(parse_qsl(scope["query_string"].decode("latin-1")))
            reply = await worker.reply(lambda: answer(scope["path"], query), receive)
        headers = [
            (b"Content-Type", reply.content_type.encode()),
            (b"Content-Length", b"%d" % len(reply.body)),
            (b"X-Content-Type-Options", b"nosniff"),
            (b"Cache-Control", b"no-store"),
            (b"Connection", b"close"),
        ]
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        await send({"type": "http.response.body", "body": reply.body})

    config = uvicorn.Config(
        application,
        http=_Connection,
        ws="none",
        lifespan="off",
        log_level="error",
        server_header=False,
        h11_max_incomplete_event_size=_LONGEST_REQUEST,
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises them again once it has stopped
        signal.signal(number, server.handle_exit)
    (chores := threading.Thread(target=worker.repeat, args=(chore, stop))).start()
    try:
        server.run([listener])
    finally:
        stop.set()
        chores.join()
