"""usage: fetch.py PORT WORKERS. Prints the page's digest whenever every worker has served it."""

import hashlib
import socket
import sys
import zlib

port, workers = map(int, sys.argv[1:])
while True:
    seen, digests = set(), set()
    while len(seen) < workers:
        with (
            socket.create_connection(("127.0.0.1", port)) as server,
            server.makefile("rb") as reply,
        ):
            server.sendall(b"GET /page.html HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n")
            head, _, body = reply.read().partition(b"\r\n\r\n")
        seen.add(head.partition(b"X-Worker: ")[2].split()[0])
        digests.add(hashlib.sha1(zlib.decompress(body, 31)).hexdigest())
    print(*digests, flush=True)
