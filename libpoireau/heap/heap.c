#include "heap.h"

#include "../base/libc.h"
#include "../base/system.h"
#include "window.h"

#include <errno.h>
#include <sys/mman.h>

#define SMALLEST_LEFT_IN_PLACE (16 * KIB)

enum { CLASSES = 4 * 14, CACHED_PAGES = 64 };

// A page's word counts the blocks in it, and has these flags.
enum { PAGE_CACHED = 1 << 29, PAGE_RELEASING = 1 << 30 };

static struct {
    pool_list free_slots[CLASSES];
    struct pool pages;
    _Atomic uint32_t cache[CACHED_PAGES]; // the pages that emptied last, numbered from 1
    _Atomic uint32_t cache_position;
} heap = {.pages.item_size = sizeof(_Atomic uint32_t)};

bool heap_takes(size_t size, size_t alignment) {
    return size < SMALLEST_LEFT_IN_PLACE && alignment < smaller(page_size, SMALLEST_LEFT_IN_PLACE);
}

static uint32_t page_of(const char *address) {
    return (uint32_t)(((uintptr_t)address - window.start) >> floor_log2(page_size)) + 1;
}

static void release_if_empty(uint32_t page) {
    _Atomic uint32_t *word = pool_at(&heap.pages, page);
    uint32_t seen = LOAD(word, RELAXED);
    // Pairs with the subtraction in vacate: the last block's writes come before the page goes.
    while (!CAS(word, &seen, seen == PAGE_CACHED ? PAGE_RELEASING : seen & ~PAGE_CACHED, ACQUIRE)) {
    }
    if (seen == PAGE_CACHED) {
        system_advise((char *)window.start + (page - 1) * page_size, page_size, MADV_DONTNEED);
        SUBTRACT(word, PAGE_RELEASING, RELEASE);
    }
}

static void vacate(uint32_t first, uint32_t end) {
    for (uint32_t page = first; page < end; page++) {
        _Atomic uint32_t *word = pool_at(&heap.pages, page);
        uint32_t empty = 0;
        if (SUBTRACT(word, 1, RELEASE) != 1 || !CAS(word, &empty, PAGE_CACHED, RELAXED))
            continue;
        uint32_t position = ADD(&heap.cache_position, 1, RELAXED) % CACHED_PAGES;
        // Pairs with itself, so that the next thread sees the page as cached.
        uint32_t oldest = EXCHANGE(&heap.cache[position], page, ACQUIRE_RELEASE);
        if (oldest)
            release_if_empty(oldest);
    }
}

static bool occupy(struct slot slot) {
    uint32_t first = page_of(slot.start), last = page_of(slot.start + slot.capacity - 1);
    for (uint32_t page = first; page <= last; page++) {
        _Atomic uint32_t *word = pool_reach(&heap.pages, page);
        // Pairs with the subtraction in release_if_empty: the page has gone before it is written.
        if (!word || (ADD(word, 1, ACQUIRE) & PAGE_RELEASING)) {
            vacate(first, word ? page + 1 : page);
            return false;
        }
    }
    return true;
}

static struct block *carve(size_t capacity, int *error) {
    struct block *block = block_create();
    // The natural alignment that size-class allocators give, and that programs come to rely on.
    long start = block ? window_carve(capacity, smaller(capacity & -capacity, page_size)) : -ENOMEM;
    if (start > 0) {
        block->slot = (struct slot){(char *)start, capacity};
        return block;
    }
    if (block)
        block_destroy(block);
    *error = (int)-start;
    return NULL;
}

struct block *heap_allocate(size_t size, size_t alignment, int *error) {
    INVARIANT(heap_takes(size, alignment));
    // A slot whose length is a multiple of an alignment has that alignment.
    size_t capacity = class_ceiling(round_up(larger(size, 1), larger(alignment, HEAP_ALIGNMENT)));
    pool_list *list = &heap.free_slots[size_class(capacity)];
    *error = 0;
    struct block *block = block_unshelve(list);
    if (!block && !(block = carve(capacity, error)))
        return NULL;
    if (!occupy(block->slot)) {
        block_shelve(list, block);
        return NULL;
    }
    block->sample.address = block->slot.start;
    return block;
}

void heap_release(struct block *block) {
    struct slot slot = block->slot;
    vacate(page_of(slot.start), page_of(slot.start + slot.capacity - 1) + 1);
    block_shelve(&heap.free_slots[size_class(slot.capacity)], block);
}
