"""Answers GET and HEAD through uvicorn."""

import asyncio
import signal
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any, NamedTuple

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

_LONGEST_REQUEST = 16384
_CONNECTION_SECONDS = 70
PLAIN = "text/plain; charset=utf-8"
_Message = dict[str, Any]


class Reply(NamedTuple):
    body: bytes
    content_type: str = PLAIN
    status: HTTPStatus = HTTPStatus.OK


def refusal(status: HTTPStatus, advice: str) -> Reply:
    return Reply(f"{status.phrase}. {advice}\n".encode(), PLAIN, status)


class _Connection(H11Protocol):
    """uvicorn would wait for ever for a first request, and for a client to read its answer."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._deadline = self.loop.call_later(_CONNECTION_SECONDS, transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)


def listen(host: str, port: int) -> socket.socket:
    family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    return socket.create_server(address, family=family, backlog=1024)


def serve(listener: socket.socket, answer: Callable[[str], Reply]) -> None:
    """Until SIGINT or SIGTERM. `answer` takes a path, and is called for one request at a time."""
    worker = ThreadPoolExecutor(1)

    async def application(
        scope: _Message, _: object, send: Callable[[_Message], Awaitable[None]]
    ) -> None:
        reply = refusal(HTTPStatus.METHOD_NOT_ALLOWED, "Use GET.")
        if scope["method"] in ("GET", "HEAD"):
            reply = await asyncio.wrap_future(worker.submit(answer, scope["path"]))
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
    server.run([listener])
