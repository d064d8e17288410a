"""Where a thread may call dlopen: where it holds no lock of libc's, the loader's or malloc's."""

import errno
import random
import re
import struct
from collections.abc import Iterator
from pathlib import Path

from poireau.attach.host import Host
from poireau.target import procfs
from poireau.target.ptrace import Registers
from poireau.units import KIB, MIB

# What the kernel leaves in rax for a call that it will make again.
RESTART_UNLESS_HANDLED, RESTART_FROM_RECORD = -514, -516
RESTARTS = (-512, -513, RESTART_UNLESS_HANDLED, RESTART_FROM_RECORD)
RESTART_SYSCALL = 219
_FUTEX, _FUTEX_WAIT_BITSET, _FUTEX_COMMAND = 202, 9, 0x7F
_WAIT_FOR_LOCK = (0x80, 2)  # the futex command and value with which libc waits for its own
_EPOLL_WAITS = (232, 281)
# poll, select, pause, nanosleep, wait4, rt_sigsuspend, clock_nanosleep, waitid, pselect6 and ppoll
_EXACT_WAITS = (7, 23, 34, 35, 61, 130, 230, 247, 270, 271, _FUTEX, RESTART_SYSCALL)
# read, readv, accept, recvfrom, recvmsg, semop, rt_sigtimedwait, accept4 and epoll_pwait2. A stop
# can make these fail with EINTR.
_OTHER_WAITS = (0, 19, 43, 45, 47, 65, 128, 288, 441, *_EPOLL_WAITS)
_LONGEST_REPEATED_MILLISECONDS = 1000
_STACK_NEEDED, _DEEPEST_STACK, _KERNELS_STACK_GAP = 64 * KIB, 8 * MIB, MIB
_SYSCALL = b"\x0f\x05"
# A ucontext: its flags and link; its alternate stack; 18 registers; the code and stack segments.
_SIGNAL_FRAME = re.compile(rb"[\x06\x07]\0{15}(.{24})(.{144})\x33\0.{4}\x2b\0", re.DOTALL)
# A recursive pthread_mutex_t that is held: its lock, count, owner, users, kind, and the rest.
_HELD_LOCK = re.compile(rb"[\x01\x02]\0{3}[^\0]\0{3}(?!\0{4}).{3}\0.\0{3}\x01\0{23}", re.DOTALL)


def _is_in(address: int, code: list[range]) -> bool:
    return any(address in span for span in code)


def _is_plain_wait(number: int, second_argument: int) -> bool:
    """libc waits for its locks with another futex command than for conditions and threads."""
    if number == _FUTEX:
        return second_argument & _FUTEX_COMMAND == _FUTEX_WAIT_BITSET
    return number in _EXACT_WAITS or number in _OTHER_WAITS


def _rank(pid: int, thread: int) -> int | None:
    try:
        words = Path(f"/proc/{pid}/task/{thread}/syscall").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    if words == ["running"]:
        return 2
    if len(words) < 3 or not _is_plain_wait(int(words[0]), int(words[2], 16)):
        return None
    return int(int(words[0]) not in _EXACT_WAITS)


def candidates(pid: int) -> list[int]:
    """Threads worth stopping, those that will notice least first. The rest are left in peace."""
    ranks = [(_rank(pid, thread), random.random(), thread) for thread in procfs.threads(pid)]
    return [thread for *_, thread in sorted(each for each in ranks if each[0] is not None)]


def undisturbed(registers: Registers) -> Registers:
    """Has the kernel repeat a wait that our stop broke, unless that would delay a long timer."""
    if registers.rax != -errno.EINTR or registers.system_call not in _OTHER_WAITS:
        return registers
    timeout = registers.r10 % 2**32
    if registers.system_call in _EPOLL_WAITS and _LONGEST_REPEATED_MILLISECONDS < timeout < 2**31:
        return registers
    return registers._replace(rax=RESTART_UNLESS_HANDLED)


def _stack_limit(pid: int) -> int:
    found = re.search(r"Max stack size +(\d+)", Path(f"/proc/{pid}/limits").read_text())
    return int(found[1]) if found else 2**47


def _own_stack(host: Host, thread: int, registers: Registers) -> range | None:
    """None on a coroutine's or a handler's stack, whose size nobody can tell."""
    areas = host.image.areas
    if not (area := host.image.area_at(registers.rsp)):
        return None
    below = areas[areas.index(area) - 1]
    if area.path == "[stack]":
        lowest = max(area.end - _stack_limit(thread), below.end + _KERNELS_STACK_GAP)
        return range(min(lowest, area.start), area.end)
    # glibc puts a guard below a thread's stack, and the thread's descriptor at its top.
    is_guarded = below.end == area.start and below.access == "---p"
    if is_guarded and registers.rsp < registers.fs_base < area.end:
        return range(area.start, registers.fs_base)
    return None


def _handlers_are_safe(host: Host, stack: bytes, pointer: int) -> Iterator[bool]:
    """A handler holds whatever the code that it interrupted holds. Some frames may be stale."""
    for frame in _SIGNAL_FRAME.finditer(stack):
        alternate, _, size = struct.unpack("<3Q", frame[1])
        second, third, result, place = struct.unpack_from("<q16xqq16xq", frame[2], 9 * 8)
        ended_a_wait = result == -errno.EINTR and host.image.read(place - 2, 2) == _SYSCALL
        was_for_lock = (second % 2**32, third % 2**32) == _WAIT_FOR_LOCK
        is_safe = (ended_a_wait and not was_for_lock) or not _is_in(place, host.delicate)
        yield is_safe and not alternate <= pointer < alternate + size


def _is_allocators_wait(host: Host, stack: bytes) -> bool:
    """Whether libc was called by an allocator, as in jemalloc's background threads."""
    for (word,) in struct.iter_unpack("<Q", stack[: min(len(stack), KIB) // 8 * 8]):
        area = host.image.area_at(word)
        if area and "x" in area.access and not _is_in(word, host.libc):
            return _is_in(word, host.allocators)
    return False


def _loader_is_busy(host: Host) -> bool:
    """In any thread: one that runs a constructor may be waiting for this one."""
    data = host.image.read(host.loader_data.address, min(host.loader_data.size, 64 * KIB))
    return bool(not data or host.image.unpack("I", host.loader_state + 24)[0]) or any(
        found.start() % 8 == 0 for found in _HELD_LOCK.finditer(data)
    )


def objection(host: Host, thread: int, registers: Registers, rseq_area: int) -> str | None:
    """What is wrong with the place where a thread has stopped, if anything."""
    is_waiting = registers.rax in (*RESTARTS, -errno.EINTR) and _is_plain_wait(
        registers.system_call, registers.rsi
    )
    if not is_waiting and _is_in(registers.rip, host.delicate):
        return "inside libc or the allocator"
    if not is_waiting and rseq_area and host.image.word(rseq_area + 8):
        return "in a restartable sequence"
    if not (own := _own_stack(host, thread, registers)):
        return "on a stack of unknown size"
    if registers.rsp - own.start < _STACK_NEEDED or own.stop - registers.rsp > _DEEPEST_STACK:
        return "too deep in its stack"
    stack = host.image.read(registers.rsp, own.stop - registers.rsp)
    if not all(_handlers_are_safe(host, stack, registers.rsp)):
        return "in a signal handler"
    if registers.system_call in (_FUTEX, RESTART_SYSCALL) and _is_allocators_wait(host, stack):
        return "inside libc or the allocator"
    return "loading a library" if _loader_is_busy(host) else None
