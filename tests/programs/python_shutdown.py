"""Forks and exits while daemon threads allocate without the GIL."""

import ctypes
import os
import threading
import time
import zlib

libc = ctypes.CDLL(None)

started = threading.Semaphore(0)


def churn(depth):
    if depth:
        return list(map(churn, [depth - 1]))
    started.release()
    while True:
        zlib.compress(b"x" * 100)
        # Thousands of calls to malloc, none of which needs the GIL back.
        libc.regcomp(ctypes.create_string_buffer(1024), b"(a|b){1,200}c", 1)


for _ in range(3):
    threading.Thread(target=churn, args=[3], daemon=True).start()
    started.acquire()
if not (child := os.fork()):
    bytes(10_000)
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
time.sleep(0.01)
