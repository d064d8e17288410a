"""A small Python service that never forgets a session."""

import itertools
import os
import signal
import time

SESSIONS: dict[int, bytes] = {}


def log_in(user: int) -> None:
    SESSIONS[user] = os.urandom(4000)  # the leak


if __name__ == "__main__":
    signal.alarm(600)
    for user in itertools.count():
        log_in(user)
        time.sleep(0.01)
