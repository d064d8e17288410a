#include "owned.h"

#include "../base/table.h"
#include "window.h"

_Atomic uint8_t owned_filter[1 << OWNED_FILTER_BITS];
_Atomic uint8_t owned_threshold;
struct slow_path_range owned_diverted_range = {.length = UINTPTR_MAX};

static struct table table;

void owned_start(bool checks_strays) {
    STORE(&owned_threshold, !checks_strays, RELAXED);
    STORE(&owned_diverted_range.start, window.start, RELAXED);
    STORE(&owned_diverted_range.length, window.length, RELAXED);
}

// A count that has reached its limit stays there.
static void recount(const void *pointer, int change) {
    _Atomic uint8_t *count = owned_count(pointer);
    uint8_t seen = LOAD(count, RELAXED);
    INVARIANT(seen + change >= 0);
    while (seen != UINT8_MAX && !CAS(count, &seen, (uint8_t)(seen + change), RELAXED)) {
    }
}

bool owned_add(struct block *block) {
    const void *address = block->sample.address;
    block_change(block, BLOCK_HELD, BLOCK_REGISTERED);
    recount(address, 1); // first, so that the count never falls short of the table
    if (!table_add(&table, (uintptr_t)address, block->link.index)) {
        recount(address, -1);
        block_change(block, BLOCK_REGISTERED, BLOCK_HELD);
        return false;
    }
    return true;
}

struct block *owned_find(const void *pointer) {
    bool possible = LOAD(owned_count(pointer), RELAXED);
    return possible ? block_at(table_find(&table, (uintptr_t)pointer)) : NULL;
}

struct block *owned_take(const void *pointer) {
    bool possible = LOAD(owned_count(pointer), RELAXED);
    struct block *block = possible ? block_at(table_remove(&table, (uintptr_t)pointer, 0)) : NULL;
    if (block) {
        recount(pointer, -1);
        block_change(block, BLOCK_REGISTERED, BLOCK_HELD);
    }
    return block;
}
