#include "owned.h"

#include "table.h"
#include "window.h"

enum { FILTER_BITS = 15 };

struct gate owned_gate = {.length = SIZE_MAX};

static struct table table;
static atomic_bool diverting;
// How many samples in the next allocator hash to each counter, so that most frees skip the table.
static _Atomic uint32_t filter[1 << FILTER_BITS];

static _Atomic uint32_t *counter(const void *pointer) {
    return &filter[(uintptr_t)pointer * GOLDEN >> (64 - FILTER_BITS)];
}

static bool is_possible(const void *pointer) {
    return (uintptr_t)pointer - window.start < window.length ||
           atomic_load_explicit(counter(pointer), RELAXED) != 0;
}

void owned_start(bool divert) {
    diverting = divert;
    if (divert) {
        owned_gate.start = window.start;
        __atomic_store_n(&owned_gate.length, window.length, __ATOMIC_SEQ_CST);
    }
}

bool owned_diverting(void) { return diverting; }

void owned_stop_diverting(void) {
    __atomic_store_n(&owned_gate.length, SIZE_MAX, __ATOMIC_SEQ_CST);
    diverting = false;
}

bool owned_add(struct block *block) {
    if (!table_add(&table, (uintptr_t)block->sample.address, block->index))
        return false;
    if (!block->slot)
        ++*counter(block->sample.address);
    return true;
}

struct block *owned_find(const void *pointer) {
    return is_possible(pointer) ? block_at(table_find(&table, (uintptr_t)pointer)) : NULL;
}

struct block *owned_take(const void *pointer) {
    struct block *block =
        is_possible(pointer) ? block_at(table_remove(&table, (uintptr_t)pointer)) : NULL;
    if (block && !block->slot)
        --*counter(pointer);
    return block;
}
