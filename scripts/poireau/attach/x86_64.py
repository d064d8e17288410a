"""A stopped thread on x86-64. libpoireau/frontends/attach/stub_x86_64.S is the other half."""

import errno
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from poireau.attach.stop import LONGEST_REPEATED_SECONDS, SignalFrame, Stop, StubArguments
from poireau.target.memory import RawMemory
from poireau.target.ptrace import GENERAL, Thread

_REGISTERS = struct.Struct("<27q")
# What the kernel leaves in rax for a call that it will make again.
_RESTART_UNLESS_HANDLED, _RESTART_FROM_RECORD = -514, -516
_RESTARTS = (-512, -513, _RESTART_UNLESS_HANDLED, _RESTART_FROM_RECORD)
_EPOLL_WAITS = (232, 281)
_DIRECTION_FLAG = 0x400
# A ucontext: its flags and link; its alternate stack; 18 registers; the code and stack segments.
_SIGNAL_FRAME = re.compile(rb"[\x06\x07]\0{15}(.{24})(.{144})\x33\0.{4}\x2b\0", re.DOTALL)


class Registers(NamedTuple):
    """The kernel's user_regs_struct, as signed numbers."""

    r15: int
    r14: int
    r13: int
    r12: int
    rbp: int
    rbx: int
    r11: int
    r10: int
    r9: int
    r8: int
    rax: int
    rcx: int
    rdx: int
    rsi: int
    rdi: int
    system_call: int  # negative outside one
    rip: int
    cs: int
    flags: int
    rsp: int
    ss: int
    fs_base: int
    gs_base: int
    ds: int
    es: int
    fs: int
    gs: int


class X86Stop(Stop):
    ELF_MACHINE, LOADER, SYSCALL = 62, "ld-linux-x86-64.so.2", b"\x0f\x05"
    FUTEX, RESTART_SYSCALL = 202, 219
    # poll, select, pause, nanosleep, wait4, rt_sigsuspend, clock_nanosleep, waitid, pselect6, ppoll
    EXACT_WAITS = (7, 23, 34, 35, 61, 130, 230, 247, 270, 271, FUTEX, RESTART_SYSCALL)
    # read, readv, accept, recvfrom, recvmsg, semop, rt_sigtimedwait, accept4, epoll_pwait2
    OTHER_WAITS = (0, 19, 43, 45, 47, 65, 128, 288, 441, *_EPOLL_WAITS)

    def __init__(self, thread: Thread, memory: RawMemory) -> None:
        self._thread = thread
        self._registers = now = Registers(*_REGISTERS.unpack(thread.register_set(GENERAL)))
        self.place, self.stack_pointer, self.thread_pointer = now.rip, now.rsp, now.fs_base
        is_interrupted = now.system_call >= 0 and now.rax in (*_RESTARTS, -errno.EINTR)
        self.interrupted_call = now.system_call if is_interrupted else None
        self.second_argument, self.stub_work, self.stub_descriptor = now.rsi, now.rbx, now.r15

    @staticmethod
    def unfit_processor() -> str | None:
        with open("/proc/cpuinfo") as processors:
            flags = next(line for line in processors if line.startswith("flags")).split()
        return None if "xsave" in flags else "this processor cannot save its registers with XSAVE"

    @staticmethod
    def signal_frames(stack: bytes) -> Iterator[SignalFrame]:
        for frame in _SIGNAL_FRAME.finditer(stack):
            start, _, size = struct.unpack("<3Q", frame[1])
            registers = struct.unpack_from("<q16xqq16xq", frame[2], 9 * 8)
            yield SignalFrame(range(start, start + size), *registers)

    def objection(self) -> None:
        return None

    def _set(self, registers: Registers) -> None:
        self._thread.set_register_set(GENERAL, _REGISTERS.pack(*registers))

    def leave_undisturbed(self) -> None:
        """Has the kernel repeat a wait that our stop broke, unless that delays a long timer."""
        now = self._registers
        is_long = 1000 * LONGEST_REPEATED_SECONDS < now.r10 % 2**32 < 2**31
        is_broken = now.rax == -errno.EINTR and now.system_call in self.OTHER_WAITS
        if is_broken and not (now.system_call in _EPOLL_WAITS and is_long):
            self._registers = now._replace(rax=_RESTART_UNLESS_HANDLED)
        self.restore()

    def saved(self, blocked_signals: int) -> bytes:
        """The stub cannot have the kernel restart a call, so it makes the call again."""
        now = self._registers
        if now.system_call >= 0 and now.rax in _RESTARTS:
            number = self.RESTART_SYSCALL if now.rax == _RESTART_FROM_RECORD else now.system_call
            now = now._replace(rax=number, rip=now.rip - len(self.SYSCALL))
        return struct.pack("<17q", *now[:15], now.flags, now.rip)

    def enter(self, arguments: StubArguments) -> None:
        self._set(
            self._registers._replace(
                rip=arguments.entry,
                system_call=-1,
                flags=self._registers.flags & ~_DIRECTION_FLAG,
                rsp=arguments.work,
                rbx=arguments.work,
                rbp=arguments.saved,
                r12=arguments.dlopen,
                r13=arguments.errno_location,
                r14=arguments.dlerror,
                r15=arguments.descriptor,
            )
        )

    def restore(self) -> None:
        """An interrupted call then ends or restarts exactly as it would have."""
        self._set(self._registers)
