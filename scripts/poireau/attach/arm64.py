"""A stopped thread on arm64. libpoireau/frontends/attach/stub_arm64.S is the other half.

Before it stops a thread, this kernel has already wound an interrupted call back to its start, and
forgotten that it was one. So a wait is known by the instruction at the thread's place.
"""

import contextlib
import errno
import re
import struct
from collections.abc import Iterator

from poireau.attach.stop import LONGEST_REPEATED_SECONDS, SignalFrame, Stop, StubArguments
from poireau.target import procfs
from poireau.target.memory import RawMemory
from poireau.target.ptrace import FLOATING, GENERAL, Thread

_REGISTERS = struct.Struct("<34q")  # x0 to x30, and then:
_SP, _PC, _STATE = 31, 32, 33
_NUMBER = 8  # of a system call
_BRANCH_TYPE = 3 << 10  # in the state; BTI checks it against the next instruction
_TLS, _SVE, _STREAMING_SVE, _MATRIX, _SHADOW_STACK = 0x401, 0x405, 0x40B, 0x40C, 0x410
_SET_HEADER = struct.Struct("<I8xH2x")  # its size, and whether SVE's own registers are in use
_NANOSLEEP, _CLOCK_NANOSLEEP, _TIMER_ABSTIME = 101, 115, 1
_ENDED_BY_SIGNALS = (72, 73, 128, _NANOSLEEP, _CLOCK_NANOSLEEP)  # whatever SA_RESTART says
# A ucontext up to its records: its alternate stack, its signal mask, and the registers.
_CONTEXT = struct.Struct("<16xQi4xQQ136x34q8x")
_FLOATING_RECORD = struct.pack("<II", 0x46508001, 528)
_SIGINFO_BYTES, _RECORDS_BYTES, _VECTOR_BYTES = 128, 4096, 512
_KEEP_ALTERNATE_STACK = 7  # no valid flag, which rt_sigreturn passes over in silence


class ArmStop(Stop):
    ELF_MACHINE, LOADER, SYSCALL = 183, "ld-linux-aarch64.so.1", b"\x01\0\0\xd4"
    FUTEX, RESTART_SYSCALL = 98, 128
    # pselect6, ppoll, waitid, rt_sigsuspend, wait4
    EXACT_WAITS = (72, 73, 95, 133, 260, _NANOSLEEP, _CLOCK_NANOSLEEP, FUTEX, RESTART_SYSCALL)
    # epoll_pwait, read, readv, rt_sigtimedwait, semop, accept, recvfrom, recvmsg, accept4, and
    # epoll_pwait2
    OTHER_WAITS = (22, 63, 65, 137, 193, 202, 207, 212, 242, 441)

    def __init__(self, thread: Thread, memory: RawMemory) -> None:
        self._thread, self._memory = thread, memory
        self._registers = now = _REGISTERS.unpack(thread.register_set(GENERAL))
        self._floating = thread.register_set(FLOATING)
        self.place, self.stack_pointer = now[_PC], now[_SP]
        self.thread_pointer = int.from_bytes(thread.register_set(_TLS)[:8], "little")
        self._will_repeat = memory.read(self.place, 4) == self.SYSCALL
        has_failed = now[0] == -errno.EINTR and memory.read(self.place - 4, 4) == self.SYSCALL
        self.interrupted_call = now[_NUMBER] if self._will_repeat or has_failed else None
        self.second_argument, self.stub_work, self.stub_descriptor = now[1], now[19], now[23]

    @staticmethod
    def unfit_processor() -> None:
        return None

    @staticmethod
    def signal_frames(stack: bytes) -> Iterator[SignalFrame]:
        for record in re.finditer(re.escape(_FLOATING_RECORD), stack):
            if (offset := record.start() - _CONTEXT.size) >= 0:
                start, _, size, _, *then = _CONTEXT.unpack_from(stack, offset)
                yield SignalFrame(range(start, start + size), then[1], then[2], then[0], then[_PC])

    def _optional_set(self, kind: int) -> bytes:
        """Its first bytes, or zeroes if this machine has no such registers."""
        with contextlib.suppress(OSError):
            return self._thread.register_set(kind, _SET_HEADER.size)
        return bytes(_SET_HEADER.size)

    def _is_in_long_sleep(self) -> bool:
        """It would start afresh. Once let go it is in restart_syscall, which can be repeated."""
        now = self._registers
        is_relative = now[_NUMBER] == _CLOCK_NANOSLEEP and not now[1] & _TIMER_ABSTIME
        if not self._will_repeat or not (is_relative or now[_NUMBER] == _NANOSLEEP):
            return False
        return self._memory.word(now[2] if is_relative else now[0]) > LONGEST_REPEATED_SECONDS

    def objection(self) -> str | None:
        if any(self._optional_set(_SHADOW_STACK)[:8]):
            return "on a shadow stack"
        vectors, streaming, matrix = (
            _SET_HEADER.unpack(self._optional_set(kind)) for kind in (_SVE, _STREAMING_SVE, _MATRIX)
        )
        # A system call discards SVE's registers anyway.
        has_vectors = vectors[1] & 1 and self.interrupted_call is None
        has_streaming = streaming[1] & 1 and streaming[0] > _SET_HEADER.size
        if has_vectors or has_streaming or matrix[0] > _SET_HEADER.size:
            return "using SVE or SME, whose registers cannot be kept"
        return "at the start of a long sleep" if self._is_in_long_sleep() else None

    def leave_undisturbed(self) -> None:
        """A wait that failed with EINTR cannot be repeated: its first argument is lost."""

    def saved(self, blocked_signals: int) -> bytes:
        """A signal frame, since only rt_sigreturn can set every register at once."""
        context = _CONTEXT.pack(0, _KEEP_ALTERNATE_STACK, 0, blocked_signals, *self._registers)
        vectors, status = self._floating[:_VECTOR_BYTES], self._floating[_VECTOR_BYTES:][:8]
        records = (_FLOATING_RECORD + status + vectors).ljust(_RECORDS_BYTES, b"\0")
        return bytes(_SIGINFO_BYTES) + context + records

    def _set(self, changes: dict[int, int]) -> None:
        registers = (changes.get(number, old) for number, old in enumerate(self._registers))
        self._thread.set_register_set(GENERAL, _REGISTERS.pack(*registers))

    def enter(self, arguments: StubArguments) -> None:
        entry, work, saved, *others = arguments
        state = self._registers[_STATE] & ~_BRANCH_TYPE
        places = {_PC: entry, _SP: work, _STATE: state, 19: work, 24: saved, 29: 0, 30: 0}
        self._set(places | dict(enumerate(others, start=20)))

    def _has_signal_to_handle(self) -> bool:
        status = procfs.status(self._thread.id)
        own, shared, blocked, caught = (
            int(status.get(name, ["0"])[0], 16) for name in ("SigPnd", "ShdPnd", "SigBlk", "SigCgt")
        )
        return bool((own | shared) & caught & ~blocked)

    def restore(self) -> None:
        """The kernel no longer knows of the call, so we end it if a signal would have."""
        self._thread.set_register_set(FLOATING, self._floating)
        may_end = self._will_repeat and self.interrupted_call in _ENDED_BY_SIGNALS
        ends = may_end and self._has_signal_to_handle()
        self._set({0: -errno.EINTR, _PC: self.place + len(self.SYSCALL)} if ends else {})
