"""A small HTTP server for GET and HEAD, which no client can hold up or fill."""

import asyncio
import contextlib
import re
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import NamedTuple

_LONGEST_REQUEST = 16384
_READ_SECONDS, _WRITE_SECONDS = 10, 60
_MOST_CLIENTS = 128
_REQUEST = re.compile(rb"([A-Z]{1,10}) (/[^ ?\r\n]*)\S* HTTP/1\.[01]\r\n")
PLAIN = "text/plain; charset=utf-8"


class Reply(NamedTuple):
    body: bytes
    content_type: str = PLAIN
    status: HTTPStatus = HTTPStatus.OK


def refusal(status: HTTPStatus, advice: str) -> Reply:
    return Reply(f"{status.phrase}. {advice}\n".encode(), PLAIN, status)


def _head(reply: Reply) -> bytes:
    return (
        f"HTTP/1.1 {reply.status.value} {reply.status.phrase}\r\n"
        f"Content-Type: {reply.content_type}\r\nContent-Length: {len(reply.body)}\r\n"
        "X-Content-Type-Options: nosniff\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n"
    ).encode()


class Server:
    def __init__(self, answer: Callable[[str], Reply]) -> None:
        """`answer` takes a path, and is called on one thread, for one request at a time."""
        self._answer = answer
        self._worker = ThreadPoolExecutor(1)
        self._clients: dict[asyncio.StreamWriter, None] = {}  # oldest first

    async def _reply(self, reader: asyncio.StreamReader) -> tuple[Reply, bool]:
        """Also says whether to send the body."""
        try:
            line = await asyncio.wait_for(reader.readline(), _READ_SECONDS)
            request = _REQUEST.fullmatch(line)
            if request:
                await asyncio.wait_for(_skip_headers(reader), _READ_SECONDS)
        except ValueError:
            request = None
        if not request:
            return refusal(HTTPStatus.BAD_REQUEST, "Send a plain HTTP GET."), True
        if request[1] not in (b"GET", b"HEAD"):
            return refusal(HTTPStatus.METHOD_NOT_ALLOWED, "Use GET."), True
        loop, path = asyncio.get_running_loop(), request[2].decode("latin-1")
        return await loop.run_in_executor(self._worker, self._answer, path), request[1] == b"GET"

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients[writer] = None
        if len(self._clients) > _MOST_CLIENTS:
            oldest = next(iter(self._clients))
            del self._clients[oldest]
            oldest.transport.abort()
        with contextlib.suppress(OSError, asyncio.TimeoutError, asyncio.CancelledError):
            reply, with_body = await self._reply(reader)
            writer.write(_head(reply) + reply.body * with_body)
            writer.close()
            await asyncio.wait_for(writer.wait_closed(), _WRITE_SECONDS)
        self._clients.pop(writer, None)
        writer.transport.abort()

    async def run(self, host: str, port: int, announce: Callable[[str, int], None]) -> None:
        """Until SIGINT or SIGTERM."""
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        server = await asyncio.start_server(self._serve, host, port, limit=_LONGEST_REQUEST)
        announce(*server.sockets[0].getsockname()[:2])
        await stop.wait()
        server.close()


async def _skip_headers(reader: asyncio.StreamReader) -> None:
    for _ in range(100):
        if not (await reader.readline()).strip():
            return
    raise ValueError("too many headers")
