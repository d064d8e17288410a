"""usage: packages.py PACKAGE. Makes the call that some release of it leaks in, at a steady pace."""

import contextlib
import os
import sys
import time


def protobuf():
    from google.protobuf.type_pb2 import Type

    return 100, Type(name="order").source_context.ByteSize


def numpy():
    import numpy

    return 4, lambda: numpy.eye(4)


def cryptography():
    from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

    return 8, lambda: ChaCha20Poly1305(os.urandom(32)).encrypt(os.urandom(12), b"ticket", None)


def ujson():
    import ujson

    class Disconnected:
        def write(self, text):
            raise BrokenPipeError

    reply = {"rows": list(range(500))}

    def send():
        with contextlib.suppress(BrokenPipeError):
            ujson.dump(reply, Disconnected())

    return 4, send


def multidict():
    from multidict import CIMultiDict

    received = {f"X-Header-{number}": "yes" for number in range(30)}

    def forward():
        headers = CIMultiDict(received)
        for name in received:
            headers.pop(name)

    return 5, forward


calls, call = globals()[sys.argv[1]]()
print("ready", flush=True)
while True:
    for _ in range(calls):
        call()
    time.sleep(0.01)
