"""Prints the pids of its workers, and then keeps RATE bytes a second: in the last, or in FILE."""

import os
import sys
import time

size, rate, workers = map(int, sys.argv[1:4])
kept, pids = [b"x" * size], []
for number in range(workers):
    if not (pid := os.fork()):
        rate *= number == workers - 1
        break
    pids.append(pid)
else:
    print(*pids, flush=True)
    rate *= not workers
keep = open(sys.argv[4], "wb", 0).write if sys.argv[4:] else kept.append  # noqa: SIM115
started, total = time.monotonic(), 0
while True:
    time.sleep(0.02 if rate else 100)
    due = int(rate * (time.monotonic() - started))
    keep(b"x" * (due - total))
    total = due
