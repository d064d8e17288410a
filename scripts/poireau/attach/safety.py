"""Where a thread may call dlopen: where it holds no lock of libc's, the loader's or malloc's."""

import errno
import random
import re
import struct
from collections.abc import Iterator
from pathlib import Path

from poireau.allocators.glibc import threads
from poireau.attach.host import Host
from poireau.attach.stop import Stop
from poireau.target import procfs
from poireau.units import KIB, MIB

_WAIT_FOR_LOCK = (0x80, 2)  # the futex command and value with which libc waits for its own
_STACK_NEEDED, _DEEPEST_STACK, _KERNELS_STACK_GAP = 64 * KIB, 8 * MIB, MIB
_ADDRESS_BITS = 2**48 - 1  # above them, arm64 signs a return address
# A recursive pthread_mutex_t that is held: its lock, count, owner, users, kind, and the rest.
_HELD_LOCK = re.compile(rb"[\x01\x02]\0{3}[^\0]\0{3}(?!\0{4}).{3}\0.\0{3}\x01\0{23}", re.DOTALL)


def _is_in(address: int, code: list[range]) -> bool:
    return any(address in span for span in code)


def _rank(processor: type[Stop], pid: int, thread: int) -> int | None:
    try:
        words = Path(f"/proc/{pid}/task/{thread}/syscall").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    if words == ["running"]:
        return 2
    if len(words) < 3 or not processor.is_plain_wait(int(words[0]), int(words[2], 16)):
        return None
    return int(int(words[0]) not in processor.EXACT_WAITS)


def candidates(processor: type[Stop], pid: int) -> list[int]:
    """Threads worth stopping, those that will notice least first. The rest are left in peace."""
    ranks = [(_rank(processor, pid, each), random.random(), each) for each in procfs.threads(pid)]
    return [thread for *_, thread in sorted(each for each in ranks if each[0] is not None)]


def _stack_limit(pid: int) -> int:
    found = re.search(r"Max stack size +(\d+)", Path(f"/proc/{pid}/limits").read_text())
    return int(found[1]) if found else 2**47


def _own_stack(host: Host, thread: int, stop: Stop) -> range | None:
    """None on a coroutine's or a handler's stack, whose size nobody can tell."""
    areas = host.image.areas
    if not (area := host.image.area_at(stop.stack_pointer)):
        return None
    below = areas[areas.index(area) - 1]
    if area.path == "[stack]":
        lowest = max(area.end - _stack_limit(thread), below.end + _KERNELS_STACK_GAP)
        return range(min(lowest, area.start), area.end)
    # The descriptor begins at the thread pointer on x86-64, and ends there on arm64.
    start = stop.thread_pointer - threads.DESCRIPTOR_BYTES
    for each in threads.descriptors(host.image.read(start, 2 * threads.DESCRIPTOR_BYTES), start):
        own = range(max(each.block.start + each.guard_bytes, area.start), each.address)
        if each.block and stop.stack_pointer in own:
            return own
    return None


def _handlers_are_safe(host: Host, stack: bytes, pointer: int) -> Iterator[bool]:
    """A handler holds whatever the code that it interrupted holds."""
    instruction = host.processor.SYSCALL
    for alternate, second, third, result, place in host.processor.signal_frames(stack):
        before = host.image.read(place - len(instruction), len(instruction))
        ended_a_wait = result == -errno.EINTR and before == instruction
        was_for_lock = (second % 2**32, third % 2**32) == _WAIT_FOR_LOCK
        is_safe = (ended_a_wait and not was_for_lock) or not _is_in(place, host.delicate)
        yield is_safe and pointer not in alternate


def _is_allocators_wait(host: Host, stack: bytes) -> bool:
    """Whether libc was called by an allocator, as in jemalloc's background threads."""
    for (word,) in struct.iter_unpack("<Q", stack[: min(len(stack), KIB) // 8 * 8]):
        area = host.image.area_at(address := word & _ADDRESS_BITS)
        if area and "x" in area.access and not _is_in(address, host.libc):
            return _is_in(address, host.allocators)
    return False


def _loader_is_busy(host: Host) -> bool:
    """In any thread: one that runs a constructor may be waiting for this one."""
    data = host.image.read(host.loader_data.address, min(host.loader_data.size, 64 * KIB))
    return bool(not data or host.image.unpack("I", host.loader_state + 24)[0]) or any(
        found.start() % 8 == 0 for found in _HELD_LOCK.finditer(data)
    )


def objection(host: Host, thread: int, stop: Stop, rseq_area: int) -> str | None:
    """What is wrong with the place where a thread has stopped, if anything."""
    is_waiting = stop.is_plain_wait(stop.interrupted_call, stop.second_argument)
    if not is_waiting and _is_in(stop.place, host.delicate):
        return "inside libc or the allocator"
    if not is_waiting and rseq_area and host.image.word(rseq_area + 8):
        return "in a restartable sequence"
    if not (own := _own_stack(host, thread, stop)):
        return "on a stack of unknown size"
    if (
        stop.stack_pointer - own.start < _STACK_NEEDED
        or own.stop - stop.stack_pointer > _DEEPEST_STACK
    ):
        return "too deep in its stack"
    stack = host.image.read(stop.stack_pointer, own.stop - stop.stack_pointer)
    if not all(_handlers_are_safe(host, stack, stop.stack_pointer)):
        return "in a signal handler"
    is_on_futex = stop.interrupted_call in (stop.FUTEX, stop.RESTART_SYSCALL)
    if is_on_futex and _is_allocators_wait(host, stack):
        return "inside libc or the allocator"
    return "loading a library" if _loader_is_busy(host) else stop.objection()
