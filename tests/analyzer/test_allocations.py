from poireau.analysis import allocations
from poireau.analysis.allocations import OTHERS, Allocations
from poireau.model.process import Process
from poireau.model.stacks import NO_STACK, Frame, Stack

A, B, C = (Stack((Frame(name),)) for name in "abc")


def looks(*readings):
    """The counters' bytes after each reading of one process's totals."""
    counters = Allocations(lambda stacks: {stack: stack for stack in stacks})
    for reading in readings:
        process = Process("key", 1, "host", 1, "running")
        for stack, size in reading.items():
            process.malloc.turnover[stack].freed.add(size, size)
        counters.update([process], ["key"])
        yield {frames: count.bytes for frames, count in counters.counts.items()}


def test_a_torn_reading_is_not_counted_again():
    assert list(looks({A: 10}, {A: 7}, {}, {A: 10})) == [{A.frames: 10}] * 4


def test_a_stack_that_gives_way_leaves_only_what_was_not_yet_counted():
    *_, gone, back = looks({A: 10}, {NO_STACK: 13, B: 1}, {NO_STACK: 13, B: 1, A: 2})
    assert gone == {A.frames: 10, (): 3, B.frames: 1}
    assert sum(back.values()) == 16


def test_forgetting_old_stacks_keeps_the_sum():
    many = {Stack((Frame(str(number)),)): 1 for number in range(2000)}
    again = next(iter(many))
    *_, last = looks(many, {NO_STACK: 2000}, {NO_STACK: 2000, again: 5})
    assert (last[again.frames], sum(last.values())) == (6, 2005)


def test_stacks_past_the_limit_share_a_counter(monkeypatch):
    monkeypatch.setattr(allocations, "MOST_STACKS", 1)
    *_, last = looks({A: 1, B: 9}, {A: 2, B: 10, C: 50})
    assert last == {B.frames: 10, OTHERS: 52}
