"""usage: kept.py PACKAGE. Does what a report of a leak in it describes, at a steady pace."""

import collections.abc
import dataclasses
import itertools
import sys
import time

numbers = itertools.count()


def marshmallow():
    for name in ("Mapping", "MutableSet"):  # where they were in its day
        setattr(collections, name, getattr(collections.abc, name))
    import marshmallow

    return 1, lambda: type("MsgSchema", (marshmallow.Schema,), {})


def annotated_logger():
    from annotated_logger import AnnotatedLogger

    @AnnotatedLogger().annotate_logs(success_info=False)
    def handle(annotated_logger):
        pass

    return 5, handle


def blinker():
    from blinker import Signal

    signal = Signal()

    def receive(sender):
        pass

    def subscribe():
        sender = f"session-{next(numbers)}"
        signal.connect(receive, sender=sender)
        signal.disconnect(receive, sender=sender)

    return 10, subscribe


def marshmallow_dataclass():
    import marshmallow_dataclass

    @dataclasses.dataclass(frozen=True)
    class Sample:
        a: str

    def handle():
        body = bytes(30_000)  # noqa: F841
        marshmallow_dataclass.class_schema(Sample)().load({"a": "a string"})

    def sometimes():
        if next(numbers) % 6 == 0:
            handle()

    return 1, sometimes


def flake8():
    from flake8.main.application import Application

    def check():
        if next(numbers) % 10 == 0:
            application = Application()
            application.initialize(["--isolated"])
            application.guide.style_guide_for("shop.py")

    return 1, check


def coredis():
    import coredis

    client = coredis.Redis()  # which is never connected, since no request is awaited

    def ask():
        request = client.get("key")
        return request.keys

    return 10, ask


calls, call = globals()[sys.argv[1].replace("-", "_")]()
print("ready", flush=True)
while True:
    for _ in range(calls):
        call()
    time.sleep(0.01)
