"""usage: kept.py records|chain OBJECTS. Keeps that many objects, and waits."""

import sys


class Link:
    def __init__(self, older: object, name: str) -> None:
        self.older, self.name = older, name


KEPT: object = None
if sys.argv[1] == "records":  # a key, two dicts, a list and a number
    numbers = range(1000, 1000 + int(sys.argv[2]) // 5)
    KEPT = {f"user{n}": {"user": {"id": n}, "items": [n]} for n in numbers}
else:
    for n in range(int(sys.argv[2]) // 2):
        KEPT = Link(KEPT, f"user{n}")
print("ready", flush=True)
sys.stdin.read()
