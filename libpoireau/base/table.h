// A map from 64-bit keys to non-zero 32-bit values that takes no lock. It is whole at every
// instant, so fork, a signal handler or a stopped thread can neither spoil it nor wait for it.
//
// A key hashes to one small bucket in each level. When those are full, a level four times the size
// is added. Nothing ever moves. A zeroed table is empty.
#pragma once

#include "base.h"

enum { TABLE_LEVELS = 10 };

struct table {
    _Atomic(void *) levels[TABLE_LEVELS];
};

// Keys are above 1. Adding does not look for the key first. False means no memory.
bool table_add(struct table *table, uint64_t key, uint32_t value);

// Returns 0 for an absent key. For one that is being removed, it may return another key's value.
uint32_t table_find(struct table *table, uint64_t key);

// Removes the key's entry that has this value, or any of them for 0. Returns its value, or 0.
// One caller gets each entry. A caller that names a value must be the only one who may remove it.
uint32_t table_remove(struct table *table, uint64_t key, uint32_t value);

// For a table that no other thread uses.
void table_unmap(struct table *table);
