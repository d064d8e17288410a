#include "allocate.h"

#include "../../base/libc.h"
#include "../../base/settings.h"
#include "../../core/fault.h"
#include "../../core/sources.h"
#include "../../heap/owned.h"
#include "start.h"

#include <malloc.h>
#include <stdlib.h>

static void *call_next(struct request *request) {
    void *result = NULL;
    void *function = next_functions[request->function];
    switch (request->function) {
    case NEXT_calloc:
        return NEXT(calloc)(request->count, request->each);
    case NEXT_posix_memalign:
        request->error = NEXT(posix_memalign)(&result, request->alignment, request->size);
        return result;
    case NEXT_aligned_alloc:
    case NEXT_memalign:
        return ((__typeof__(&memalign))function)(request->alignment, request->size);
    default:
        return ((__typeof__(&malloc))function)(request->size);
    }
}

static struct block *divert(const struct request *request) {
    size_t size = request->size, alignment = request->alignment;
    switch (request->function) {
    case NEXT_malloc:
    case NEXT_calloc:
        return sample_divert(size, 0, request->function == NEXT_calloc);
    case NEXT_valloc:
        return sample_divert(size, page_size, false);
    case NEXT_pvalloc:
        return sample_divert(larger(size, round_up(size, page_size)), page_size, false);
    default: // What an odd alignment means is for the next allocator to say.
        return is_power_of_two(alignment) &&
                       (alignment >= sizeof(void *) || request->function != NEXT_posix_memalign)
                   ? sample_divert(size, alignment, false)
                   : NULL;
    }
}

// A malloc that is preloaded before ours may only forward to it. Then we are not bypassed.
static void note_arrival(const struct request *request) {
    static atomic_bool has_arrived;
    if (UNLIKELY(!LOAD(&has_arrived, RELAXED)) && request->function == NEXT_malloc) {
        STORE(&has_arrived, true, RELAXED);
        ledger_set_flag(LEDGER_BYPASSED, false);
    }
}

// `block` is the result's record if it was diverted.
static void record_request(const struct request *request, struct draw draw, struct block *block,
                           void *result) {
    SCOPED_CALL(call, BLOCK_MALLOC);
    sources_note(result, request->size, false);
    record_birth(&(struct birth){block ? block : sample_track(result), request->size, draw,
                                 request->count, request->each},
                 &call);
}

static NOINLINE void *allocate_sampled(struct request *request, struct draw draw) {
    SCOPED_REENTRY_GUARD;
    struct block *block = divert(request);
    void *result = block ? block->sample.address : call_next(request);
    if (result)
        record_request(request, draw, block, result);
    return result;
}

void *allocate_slowly(struct request *request) {
    start_library();
    struct draw draw = sample_draw(request->size);
    if (draw.period)
        note_arrival(request);
    return draw.weight ? allocate_sampled(request, draw) : call_next(request);
}

void *sample_unless_seen(void *block, size_t size, uint64_t position) {
    if (!block || sampler_position() != position || !sampler_expired(size))
        return block;
    struct draw draw = sample_draw(size);
    if (draw.weight)
        record_request(&(struct request){NEXT_malloc, size}, draw, NULL, block);
    return block;
}

bool free_if_diverted(void *pointer) {
    start_library();
    struct block *block = owned_take(pointer);
    if (!block) {
        if (settings.guard)
            fault_abort_on(guard_check_stray(pointer));
        return false;
    }
    bool was_diverted = block->slot.start;
    record_death(block);
    return was_diverted;
}

const struct block *find_diverted(const void *pointer) {
    start_library();
    const struct block *block = owned_find(pointer);
    return block && block->slot.start ? block : NULL;
}
