#include "heap.h"

#include "system.h"
#include "window.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

// Releasing less than this is not worth a system call or a hole in the mapping.
#define WORTH_RETURNING (128 * KIB)

enum { CLASSES = 4 * 48, MOST_HUGE_BLOCKS = 8192 };

// Warm slots still hold their pages and contents. Cold ones read as zero, or if huge are unmapped.
// Slots that share a page are always warm, and do not count against the cache.
static block_list warm[CLASSES], cold[CLASSES];
static _Atomic size_t warm_bytes, huge_blocks;
static _Atomic unsigned eviction_cursor;
static atomic_bool shrinking;

static bool shares_page(size_t capacity) { return capacity < page_size; }

static size_t capacity_for(size_t length) {
    if (length > HEAP_HUGE_SIZE)
        return (size_t)2 << floor_log2(length - 1);
    size_t unit = length > page_size / 2 ? page_size : HEAP_ALIGNMENT;
    return class_ceiling(round_up(length, unit));
}

static struct block *with_slot(char *slot, size_t capacity) {
    struct block *block = slot ? block_create() : NULL;
    if (block) {
        block->slot = slot;
        block->capacity = block->mapped = capacity;
    }
    return block;
}

static struct block *take_huge(size_t length, int *error) {
    size_t capacity = capacity_for(length);
    block_list *list = &cold[size_class(capacity)];
    for (int attempt = 0; attempt < 8 && huge_blocks < MOST_HUGE_BLOCKS; attempt++) {
        struct block *block = block_pop(list);
        if (!block && !(block = with_slot(window_claim(capacity), capacity)))
            break;
        block->mapped = round_up(length, page_size);
        *error = (int)-system_map_at(block->slot, block->mapped, 0);
        if (*error == 0) {
            huge_blocks++;
            return block;
        }
        if (*error != EEXIST) {
            block_push(list, block);
            break;
        }
        block_destroy(block); // somebody else has mapped this range
    }
    return NULL;
}

static struct block *take_carved(size_t length, bool *dirty, int *error) {
    size_t capacity = capacity_for(length);
    struct block *block = block_pop(&warm[size_class(capacity)]);
    *dirty = block != NULL;
    if (block && !shares_page(capacity))
        warm_bytes -= capacity;
    if (block || (block = block_pop(&cold[size_class(capacity)])))
        return block;
    // The natural alignment that size-class allocators give, and that programs come to rely on.
    long slot = window_carve(capacity, smaller(capacity & -capacity, page_size));
    if (slot < 0) {
        *error = (int)-slot;
        return NULL;
    }
    return with_slot((char *)slot, capacity);
}

struct block *heap_allocate(struct heap_request request, int *error) {
    *error = ENOMEM;
    size_t alignment = larger(request.alignment, HEAP_ALIGNMENT);
    if (request.usable > window.length / 8 || alignment > window.length / 8)
        return NULL;
    // A slot whose length is a multiple of an alignment, up to a page, has that alignment.
    size_t length = round_up(larger(request.usable, 1), smaller(alignment, page_size));
    if (alignment > page_size)
        length += alignment - page_size;
    if (request.growing && length <= HEAP_HUGE_SIZE)
        length = smaller(2 * length, HEAP_HUGE_SIZE);
    bool dirty = false;
    struct block *block =
        length > HEAP_HUGE_SIZE ? take_huge(length, error) : take_carved(length, &dirty, error);
    if (!block)
        return NULL;
    block->sample.address = (char *)round_up((uintptr_t)block->slot, alignment);
    block->usable = request.usable;
    block->needs_reset = request.alignment != 0;
    if (dirty && request.zeroed)
        memset(block->sample.address, 0, block->usable);
    return block;
}

static struct block *resize_huge(struct block *block, size_t usable) {
    size_t length = round_up(usable, page_size);
    if (length <= HEAP_HUGE_SIZE || length > window.length / 8)
        return NULL;
    int error = 0;
    struct block *target = length <= block->capacity ? block : take_huge(length, &error);
    if (!target)
        return NULL;
    if (length != block->mapped &&
        system_remap(block->slot, block->mapped, length, target->slot) < 0) {
        if (target != block)
            heap_release(target);
        return NULL;
    }
    block->mapped = 0;
    target->mapped = length;
    target->sample.address = target->slot;
    target->usable = usable;
    return target;
}

struct block *heap_resize(struct block *block, size_t usable) {
    if (block->sample.address != block->slot)
        return NULL;
    if (heap_is_huge(block))
        return resize_huge(block, usable);
    if (usable > block->capacity || usable < block->capacity / 4)
        return NULL;
    size_t kept = round_up(usable, page_size);
    if (kept + WORTH_RETURNING <= block->usable)
        system_advise(block->slot + kept, block->capacity - kept, MADV_DONTNEED);
    block->usable = usable;
    return block;
}

static void cool(struct block *block) {
    if (shrinking && block->capacity >= WORTH_RETURNING &&
        system_unmap(block->slot, block->capacity) == 0) {
        block_destroy(block);
        return;
    }
    // MADV_DONTNEED refuses locked pages, and leaves what mprotect and madvise have set.
    if ((!block->needs_reset && system_advise(block->slot, block->capacity, MADV_DONTNEED) == 0) ||
        window_reset(block->slot, block->capacity) == 0) {
        block_push(&cold[size_class(block->capacity)], block);
        return;
    }
    system_advise(block->slot, block->capacity, MADV_DONTNEED);
    block_destroy(block); // in an unknown state, so never used again
}

static bool cool_one(unsigned class) {
    struct block *block = class >= size_class(page_size) ? block_pop(&warm[class]) : NULL;
    if (block) {
        warm_bytes -= block->capacity;
        cool(block);
    }
    return block != NULL;
}

// Makes room in the warm cache at the expense of other classes, so that it follows the workload.
static bool reserve_warmth(size_t capacity) {
    unsigned classes = size_class(HEAP_WARM_BYTES) + 1;
    if (capacity > HEAP_WARM_BYTES || shrinking)
        return false;
    if (atomic_fetch_add(&warm_bytes, capacity) + capacity <= HEAP_WARM_BYTES)
        return true;
    unsigned class = atomic_load_explicit(&eviction_cursor, RELAXED);
    for (unsigned step = 0; step < classes && warm_bytes > HEAP_WARM_BYTES; step++) {
        class = (class + 1) % classes;
        if (class != size_class(capacity))
            cool_one(class);
    }
    atomic_store_explicit(&eviction_cursor, class, RELAXED);
    if (warm_bytes <= HEAP_WARM_BYTES)
        return true;
    warm_bytes -= capacity;
    return false;
}

void heap_release(struct block *block) {
    unsigned class = size_class(block->capacity);
    if (heap_is_huge(block)) {
        if (block->mapped)
            system_unmap(block->slot, block->mapped);
        huge_blocks--;
        block_push(&cold[class], block);
    } else if (shares_page(block->capacity) ||
               (!block->needs_reset && reserve_warmth(block->capacity))) {
        block_push(&warm[class], block);
    } else {
        cool(block);
    }
}

void heap_shrink(void) {
    shrinking = true;
    for (unsigned class = size_class(WORTH_RETURNING); class <= size_class(HEAP_HUGE_SIZE);
         class ++) {
        while (cool_one(class)) {
        }
        for (struct block *block; (block = block_pop(&cold[class]));) {
            system_unmap(block->slot, block->capacity);
            block_destroy(block);
        }
    }
}
