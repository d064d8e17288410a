#include "reallocate.h"

#include "../../base/settings.h"
#include "../../core/fault.h"
#include "../../heap/owned.h"
#include "allocate.h"
#include "start.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

// From this size a growing block is never diverted, since copying it at each step would be
// quadratic.
#define MIN_SIZE_GROWN_IN_PLACE (16 * KIB)

void keep_after_failure(struct block *block) {
    // The table has just gained a free place and can grow, so this does not fail in practice.
    if (!owned_add(block) && !block->slot.start)
        record_death(block);
}

static void *move_block(void *old, struct resize *resize) {
    struct birth *birth = &resize->birth;
    size_t size = birth->size;
    bool was_diverted = resize->from && resize->from->slot.start;
    if (birth->draw.weight && (size < MIN_SIZE_GROWN_IN_PLACE || size <= resize->old_size) &&
        // A large block that shrinks is the next allocator's to trim, which shapes its heap.
        (settings.guard || resize->old_size < MIN_SIZE_GROWN_IN_PLACE))
        birth->block = sample_divert(size, 0, false);
    if (!birth->block && !was_diverted)
        return NEXT(realloc)(old, size);
    void *result = birth->block ? birth->block->sample.address : NEXT(malloc)(size);
    if (result)
        memcpy(result, old, smaller(resize->old_size, size));
    if (result && !was_diverted)
        NEXT(free)(old);
    return result;
}

static NOINLINE void *reallocate_sampled(void *old, struct resize *resize) {
    // The stack is taken first: an interpreter may be resizing the very block that holds its own.
    SCOPED_RESIZE(call, resize->birth.draw.weight != 0);
    if (resize->from && resize->from->slot.start)
        resize->old_size = sample_usable_size(resize->from);
    else if (next_allocator.measures_blocks)
        resize->old_size = NEXT(malloc_usable_size)(old);
    void *result = move_block(old, resize);
    if (!result) {
        if (resize->from)
            keep_after_failure(resize->from);
        return NULL;
    }
    resize->address = result;
    if (resize->birth.draw.weight && !resize->birth.block)
        resize->birth.block = sample_track(result);
    record_resize(resize, &call);
    return result;
}

void *reallocate_slowly(void *old, size_t size, bool expired) {
    start_library();
    if (!old)
        return expired ? allocate_slowly(&(struct request){NEXT_malloc, size})
                       : NEXT(realloc)(NULL, size);
    struct draw draw = expired ? sample_draw(size) : (struct draw){0};
    // Allocators differ on what realloc returns for a size of zero, so the next one decides.
    if (size == 0)
        return NEXT(realloc)(free_if_diverted(old) ? NEXT(malloc)(1) : old, 0);
    // It leaves the table first, since another thread may be given its address before we return.
    struct block *from = owned_take(old);
    if (!from && settings.guard)
        fault_abort_on(guard_check_stray(old));
    if (!from && !draw.weight)
        return NEXT(realloc)(old, size);
    return reallocate_sampled(old, &(struct resize){from, old, .birth = {NULL, size, draw}});
}
