"""One run of `perf record | relay | perf script`."""

import contextlib
import os
import resource
import select
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from typing import IO, Any, cast

from poireau.sources.perf import tool as perf_tool
from poireau.sources.perf.control import open_fifo
from poireau.sources.perf.relay import Relay
from poireau.system.pipes import PipeReader
from poireau.target import procfs

_ATTACH_SECONDS = 30
_STOP_SECONDS = 5
_SPARE_DESCRIPTORS = 128
# We may not signal a perf that runs under sudo. This stops it when we go, even by SIGKILL.
_GUARDIAN = 'read -r _; echo stop 1<>"$1/control"; sleep 1; rm -rf "$1"'
# Its own process group keeps Ctrl-C from perf, and the same session keeps sudo's ticket.
_OWN_GROUP: dict[str, Any] = (
    {"process_group": 0} if sys.version_info >= (3, 11) else {"preexec_fn": os.setpgrp}
)


def _scope(pids: Sequence[int] | None, events: int) -> list[str]:
    """perf opens a descriptor for each thread, CPU and event, or for each CPU and event with -a."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    threads = sum(len(procfs.threads(pid)) for pid in pids or [])
    needed = threads * (os.cpu_count() or 1) * (events + 1) + _SPARE_DESCRIPTORS
    return ["-p", ",".join(map(str, pids))] if pids and needed < min(limit, 2**15) else ["-a"]


def _ring_size() -> str:
    """Room for about 1,000 stacks of 16 KiB on each CPU, though many CPUs share 256 MiB."""
    megabytes = max(1, min(16, 256 // (os.cpu_count() or 1)))
    return f"{1 << megabytes.bit_length() - 1}M"


class Pipeline:
    def __init__(self, events: Sequence[str], pids: Sequence[int] | None) -> None:
        """Returns once perf is attached."""
        self._directory = tempfile.mkdtemp(prefix="poireau-")
        self._guardian = subprocess.Popen(
            ["/bin/sh", "-c", _GUARDIAN, "poireau-guardian", self._directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._control = open_fifo(f"{self._directory}/control")
        self._acks = open_fifo(f"{self._directory}/acks")
        arguments = [
            *("record", "-q", "-o", "-", *_scope(pids, len(events)), "-k", "mono"),
            *("-m", _ring_size(), "--no-bpf-event", "--call-graph", "dwarf,16384"),
            *(option for event in events for option in ("-e", event)),
            *("--control", f"fifo:{self._directory}/control,{self._directory}/acks"),
        ]
        line_buffered = ["stdbuf", "-oL"] if shutil.which("stdbuf") else []
        script = [
            *line_buffered,
            perf_tool.binary(),
            "script",
            "-i",
            "-",
            *perf_tool.SCRIPT_OPTIONS,
        ]
        with open(f"{self._directory}/errors", "ab") as errors:
            self._record = subprocess.Popen(
                perf_tool.privileged(arguments, may_ask=False),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                **_OWN_GROUP,
            )
        self._script = subprocess.Popen(
            script,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            **_OWN_GROUP,
        )
        self._output = cast(IO[bytes], self._script.stdout)
        os.set_blocking(self._output.fileno(), False)
        self._reader = PipeReader(self._output.fileno())
        source, sink = cast(IO[bytes], self._record.stdout), cast(IO[bytes], self._script.stdin)
        self._relay = Relay(source, sink, self._control, self._acks)
        threading.Thread(target=self._relay.run, daemon=True).start()
        self._early = bytearray()
        try:
            self._await_attachment()
        except BaseException:
            self.close()
            raise

    def _await_attachment(self) -> None:
        deadline = time.monotonic() + _ATTACH_SECONDS
        waiter = select.poll()
        waiter.register(self._output, select.POLLIN)
        while not self._relay.has_answer:
            waiter.poll(10)
            # perf first lists every thread, and would block if nobody read that.
            self._early += self._read_pipe() or b""
            if self._record.poll() is not None or time.monotonic() > deadline:
                with open(f"{self._directory}/errors", "rb") as errors:
                    said = errors.read(4096)
                raise perf_tool.failure("attach", said)

    def fileno(self) -> int:
        return self._output.fileno()

    def read(self) -> bytes | None:
        """None if there is nothing yet, and empty at the end."""
        early, self._early = bytes(self._early), bytearray()
        return early or self._read_pipe()

    def _read_pipe(self) -> bytes | None:
        try:
            return self._reader.read()
        except BlockingIOError:
            return None

    def memory(self) -> int:
        """perf script's, which grows with every fork that it hears of."""
        memory = procfs.memory(self._script.pid)
        return memory[1] if memory else 0

    def stop(self) -> None:
        """The rest of the events can still be read."""
        with contextlib.suppress(BlockingIOError):
            os.write(self._control, b"stop\n")

    def close(self) -> None:
        self.stop()
        self._script.kill()
        self._script.wait()
        self._output.close()
        try:
            self._record.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(PermissionError):
                self._record.kill()
                self._record.wait()
        self._guardian.kill()
        self._guardian.communicate()
        os.close(self._control)
        os.close(self._acks)
        shutil.rmtree(self._directory, ignore_errors=True)
