"""Runs some of CPython's own tests for a while each, and prints how each module ended.

usage: regressions.py TEST_PACKAGE CPU_SECONDS_EACH MODULE...

One version's tests serve for all, so some fail. Only a crash counts.
"""

import importlib
import importlib.util
import json
import os
import random
import signal
import sys
import time
import unittest

location, seconds, *modules = sys.argv[1:]
spec = importlib.util.spec_from_file_location("test", f"{location}/__init__.py")
sys.modules["test"] = importlib.util.module_from_spec(spec)
importlib.import_module("test.support")
# These fault or overflow the C stack on purpose, or wait for seconds.
LEFT_OUT = ("recurs", "nest", "deep", "crash", "timeout", "trashcan", "huge", "large", "stress")


def flattened(suite):
    for each in suite:
        yield from flattened(each) if isinstance(each, unittest.TestSuite) else [each]


def run(module, tally):
    suite = unittest.TestSuite(
        unittest.defaultTestLoader.loadTestsFromTestCase(each)
        for each in vars(module).values()
        if isinstance(each, type) and issubclass(each, unittest.TestCase)
    )
    tests = [t for t in flattened(suite) if not any(word in t.id().lower() for word in LEFT_OUT)]
    random.Random(1).shuffle(tests)
    signal.setitimer(signal.ITIMER_PROF, 2 * float(seconds))
    deadline = time.process_time() + float(seconds)
    for test in tests:
        if time.process_time() >= deadline:
            return
        unittest.TestSuite([test]).run(unittest.TestResult())
        os.write(tally, b".")


results = {}
for name in modules:
    try:
        imported = importlib.import_module(f"test.{name}")
    except (ImportError, SyntaxError, AttributeError, KeyError, unittest.SkipTest):
        continue
    reader, writer = os.pipe()
    if not (child := os.fork()):
        os.setsid()
        os.dup2(2, 1)
        signal.alarm(10)
        if float(seconds):
            run(imported, writer)
        os._exit(0)
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    os.killpg(child, signal.SIGKILL)  # what a test started, and did not live to end
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.write(writer, b".")
    results[name] = status, len(os.read(reader, 65536)) - 1
print(json.dumps(results))
