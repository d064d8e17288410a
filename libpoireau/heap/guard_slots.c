#include "guard_slots.h"

#include "../base/libc.h"
#include "../base/system.h"
#include "window.h"

#include <errno.h>
#include <sys/mman.h>

enum { CLASSES = 4 * 48, MOST_HUGE_BLOCKS = 8192, PLACES_TRIED = 8 };

static pool_list free_slots[CLASSES]; // huge ones are unmapped
static _Atomic size_t huge_blocks;

static struct block *with_slot(char *start, size_t capacity) {
    struct block *block = start ? block_create() : NULL;
    if (block)
        block->slot = (struct slot){start, capacity};
    return block;
}

static struct block *take_huge(size_t length) {
    size_t capacity = (size_t)2 << floor_log2(length - 1);
    pool_list *list = &free_slots[size_class(capacity)];
    for (int tries = 0; tries < PLACES_TRIED && LOAD(&huge_blocks, RELAXED) < MOST_HUGE_BLOCKS;
         tries++) {
        struct block *block = block_unshelve(list);
        if (!block && !(block = with_slot(window_claim(capacity), capacity)))
            break;
        long error = system_map_at(block->slot.start, length, 0);
        if (!error) {
            ADD(&huge_blocks, 1, RELAXED);
            return block;
        }
        if (error != -EEXIST) {
            block_shelve(list, block);
            break;
        }
        block_destroy(block); // somebody else has mapped this range
    }
    return NULL;
}

struct block *guard_slots_take(size_t length) {
    if (length > window.length / 8)
        return NULL;
    if (guard_slots_is_huge(length))
        return take_huge(length);
    size_t capacity = class_ceiling(length);
    struct block *block = block_unshelve(&free_slots[size_class(capacity)]);
    long start = block ? 0 : window_carve(capacity, page_size);
    return start > 0 ? with_slot((char *)start, capacity) : block;
}

void guard_slots_release(struct block *block, size_t length) {
    struct slot slot = block->slot;
    if (guard_slots_is_huge(slot.capacity)) {
        system_unmap(slot.start, length);
        SUBTRACT(&huge_blocks, 1, RELAXED);
    } else if (window_reset(slot.start, slot.capacity) != 0) {
        system_advise(slot.start, slot.capacity, MADV_DONTNEED);
        block_destroy(block); // in an unknown state, so never used again
        return;
    }
    block_shelve(&free_slots[size_class(slot.capacity)], block);
}
