"""Holds a block at many places, and prints what `traceback` says of each. For Python 3.9 and later.

usage: python_lines.py EVERY, to stop at one in that many calls in the standard library too.
"""

import asyncio
import ctypes
import difflib
import json
import os
import sys
import textwrap
import threading
import traceback

SIZE = 1_000_000
without_gil, with_gil = ctypes.CDLL(None).malloc, ctypes.PyDLL(None).malloc
stacks, events = [], []


def hold(allocate=with_gil):
    stacks.append((allocate(SIZE), traceback.extract_stack())[1])


def generator():
    yield hold()
    yield from (hold() for _ in range(2))


async def coroutine():
    await asyncio.sleep(0)
    hold()


class Made:
    def __init__(self):
        hold()

    def __del__(self):
        hold()


def through_c(depth):
    return sorted([depth], key=lambda _: through_c(depth - 1) if depth else hold())


def recurse(depth):
    return recurse(depth - 1) if depth else hold(without_gil)


def stop(frame, event, argument):
    events.append(None)
    if len(events) % int(sys.argv[1]) == 0:
        hold()


list(generator())
asyncio.run(coroutine())
for _ in range(20):  # enough for the interpreter to specialise the call
    Made()
through_c(30)
recurse(60)
for name in ("é", "函数", "𠀀"):
    exec(
        compile("\n" * 300 + f"def {name}():\n" + "\n" * 5000 + f" hold()\n{name}()", name, "exec")
    )
thread = threading.Thread(target=hold, args=[without_gil])
thread.start()
thread.join()
sys.setprofile(stop)  # under settrace, 3.9 reports the line that it traced last
list(difflib.ndiff(textwrap.wrap(__doc__, 30), textwrap.wrap(__doc__, 31)))
asyncio.run(asyncio.sleep(0))
sys.setprofile(None)
print(json.dumps([[[f.name, f.filename, f.lineno] for f in s[::-1]] for s in stacks]), flush=True)
os._exit(0)
