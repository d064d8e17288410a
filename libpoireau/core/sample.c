#include "sample.h"

#include "../base/settings.h"
#include "../base/system.h"
#include "../heap/heap.h"
#include "../heap/owned.h"
#include "../ledger/periods.h"
#include "../ledger/probes.h"
#include "../sampling/period.h"
#include "../runtimes/cpython/cpython.h"
#include "fault.h"
#include "lifecycle.h"

uint64_t sample_review_period(void) {
    uint64_t requested = ledger_requested_period();
    if (UNLIKELY(requested && requested != period_chosen()))
        period_choose(requested);
    ledger_show_detached(period_chosen() == PERIOD_DETACHED);
    if (period_chosen() == PERIOD_DETACHED)
        return 0;
    bool is_auto = period_chosen() == PERIOD_AUTO;
    if (is_auto)
        period_review(system_time(), ledger_live_bytes());
    uint64_t period = period_now();
    ledger_show_period(period, is_auto);
    periods_show();
    return period;
}

struct draw sample_draw(size_t size) {
    if (reentry_depth > 0 || !lifecycle_ready()) {
        sampler_restart();
        return (struct draw){0};
    }
    uint64_t period = sample_review_period();
    if (UNLIKELY(!period)) {
        sampler_pause();
        return (struct draw){0};
    }
    struct draw draw = sampler_draw(size, period);
    uint64_t longer = period_of(period_class(size));
    if (draw.weight && longer > larger(period, draw.period)) {
        draw = sampler_thin(draw, size, longer);
        if (!draw.weight)
            period_charge_thinning(size);
    }
    return draw;
}

// A walk may be the first to meet an interpreter.
static void note_python(void) {
    static _Atomic enum cpython_status noted;
    enum cpython_status status = cpython_status();
    if (UNLIKELY(status != LOAD(&noted, RELAXED))) {
        STORE(&noted, status, RELAXED);
        if (status == CPYTHON_UNKNOWN)
            ledger_set_flag(LEDGER_PYTHON_UNKNOWN, true);
        if (status == CPYTHON_LOADED_LATER && !settings.python_uses_malloc)
            ledger_set_flag(LEDGER_PYTHON_LOADED_LATER, true);
    }
}

void sample_end_call(struct capture *call) {
    if (!call->state)
        return;
    ledger_release(call);
    note_python();
    if (period_chosen() == PERIOD_AUTO)
        period_charge(call->period_class, system_time() - call->moment.time);
}

static void release(struct block *block) {
    if (!block->slot.start)
        block_destroy(block);
    else if (!guard_covers(block))
        heap_release(block);
    else if (!cpython_may_read_freed()) // else it is left as it is, for ever
        guard_quarantine(block);
}

static struct block *register_or_release(struct block *block) {
    if (!block || owned_add(block))
        return block;
    release(block);
    return NULL;
}

struct block *sample_track(void *address) {
    struct block *stale = owned_take(address); // freed behind our back
    if (stale)
        record_death(stale);
    struct block *block = block_create();
    if (block)
        block->sample.address = address;
    return register_or_release(block);
}

// Diverting the top block of glibc's heap lets glibc trim the heap, and later fault it in again. At
// auto's first, short periods that would be frequent, so blocks that are often sampled stay put.
static bool is_often_sampled(size_t size) {
    return !settings.guard && period_chosen() == PERIOD_AUTO &&
           size > period_of(period_class(size)) / 256;
}

struct block *sample_divert(size_t size, size_t alignment, bool zeroed) {
    if (!lifecycle_diverting() || is_often_sampled(size))
        return NULL;
    struct block *block = settings.guard ? guard_allocate(size, alignment) : NULL;
    // In guard mode the allocator may be one that promises its own rounding.
    if (block || settings.guard || !heap_takes(size, alignment))
        return register_or_release(block);
    int error = 0;
    block = heap_allocate(size, alignment, &error);
    if (error)
        probe_mmap_failed(size, larger(alignment, HEAP_ALIGNMENT), round_up(size, HEAP_ALIGNMENT),
                          error);
    if (block && zeroed)
        __builtin_memset(block->slot.start, 0, block->slot.capacity);
    return register_or_release(block);
}

size_t sample_usable_size(const struct block *block) {
    return guard_covers(block) ? block->sample.size : block->slot.capacity;
}

// An inherited block belongs to the parent's ledger.
static bool is_ours(const struct block *block) {
    return block && lifecycle_ready() && block->sample.image == process.image;
}

// Either of `ended` and `birth` may be NULL.
static void record_change(struct block *ended, enum ledger_event_kind how,
                          const struct birth *birth, struct capture *call) {
    struct sample *begun = birth ? &birth->block->sample : NULL;
    if (begun) {
        if (!guard_covers(birth->block)) // else it is set, and pvalloc has rounded it
            begun->size = birth->size;
        begun->weight = larger(birth->draw.weight, begun->size);
        begun->period = birth->draw.period;
    }
    if (begun || ended)
        call->period_class = period_class(begun ? begun->size : ended->sample.size);
    ledger_record(ended ? &ended->sample : NULL, how, begun, call);
    if (ended) {
        ended->freed = call->moment;
        probe_otel_free(&ended->sample);
    }
    if (begun)
        probe_otel_alloc(begun);
}

void record_birth(const struct birth *birth, struct capture *call) {
    if (!birth->block) {
        ledger_decline();
        return;
    }
    record_change(NULL, LEDGER_ALLOCATE, birth, call);
    if (birth->each)
        probe_calloc(birth->count, birth->each, &birth->block->sample);
    else
        probe_malloc(&birth->block->sample);
}

static void check_slack(const struct block *block) {
    if (block && guard_covers(block))
        fault_abort_on(guard_check_slack(block));
}

void record_death(struct block *block) {
    check_slack(block);
    if (is_ours(block)) {
        SCOPED_CAPTURE(call, ledger_capture(BLOCK_MALLOC, false));
        record_change(block, LEDGER_FREE, NULL, &call);
        probe_free(&block->sample);
    }
    release(block);
}

void record_resize(const struct resize *resize, struct capture *call) {
    struct block *from = resize->from, *to = resize->birth.block;
    check_slack(from);
    bool ends = is_ours(from);
    record_change(ends ? from : NULL, LEDGER_REALLOC, to ? &resize->birth : NULL, call);
    if (!to && resize->birth.draw.weight)
        ledger_decline();
    if (ends && to)
        probe_realloc_from_tracked(&from->sample, &to->sample);
    else if (ends)
        probe_realloc_to_regular(&from->sample, resize->address, resize->birth.size);
    else if (to)
        probe_realloc(resize->old_address, resize->old_size, &to->sample);
    if (from)
        release(from);
}
