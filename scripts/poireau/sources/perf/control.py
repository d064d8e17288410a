"""Finds out whether perf can record here and takes our commands, by trying it."""

import contextlib
import os
import subprocess
import tempfile
import time

from poireau.sources.perf import tool as perf_tool
from poireau.sources.perf.relay import unread

_SECONDS = 30
_AWAIT_INPUT = ("/bin/sh", "-c", "read -r _ || :")


def open_fifo(path: str) -> int:
    os.mkfifo(path, 0o600)
    return os.open(path, os.O_RDWR | os.O_NONBLOCK)


def check() -> None:
    """perf 5.10 reads `ping` and `stop` and ignores them, so it could be neither drained nor
    stopped. This perf records a shell that ends with its input, so it ends whatever its version."""
    with tempfile.TemporaryDirectory(prefix="poireau-") as place, contextlib.ExitStack() as stack:
        control, acks = open_fifo(f"{place}/control"), open_fifo(f"{place}/acks")
        stack.callback(os.close, control)
        stack.callback(os.close, acks)
        os.write(control, b"ping\n")
        arguments = ["record", "-o", "-", "--no-bpf-event", "-e", "dummy:u"]
        arguments += ["--control", f"fifo:{place}/control,{place}/acks", "--", *_AWAIT_INPUT]
        errors = stack.enter_context(tempfile.TemporaryFile())
        perf = subprocess.Popen(
            perf_tool.privileged(arguments),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        deadline = time.monotonic() + _SECONDS
        while unread(control) and perf.poll() is None and time.monotonic() < deadline:
            time.sleep(0.005)
        try:
            perf.communicate(timeout=max(deadline - time.monotonic(), 1))
        except subprocess.TimeoutExpired as error:
            with contextlib.suppress(PermissionError):
                perf.kill()
            raise perf_tool.failure("record", b"it did not end") from error
        if unread(acks):
            return
        errors.seek(0)
        said = errors.read(4096)
    if perf.returncode and b"control" not in said:
        raise perf_tool.failure("open an event", said)
    raise perf_tool.PerfError(
        f"{perf_tool.binary()} lacks the control commands ping and stop. Set PERF to a newer perf."
    )
