"""usage: scripts.py REDIS_SERVER. Becomes the server, with a client that never repeats a script."""

import contextlib
import itertools
import os
import socket
import sys
import time

with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
if os.fork():
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--logfile", os.devnull]
    os.execv(sys.argv[1], [sys.argv[1], *options])

for _ in range(600):
    with contextlib.suppress(ConnectionRefusedError):
        server = socket.create_connection(("127.0.0.1", port))
        break
    time.sleep(0.1)
print("ready", flush=True)
with contextlib.suppress(ConnectionError):  # the server has been stopped
    for order in itertools.count():
        server.sendall(f"EVAL \"return redis.call('GET', 'order:{order}')\" 0\r\n".encode())
        if server.recv(100) != b"$-1\r\n":
            break
        time.sleep(0.001)
