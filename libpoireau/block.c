#include "block.h"

#include "system.h"

// Each segment holds as many records as all before it.
enum { FIRST_SEGMENT_BITS = 8, SEGMENTS = 22 };

static _Atomic(void *) segments[SEGMENTS];
static _Atomic uint32_t created;
static block_list spare;

static unsigned segment_of(uint32_t index) {
    return floor_log2((uint64_t)index + (1U << FIRST_SEGMENT_BITS)) - FIRST_SEGMENT_BITS;
}

static size_t segment_length(unsigned segment) {
    return (size_t)1 << (FIRST_SEGMENT_BITS + segment);
}

struct block *block_at(uint32_t index) {
    unsigned segment = segment_of(index);
    struct block *records = index && segment < SEGMENTS ? atomic_load(&segments[segment]) : NULL;
    return records ? &records[index + segment_length(0) - segment_length(segment)] : NULL;
}

static uint64_t next_head(uint64_t head, uint32_t index) {
    return ((head >> 32) + 1) << 32 | index;
}

void block_push(block_list *list, struct block *block) {
    uint64_t head = atomic_load(list);
    do
        atomic_store_explicit(&block->next, (uint32_t)head, RELAXED);
    while (!atomic_compare_exchange_weak(list, &head, next_head(head, block->index)));
}

struct block *block_pop(block_list *list) {
    uint64_t head = atomic_load(list);
    for (;;) {
        struct block *block = block_at((uint32_t)head);
        if (!block)
            return NULL;
        uint32_t next = atomic_load_explicit(&block->next, RELAXED);
        if (atomic_compare_exchange_weak(list, &head, next_head(head, next)))
            return block;
    }
}

struct block *block_create(void) {
    struct block *block = block_pop(&spare);
    if (block)
        return block;
    uint32_t last = atomic_load(&created);
    do {
        unsigned segment = segment_of(last + 1);
        if (segment >= SEGMENTS ||
            !system_map_once(&segments[segment], segment_length(segment) * sizeof *block))
            return NULL;
    } while (!atomic_compare_exchange_weak(&created, &last, last + 1));
    block = block_at(last + 1);
    block->index = last + 1;
    return block;
}

void block_destroy(struct block *block) {
    block->slot = NULL;
    block_push(&spare, block);
}
