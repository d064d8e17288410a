#include "sample.h"

#include "exponential.h"
#include "guard.h"
#include "heap.h"
#include "ledger.h"
#include "owned.h"
#include "probes.h"
#include "process.h"
#include "sampler.h"
#include "settings.h"
#include "system.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

// A block this large stays in the tracked heap when realloc does not sample it. Copying it out and
// back in as the draws fall would make growth quadratic.
#define STAYS_PUT (16 * KIB)

static void *call_next(struct request *request) {
    void *result = NULL;
    if (!next_resolve()) {
        request->error = errno = ENOMEM;
        return NULL;
    }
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

// An inherited block belongs to the parent's books.
static bool is_ours(const struct sample *sample) {
    return sample->id != 0 && process_ready() && sample->image == process.image;
}

static void enter(struct block *block, size_t size, struct moment now) {
    struct sample *sample = &block->sample;
    sample->image = process.image;
    sample->size = size;
    sample->weight = exponential_weight(size, settings.period);
    sample->born = now;
    ledger_add(block);
    probe_otel_alloc(sample);
}

static void strike(struct block *block, enum ledger_event_kind kind, struct moment now) {
    ledger_remove(block, kind, now);
    probe_otel_free(&block->sample);
    block->freed = now;
}

static void release(struct block *block) {
    if (!block->slot)
        block_destroy(block);
    else if (block->guard)
        guard_quarantine(block);
    else
        heap_release(block);
}

// Ends a block that has been taken from the table.
static void finish(struct block *block) {
    guard_check(block);
    if (is_ours(&block->sample)) {
        strike(block, LEDGER_FREE, ledger_now());
        probe_free(&block->sample);
    }
    release(block);
}

static struct block *filed(struct block *block) {
    if (!block)
        return NULL;
    block->sample.id = 0;
    if (owned_add(block))
        return block;
    release(block);
    return NULL;
}

static struct block *divert(size_t size, struct heap_request wanted) {
    int error = 0;
    bool guarded = settings.guard && !(wanted.growing && size >= STAYS_PUT);
    struct block *block = guarded ? guard_allocate(size, wanted.alignment) : NULL;
    if (!block) {
        wanted.usable = settings.guard ? size : next_usable_size(size);
        block = heap_allocate(wanted, &error);
    }
    if (!block)
        probe_mmap_failed(size, larger(wanted.alignment, HEAP_ALIGNMENT), wanted.usable, error);
    return filed(block);
}

// Keeps track of a block that stays in the next allocator.
static struct block *adopt(void *address) {
    if (!address)
        return NULL;
    struct block *stale = owned_take(address); // freed behind our back
    if (stale)
        finish(stale);
    struct block *block = block_create();
    if (block)
        block->sample.address = address;
    return filed(block);
}

// What an odd alignment means is for the next allocator to say.
static bool is_plain(const struct request *request) {
    if (request->function == NEXT_malloc || request->function == NEXT_calloc)
        return true;
    return is_power_of_two(request->alignment) &&
           (request->alignment >= sizeof(void *) || request->function != NEXT_posix_memalign);
}

void *sample_allocate(struct request *request) {
    if (!sampler_confirm(request->size))
        return call_next(request);
    process_depth++;
    size_t size = request->size;
    if (request->function == NEXT_valloc || request->function == NEXT_pvalloc)
        request->alignment = page_size;
    bool diverting = owned_diverting();
    struct block *block = NULL;
    if (diverting && is_plain(request)) {
        size_t whole = request->function == NEXT_pvalloc ? round_up(size, page_size) : size;
        block = divert(larger(size, whole), (struct heap_request){
                                                .alignment = request->alignment,
                                                .zeroed = request->function == NEXT_calloc,
                                            });
    }
    void *result = block ? block->sample.address : call_next(request);
    if (!diverting)
        block = adopt(result);
    if (block) {
        enter(block, size, ledger_now());
        if (request->function == NEXT_calloc)
            probe_calloc(request->count, request->each, &block->sample);
        else
            probe_malloc(&block->sample);
    } else if (result) {
        ledger_decline();
    }
    process_depth--;
    return result;
}

bool sample_free(void *pointer) {
    struct block *block = owned_take(pointer);
    if (!block) {
        guard_check_stray(pointer);
        return false;
    }
    bool diverted = block->slot != NULL;
    process_depth++;
    finish(block);
    process_depth--;
    return diverted;
}

// One successful realloc.
struct move {
    struct block *from, *to; // either may be NULL, and both may be the same
    struct sample old;       // `from` as it was; for a block that was not ours, address and size
    const void *address;
    size_t size;
    bool sampled;
};

static void record(const struct move *move) {
    bool ends = is_ours(&move->old);
    bool begins = move->sampled && move->to;
    struct moment now = ends || begins ? ledger_now() : (struct moment){0};
    if (ends)
        strike(move->from, LEDGER_REALLOC, now);
    if (begins)
        enter(move->to, move->size, now);
    else if (move->to)
        move->to->sample = (struct sample){.address = move->to->sample.address, .size = move->size};
    if (ends && begins)
        probe_realloc_from_tracked(&move->old, &move->to->sample);
    else if (ends)
        probe_realloc_to_regular(&move->old, move->address, move->size);
    else if (begins)
        probe_realloc(move->old.address, move->old.size, &move->to->sample);
    if (move->sampled && !begins)
        ledger_decline();
    if (move->from && move->from != move->to)
        release(move->from);
}

void sample_give_up(struct block *block, const void *moved_to, size_t size) {
    process_depth++;
    if (moved_to) {
        guard_check(block);
        record(&(struct move){block, NULL, block->sample, moved_to, size, false});
    } else {
        finish(block);
    }
    process_depth--;
}

// The next allocator resizes its own block. Ours leaves the table first, since another thread may
// be given its address before realloc returns.
static void *resize_beneath(struct move *move) {
    if (move->from)
        owned_take(move->old.address);
    void *result = NEXT(realloc)(move->old.address, move->size);
    if (!result && move->from && !owned_add(move->from))
        finish(move->from);
    if (move->sampled && !owned_diverting())
        move->to = adopt(result);
    return result;
}

static void *resize_foreign(struct move *move) {
    if (move->sampled && owned_diverting())
        move->to =
            divert(move->size, (struct heap_request){.growing = move->size > move->old.size});
    if (!move->to)
        return resize_beneath(move);
    memcpy(move->to->sample.address, move->old.address, smaller(move->old.size, move->size));
    NEXT(free)(move->old.address);
    return move->to->sample.address;
}

static void *resize_diverted(struct move *move) {
    struct block *from = move->from;
    size_t size = move->size;
    bool diverting = owned_diverting();
    // Moving a huge block out would need its memory twice over.
    bool stays = (diverting && (move->sampled || size >= STAYS_PUT)) || heap_is_huge(from);
    guard_check(from);
    if (stays && !from->guard)
        move->to = heap_resize(from, settings.guard ? size : next_usable_size(size));
    if (move->to) {
        if (move->to != from) {
            // The pages have moved, so there is no way back. The table has just gained a free
            // place and can grow; were both to fail, free would not know the block.
            owned_take(move->old.address);
            owned_add(move->to);
        }
        return move->to->sample.address;
    }
    if (stays && diverting)
        move->to = divert(size, (struct heap_request){.growing = size > from->usable});
    void *result = move->to ? move->to->sample.address : NEXT(malloc)(size);
    if (!result)
        return NULL;
    if (move->sampled && !diverting)
        move->to = adopt(result);
    memcpy(result, move->old.address, smaller(from->usable, size));
    owned_take(move->old.address);
    return result;
}

// Allocators differ on what realloc returns for a size of zero, so the next one decides.
static void *resize_to_nothing(void *old) {
    return NEXT(realloc)(sample_free(old) ? NEXT(malloc)(1) : old, 0);
}

void *sample_reallocate(void *old, size_t size, bool expired) {
    if (!old) {
        struct request request = {.function = NEXT_malloc, .size = size};
        return expired ? sample_allocate(&request) : call_next(&request);
    }
    struct move move = {.size = size, .sampled = expired && sampler_confirm(size)};
    next_resolve();
    if (size == 0)
        return resize_to_nothing(old);
    move.from = owned_find(old);
    if (!move.from) {
        guard_check_stray(old);
        if (!move.sampled)
            return NEXT(realloc)(old, size);
    }
    process_depth++;
    if (move.from)
        move.old = move.from->sample;
    else
        move.old.size = next_allocator.measures_blocks ? NEXT(malloc_usable_size)(old) : 0;
    move.old.address = old;
    void *result = !move.from        ? resize_foreign(&move)
                   : move.from->slot ? resize_diverted(&move)
                                     : resize_beneath(&move);
    move.address = result;
    if (result)
        record(&move);
    process_depth--;
    return result;
}
