"""Four leaks, beside a bounded cache and much that is freed."""

import collections
import ctypes
import itertools
import json

import flask
import numpy as np
from lxml import etree

app = flask.Flask(__name__)
libc = ctypes.CDLL(None)
numbers = itertools.count()
sessions, arrays, trees, cache = {}, [], [], collections.deque(maxlen=50)
DOCUMENT = b"<list>" + b"<item kind='plain'>text</item>" * 30 + b"</list>"


def remember():
    for number in itertools.islice(numbers, 50):
        sessions[number] = f"{number:0200}"  # leak: a dict


@app.get("/")
def show():
    remember()
    arrays.append(np.ones(2000))  # leak: numpy buffers
    libc.strdup(b"x" * 12_000)  # leak: a ctypes call
    trees.append(etree.fromstring(DOCUMENT))  # leak: lxml trees
    cache.append(bytes(50_000))
    return json.dumps([{"id": number} for number in range(50)])
