"""Grows a container of each kind until told to stop. Each line that fills one has its name."""

import asyncio
import collections
import functools
import json
import os
import sys
import threading
import time

SESSIONS, TASKS, RECENT, ERROR = {}, set(), collections.deque(), ValueError()
WINDOW = collections.deque(maxlen=100)
head = None


class Shop:
    history = []  # noqa: RUF012

    def __init__(self):
        self.carts = {"s3cret": []}

    @functools.cache  # noqa: B019
    def price(self, n):
        return str(n) * 150


class Slotted:
    __slots__ = ("seen",)


class Link:
    def __init__(self, older):
        self.older, self.data = older, bytes(600)


def keeper():
    kept = []

    def keep(thing):
        kept.append(thing)

    return keep


shop, slotted, keep, form = Shop(), Slotted(), keeper(), Shop()
slotted.seen = set()
setattr(form, sys.argv[1], [])


def remember(n):
    SESSIONS[f"s3cret{n}"] = {"user": {"id": n}, "items": [n, [n]]}  # SESSIONS


def fail():
    body = bytes(600)  # noqa: F841
    raise ERROR


def handle(n):
    global head  # noqa: PLW0603
    json.loads(json.dumps({"a": [1, 2, 3], "b": {"c": [4]}}))  # innocent
    remember(n)
    shop.price(n)
    Shop.history.append(bytearray(600))
    shop.carts["s3cret"].append(bytes(600))
    getattr(form, sys.argv[1]).append(bytes(600))
    slotted.seen.add(str(n) * 150)
    keep(bytes(600))
    for into in RECENT, WINDOW:  # one stack, of which only a part grows
        into.append(bytes(600))
    head = Link(head)
    try:  # noqa: SIM105
        fail()
    except ValueError:
        pass
    TASKS.add(asyncio.ensure_future(asyncio.sleep(3600)))


def worker():
    mine = []
    while True:
        mine.append(bytes(3000))
        time.sleep(0.01)


async def consumer():
    backlog = []
    while True:
        backlog.append(bytes(3000))
        await asyncio.sleep(0.01)


async def main():
    task = asyncio.ensure_future(consumer())  # noqa: F841, RUF006
    for n in range(60_000):
        handle(n)
        if n % 5 == 0:
            await asyncio.sleep(0.01)
        if n == int(sys.argv[2]):
            print(os.getpid(), flush=True)


if sys.argv[3:] == ["fork"] and os.fork():
    sys.exit(os.wait()[1])
threading.Thread(target=worker, daemon=True).start()
asyncio.run(main())
