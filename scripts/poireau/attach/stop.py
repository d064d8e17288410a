"""A thread that we have stopped, as far as every processor is alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from poireau.target.memory import RawMemory
from poireau.target.ptrace import Thread

LONGEST_REPEATED_SECONDS = 1  # a wait whose timeout starts afresh may be this much longer
_FUTEX_WAIT_BITSET, _FUTEX_COMMAND = 9, 0x7F


class StubArguments(NamedTuple):
    """What the stub expects in registers. It says which."""

    entry: int
    work: int
    saved: int  # the address of what Stop.saved() gave
    dlopen: int
    errno_location: int
    dlerror: int
    descriptor: int  # 0 to make a file in memory, or -1


class SignalFrame(NamedTuple):
    """The state that a signal handler interrupted."""

    alternate_stack: range
    second_argument: int
    third_argument: int
    result: int
    place: int


class Stop(ABC):
    ELF_MACHINE: ClassVar[int]
    LOADER: ClassVar[str]
    SYSCALL: ClassVar[bytes]  # the instruction
    FUTEX: ClassVar[int]
    RESTART_SYSCALL: ClassVar[int]
    EXACT_WAITS: ClassVar[tuple[int, ...]]  # system calls that a stop does not disturb
    OTHER_WAITS: ClassVar[tuple[int, ...]]  # those that it can fail with EINTR

    place: int
    stack_pointer: int
    thread_pointer: int
    interrupted_call: int | None  # the number of the system call that the stop broke into
    second_argument: int
    stub_work: int  # these two mean something only while it runs the stub
    stub_descriptor: int

    @abstractmethod
    def __init__(self, thread: Thread, memory: RawMemory) -> None:
        """Reads its registers."""

    @classmethod
    def is_plain_wait(cls, number: int | None, second_argument: int) -> bool:
        """libc waits for its locks with another futex command than for conditions and threads."""
        if number == cls.FUTEX:
            return second_argument & _FUTEX_COMMAND == _FUTEX_WAIT_BITSET
        return number in cls.EXACT_WAITS or number in cls.OTHER_WAITS

    @staticmethod
    @abstractmethod
    def unfit_processor() -> str | None:
        """Why the stub cannot run on this machine, if so."""

    @staticmethod
    @abstractmethod
    def signal_frames(stack: bytes) -> Iterator[SignalFrame]:
        """Some may be stale."""

    @abstractmethod
    def objection(self) -> str | None:
        """Why this processor could not resume the thread faithfully from here, if so."""

    @abstractmethod
    def leave_undisturbed(self) -> None:
        """Prepares it to go on from here as if it had not been stopped, as far as possible."""

    @abstractmethod
    def saved(self, blocked_signals: int) -> bytes:
        """What the stub needs to resume the thread by itself."""

    @abstractmethod
    def enter(self, arguments: StubArguments) -> None:
        """Points it at the stub, in one step."""

    @abstractmethod
    def restore(self) -> None:
        """From a later stop, puts it back where it was."""
