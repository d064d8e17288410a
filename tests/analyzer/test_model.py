import gc
import random
import weakref
from math import expm1

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poireau.analysis import blame
from poireau.analysis.grouping import Selection
from poireau.model.estimates import Amount, weigh
from poireau.model.events import Birth, Module, Release
from poireau.model.samples import SampleTable
from poireau.model.stacks import GENERATED, NO_STACK, Frame, Stack
from poireau.model.store import Store
from poireau.session.config import ProfileConfig
from poireau.session.reporter import Profiler
from poireau.units import interval_text, parse_duration, parse_size

STEPS = st.lists(st.tuples(st.booleans(), st.integers(0, 2), st.integers(1, 12), st.integers(1, 9)))


@given(STEPS)
def test_the_heap_agrees_with_a_naive_one(steps):
    heap, naive, peak, freed = Store(), {}, {}, 0
    for time, (allocates, pid, identifier, size) in enumerate(steps):
        process = heap.process(pid, pid, None, 1, "recorded")
        if allocates:
            event = Birth(identifier, 0, size, size, time, None, NO_STACK, 1)
            naive.setdefault((pid, identifier), size)
        else:
            event = Release(identifier, 0, size, False, time, None, NO_STACK)
            freed += naive.pop((pid, identifier), 0)
        heap.apply([(process, event)] * 2)
        peak = dict(naive) if sum(naive.values()) > sum(peak.values()) else peak

    def table(samples):
        return sorted(((sample.process.pid, sample.id), sample.size) for sample in samples)

    processes = heap.processes.values()
    assert table(s for process in processes for s in process.malloc.live.values()) == sorted(
        naive.items()
    )
    assert table(heap.at_peak()) == sorted(peak.items())
    assert heap.level == sum(naive.values())
    assert (
        sum(t.freed.bytes for process in processes for t in process.malloc.turnover.values())
        == freed
    )


@pytest.mark.parametrize("view", ["live", "allocated"])
def test_a_follower_keeps_an_ended_workers_stacks_and_code_only_for_the_allocated_view(view):
    profiler = Profiler(ProfileConfig(Selection(view), [], []))
    store = profiler.store
    process = store.process(1, None, None, 1, "recorded")
    process.modules.append(Module(GENERATED.module, "1", 0))
    frame = GENERATED._replace(build_id="1", address=4096)
    store.restate(process, SampleTable([Birth(1, 0, 9, 9, 1, 1, store.stacks.get((frame,)), 1)]))
    stack = weakref.ref(store.stacks.get((frame,)))

    def knows_its_code():
        profiler.maintain()
        [named] = profiler.symbols([Stack((frame,))]).values()
        return named.frames == (GENERATED,)

    assert knows_its_code()
    store.retire(process)
    del process
    store.apply(
        [(store.process(2, None, None, 1, "recorded"), Birth(1, 0, 99, 99, 2, 1, Stack(), 1))]
    )
    gc.collect()
    assert bool(stack()) == knows_its_code() == (view == "allocated")
    assert sum(turnover.freed.bytes for turnover in store.retired.values()) == 9


def test_the_totals_of_ended_processes_are_bounded_and_keep_their_sum(monkeypatch):
    monkeypatch.setattr("poireau.model.store.MOST_RETIRED_STACKS", 10)
    heap = Store()
    for size in range(1, 101):
        process, stack = heap.process(size, size, None, 1, "recorded"), Stack((GENERATED,))
        heap.apply([(process, Birth(1, 0, size, size, size, None, stack, 1))])
        heap.retire(process)
    assert len(heap.retired) <= 10
    assert heap.retired[stack].freed.bytes == 100
    assert sum(turnover.freed.bytes for turnover in heap.retired.values()) == 5050


@pytest.mark.parametrize(
    ("size", "count"), [(10, 100), (10, 2000), (500, 20), (3000, 10), (10**5, 3)]
)
def test_estimates_are_unbiased_and_their_intervals_cover(size, count):
    generator, period, estimates = random.Random(size + count), 1000, []
    for _ in range(1500):
        amount = Amount()
        for _ in range(sum(generator.random() < -expm1(-size / period) for _ in range(count))):
            amount.add(size, weigh(size, period))
        estimates.append(amount.estimate(period))
    assert sum(e.bytes for e in estimates) / 1500 == pytest.approx(size * count, rel=0.08)
    assert sum(e.objects for e in estimates) / 1500 == pytest.approx(count, rel=0.08)
    assert sum(e.bytes_low <= size * count <= e.bytes_high for e in estimates) >= 0.94 * 1500


@pytest.mark.parametrize(
    "wrappers",
    [
        ["ztrymalloc_usable", "zmalloc", "RM_Alloc"],
        ["_PyMem_RawMalloc", "PyMem_Malloc", "PyBytes_FromStringAndSize"],
        [
            "operator new(unsigned long)",
            "std::__new_allocator<char>::allocate",
            "void std::vector<int>::_M_realloc_insert<int>",
        ],
        [
            "__rdl_alloc",
            "alloc::raw_vec::finish_grow",
            "<u8 as alloc::vec::spec_from_elem::SpecFromElem>::from_elem",
        ],
        ["ngx_alloc", "ngx_palloc_large", "ngx_pcalloc"],
        ["__GI___strdup"],
        [],
    ],
)
@pytest.mark.parametrize("culprit", ["leak_malloc", "alloc_session", "Cache::put(std::string)"])
def test_the_lead_is_the_frame_to_act_on(wrappers, culprit):
    assert blame.title(tuple(map(Frame, [*wrappers, culprit, "main", "_start"]))) == culprit


def test_the_lead_skips_a_stripped_wrapper_and_generated_code():
    nameless, wrapper = Frame(module="/nginx", address=9), Frame("ngx_pcalloc", module="/nginx")
    assert blame.title((Frame("ngx_memalign"), nameless, wrapper, Frame("filter"))) == "filter"
    assert (
        blame.title((Frame("ngx_memalign"), nameless, Frame("main", module="/nginx")))
        == "nginx+0x9"
    )
    node = [
        "node::NodeArrayBufferAllocator::Allocate",
        "v8::internal::Heap::Get",
        "node::Buffer::New",
    ]
    assert blame.title((*map(Frame, node), GENERATED)) == "node::Buffer::New"


def test_a_long_name_loses_its_arguments_but_not_its_meaning():
    arguments = "std::map<int, std::less<int>, std::allocator<int> >"
    frame = Frame(f"(anonymous namespace)::Box<{arguments}>::operator<<({arguments}) const")
    assert frame.brief == "(anonymous namespace)::Box<...>::operator<<(...) const"


def test_sizes_and_durations_are_read_as_people_type_them():
    sizes = ["524288", "512K", "512 kb", "0.5MiB", "524,288", "5.24288e5", " 512 KiB "]
    assert {parse_size(text) for text in sizes} == {524288}
    assert {parse_duration(t) for t in ["5400", "90m", "1.5h", "1h30m", "1 hour, 30 mins"]} == {
        5400
    }
    for parse in (parse_size, parse_duration):
        for text in ("", "-1", "nan", "5 furlongs", "1e999", "9" * 400):
            with pytest.raises(ValueError, match="write it like"):
                parse(text)
    assert interval_text(1.2 * 2**30, 2**30, 1.4 * 2**30) == "1.2 GiB (1.0 to 1.4)"
